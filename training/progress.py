"""How long work tells of its progress. This base says nothing; the terminal's version is in `console.py`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from model.bundle.schema import Epoch


class Progress:
    def note(self, message: str) -> None:
        """Something that the user should know, such as a skipped file."""

    def epoch(self, row: Epoch) -> None:
        """An epoch has ended and its checkpoint is on disk."""

    @contextmanager
    def task(self, name: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number of units just done."""
        yield lambda _: None
