"""How long-running work reports its progress. This base says nothing; the terminal's version is in `console.py`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from model.bundle.schema import Epoch


class Progress:
    def note(self, message: str) -> None:
        """Say something that the user should know, such as that a file was skipped."""

    def epoch(self, row: Epoch) -> None:
        """Report an epoch that has ended, and whose checkpoint is on disk."""

    @contextmanager
    def task(self, name: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Track a long task. It yields a function that takes the number of units just done."""
        yield lambda _: None
