"""Progress on standard error: a bar with the time left, and a table row an epoch."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from model.bundle.schema import Epoch
from model.text import printable
from training.progress import Progress

LOG_EVERY_SECONDS = 60


class ConsoleProgress(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._last_epoch: int | None = None

    def note(self, message: str) -> None:
        self._console.print(printable(message))

    def epoch(self, row: Epoch) -> None:
        if self._last_epoch != row.number - 1:
            self._console.print("epoch  train loss  held-out loss  held-out accuracy  images/s  seconds", style="bold")
        self._last_epoch = row.number
        self._console.print(
            f"{row.number:5}  {row.train_loss:10.4f}  {row.held_out_loss:13.4f}  {row.held_out_accuracy:17.2%}  "
            f"{row.images_per_second:8.0f}  {row.seconds:7.1f}"
        )

    @contextmanager
    def task(self, name: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Show a bar while a task runs, and yield the function that advances it."""
        live = self._console.is_terminal
        bar = rich.progress.Progress(
            console=self._console, transient=True, refresh_per_second=2, speed_estimate_period=300, disable=not live
        )
        task = bar.add_task(name, total=total, completed=done)
        logged = time.monotonic()

        def advance(units: int) -> None:
            nonlocal logged
            bar.advance(task, units)
            if not live and time.monotonic() - logged > LOG_EVERY_SECONDS:  # a log file cannot show a bar
                logged = time.monotonic()
                state = bar.tasks[0]
                minutes = math.ceil((state.time_remaining or 0) / 60)
                self.note(f"{name}: {state.percentage:.0f}% done" + (f", about {minutes} min left" if minutes else ""))

        with bar:
            yield advance
