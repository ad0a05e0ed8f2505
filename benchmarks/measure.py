"""Timing rivals in turn, and the row that compares them."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: float
    peer: str
    theirs: float
    unit: str

    def __str__(self) -> str:
        figures = f"{self.ours:,.1f} | {self.peer} | {self.theirs:,.1f} | {self.ours / self.theirs:.2f}"
        return f"| {self.what}, {self.unit} | {figures} |"


def rows_of(benchmark: Callable[[], Iterator[Row]]) -> list[Row]:
    return list(benchmark())


def median_seconds(*rivals: Callable[[], object], rounds: int, warm_up: bool = True) -> list[float]:
    """Time each rival. They take turns, so that a change in the machine's speed falls on all of them."""
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for rival, found in zip(rivals, times, strict=True):
            time.sleep(0.2)  # a thread pool spins for a while after its work, which would slow the next rival
            if warm_up:
                rival()
            started = time.perf_counter()
            rival()
            found.append(time.perf_counter() - started)
    return [statistics.median(found) for found in times]
