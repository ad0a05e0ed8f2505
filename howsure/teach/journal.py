"""What has been done to the folder, a line for each step, so that it can be undone even after a restart."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from model.record import Record

Deed = Literal["make", "add", "move", "rename", "remove", "drop", "approve", "undo", "take back"]


class Step(Record):
    """Paths are percent-encoded, as a file's name need not be text."""

    action: str  # shared by all the steps that are undone together
    deed: Deed
    source: str = ""  # empty for what is new
    target: str = ""


class Journal:
    def __init__(self, file: Path) -> None:
        self._file, self._read = file, 0
        self.actions: dict[str, list[Step]] = {}  # those that stand, the oldest first

    @property
    def stack(self) -> dict[str, list[Step]]:
        """Less the removals that came of undoing, which would stand in the way of undoing further."""
        return {action: steps for action, steps in self.actions.items() if steps[0].deed != "take back"}

    def catch_up(self) -> None:
        try:
            with self._file.open("rb") as lines:
                if lines.seek(0, os.SEEK_END) < self._read:
                    self._read, self.actions = 0, {}
                lines.seek(self._read)
                news = lines.read().rpartition(b"\n")[0]
        except OSError:
            self._read, self.actions = 0, {}
            return
        self._read += len(news)
        actions = self.actions.copy()  # others read it without a lock
        for line in filter(None, news.split(b"\n")):
            try:
                step = Step.model_validate_json(line)
            except ValidationError:  # cut short by a crash
                continue
            earlier = actions.pop(step.action, [])
            if step.deed != "undo":
                actions[step.action] = [*earlier, step]
        self.actions = actions

    @contextmanager
    def recording(self, step: Step) -> Iterator[None]:
        """The line is written before the step is taken, and is taken back if that fails."""
        with self._file.open("ab", buffering=0) as lines:
            end, line = lines.tell(), f"\n{step.model_dump_json()}\n".encode()
            try:
                while line:
                    line = line[lines.write(line) :]
                yield
            except Exception:
                lines.truncate(end)
                raise
