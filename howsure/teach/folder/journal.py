"""The record of what was done to the folder, a line for each step, so that it can be undone even after a restart."""

import json
import os
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

# A photo is added, labelled (out of the pile), moved, removed or approved. A class is made, renamed or dropped.
# Undoing an "add" is a "take back". Version 0.5.0 wrote "move" for a label too.
StepKind = Literal["add", "label", "move", "remove", "approve", "make", "rename", "drop", "undo", "take back"]


def encoded(path: str) -> str:
    """Write a path as plain ASCII, for the page and the journal. A file's name need not be valid text."""
    return quote(path, errors="surrogateescape")


def decoded(path: str) -> str:
    return unquote(path, errors="surrogateescape")


class Step(NamedTuple):
    action: str  # shared by all the steps that are undone together
    kind: StepKind
    source: str = ""  # empty for what is new
    target: str = ""


class Journal:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._parsed = b""
        self.actions: dict[str, list[Step]] = {}  # those that have not been undone, the oldest first

    @property
    def undo_stack(self) -> dict[str, list[Step]]:
        """List the actions without the removals that came of undoing, which would block any further undo."""
        return {action: steps for action, steps in self.actions.items() if steps[0].kind != "take back"}

    def catch_up(self) -> None:
        """Read the lines that this server or another has written since the last call."""
        try:
            content = self._file.read_bytes().rpartition(b"\n")[0]
        except OSError:
            content = b""
        if content.startswith(self._parsed):
            actions, lines = self.actions.copy(), content[len(self._parsed) :]  # other threads read it without a lock
        else:
            actions, lines = {}, content
        for line in lines.split(b"\n"):
            try:
                fields = json.loads(line)
                step = Step(fields["action"], fields["deed"], decoded(fields["source"]), decoded(fields["target"]))
            except (ValueError, LookupError, TypeError):  # it is empty, or was cut short by a crash
                continue
            steps = actions.pop(step.action, [])
            if step.kind != "undo":
                actions[step.action] = [*steps, step]
        self.actions, self._parsed = actions, content

    def append(self, step: Step) -> int:
        """Write a step, and return the length that the file had before, to which it can be cut back."""
        paths = {"source": encoded(step.source), "target": encoded(step.target)}
        fields = {"action": step.action, "deed": step.kind} | paths
        line = f"\n{json.dumps(fields)}\n".encode()
        with self._file.open("ab", buffering=0) as lines:
            length = lines.tell()
            try:
                while line:
                    line = line[lines.write(line) :]
            except OSError:
                lines.truncate(length)
                raise
        return length

    def cut_back(self, length: int) -> None:
        os.truncate(self._file, length)

    def steps_by_path(self) -> dict[str, list[Step]]:
        """Follow each photo to the path that it has now, with the steps that it went through. The latest come last."""
        found: dict[str, list[Step]] = {}
        for step in chain.from_iterable(self.actions.values()):
            if step.kind in ("rename", "drop"):
                old, new = f"{step.source}/", f"{step.target}/"
                found = {
                    path.replace(old, new, 1) if path.startswith(old) else path: steps for path, steps in found.items()
                }
            elif step.kind != "make":
                found[step.target] = [*found.pop(step.source, []), step]
        return found
