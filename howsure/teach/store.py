"""The folder as a store. Every change is a move that replaces nothing, and is written down so that it can be undone."""

import errno
import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock

from howsure.teach.journal import Deed, Journal, Step
from howsure.teach.listing import PILE, Listing, Stamp, home_of
from howsure.teach.names import burst_of, class_name, photo_name
from model.atomic import move, numbered, write_atomically
from model.errors import UserError

OWN = ".howsure"
REMOVED, JOURNAL, LOCK = f"{OWN}/removed", f"{OWN}/journal.jsonl", f"{OWN}/lock"
GONE = "That has been moved or renamed in the meantime. The page now shows what is there."


def encoded(path: str) -> str:
    """A path as plain ASCII, for the page and the journal. A file's name need not be text."""
    return quote(path, errors="surrogateescape")


def decoded(path: str) -> str:
    return unquote(path, errors="surrogateescape")


@contextmanager
def writing_to(place: str) -> Iterator[None]:
    """Turns what a disk can refuse into a sentence."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(f"The disk that holds {place} is full. Make room, then try again.") from error
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise UserError(f"Nothing can be written to {place}: it is read-only, or someone else's.") from error
        raise UserError(f"That could not be written to {place}: {str(error.strerror).lower()}.") from error


class Store:
    """`action` names what a person did. It may take several calls, which are then undone together."""

    def __init__(self, root: Path) -> None:
        self.root, self.changed = root.resolve(), threading.Event()
        self._lock, self._touched = threading.Lock(), list[str]()
        self.listing, self.journal = Listing.of(self.root), Journal(self.root / JOURNAL)
        self.look()

    def look(self) -> None:
        """For what others have changed. Nothing waits for it, so a look that an action overtakes is dropped."""
        before, now = self.listing, Listing.of(self.root)
        with self._lock, suppress(UserError):
            if self.listing is before and now != before:
                self.listing = now
                self.changed.set()
            self._inside(JOURNAL)
            self.journal.catch_up()

    def photo(self, path: str) -> Path:
        if not isinstance(self.listing.found.get(path), Stamp) or not os.path.isfile(file := self._inside(path)):
            raise UserError(GONE)
        return file

    def make_class(self, action: str, name: str) -> str:
        with self._changing():
            return self._make(action, name)

    def rename_class(self, action: str, old: str, new: str) -> str:
        with self._changing():
            self._require_class(old)
            new = class_name(new, (name for name in self.listing.classes if name != old))
            if new != old:
                self._move(action, "rename", old, new)
            return new

    def remove_class(self, action: str, name: str) -> None:
        with self._changing():
            self._require_class(name)
            self._move(action, "drop", name, self._free(f"{_bin()}/{name}"))

    def add(self, action: str, label: str, given: str, content: bytes, make: bool = False) -> bool:
        """False where that class has the very same file already. With `make`, a class that is missing is made."""
        with self._changing():
            home = self._home(action, label, make)
            alike = [path for path, stamp in self.listing.photos.get(home, {}).items() if stamp.size == len(content)]
            if any(self._holds(path, content) for path in alike):
                return False
            arriving = self._inside(f"{OWN}/{uuid.uuid4().hex}.arriving")
            try:
                write_atomically(arriving, content)
                target = self._free(_joined(home, burst_of(given), photo_name(given, content)))
                with self._recording(action, "add", "", target):
                    self._put(arriving, target)
            finally:
                arriving.unlink(missing_ok=True)
            return True

    def label(self, action: str, paths: Sequence[str], label: str, make: bool = False) -> None:
        """Moves photos to a class, or to the pile. The frames of a burst stay one subject."""
        with self._changing():
            names = {path: self.photo(path).name for path in paths}
            home = self._home(action, label, make)
            for path, name in names.items():
                if home_of(path) != home:
                    self._move(action, "move", path, self._free(_joined(home, burst_of(path), name)))

    def remove(self, action: str, paths: Sequence[str]) -> None:
        with self._changing():
            removed = _bin()
            for path in {path: self.photo(path) for path in paths}:
                self._move(action, "remove", path, self._free(f"{removed}/{path}"))

    def approve(self, action: str, path: str) -> None:
        """Notes that a person has seen a doubted photo, and that it is where it belongs."""
        with self._changing():
            self.photo(path)
            with self._recording(action, "approve", path, path):
                pass

    def approved(self) -> set[str]:
        return {decoded(steps[0].target) for steps in self.journal.actions.values() if steps[0].deed == "approve"}

    def undo(self, action: str) -> list[str]:
        """Returns what is back in its place. Photos that the action had brought in are removed, by a new action."""
        with self._changing():
            stack, removed, restored = self.journal.stack, _bin(), list[str]()
            if not (steps := self.journal.actions.get(action)):
                raise UserError("That has been undone already.")
            later = list(stack.values())[list(stack).index(action) + 1 :] if action in stack else []
            if _overlap(steps, [step for others in later for step in others]):
                raise UserError("A later change builds on that one. Undo the later one first, under History.")
            for step in reversed(steps):
                source, target = decoded(step.source), decoded(step.target)
                if source == target or not os.path.lexists(file := self._inside(target)):
                    continue
                respelt = step.deed == "rename" and source.casefold() == target.casefold()
                back = source if respelt else self._free(source or f"{removed}/{target}")
                if step.deed == "add":
                    self._move(f"{action}-back", "take back", target, back)
                elif source or not Listing.of(file).found:  # a new class that has gained photos on disk stays
                    self._touched += [target, back]
                    self._put(file, back)
                    restored += [back] * bool(source)
            with self._recording(action, "undo", "", ""):
                return restored

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """One at a time, among all the servers on this folder."""
        with self._lock, writing_to("the folder"):
            self._inside(OWN).mkdir(exist_ok=True)
            with FileLock(self._inside(LOCK)):
                self._inside(JOURNAL)
                self.journal.catch_up()
                self.listing = self.listing.refreshed(self.root, [])  # for the classes as they are now
                try:
                    yield
                finally:
                    shown = [path for path in self._touched if not path.startswith(f"{OWN}/")]
                    self.listing, self._touched = self.listing.refreshed(self.root, shown), []
                    self.journal.catch_up()
                    self.changed.set()

    def _inside(self, path: str) -> Path:
        """Every path that is read or written comes through here."""
        file = self.root.joinpath(*path.split("/"))
        if "\0" in path or self.root not in file.parents or Path(os.path.realpath(file)) != file:
            raise UserError(f"“{path}” is a link or leads out of the folder, so it is left alone.")
        return file

    def _holds(self, path: str, content: bytes) -> bool:
        try:
            with self.photo(path).open("rb") as file:
                return file.read(len(start := content[:4096])) == start and file.read() == content[len(start) :]
        except (OSError, UserError):
            return False

    def _require_class(self, name: str) -> None:
        if name not in self.listing.classes:
            raise UserError(GONE)

    def _home(self, action: str, label: str, make: bool) -> str:
        if home := self.listing.folder_for(" ".join(label.split()) if make else label):
            return home
        if not make:
            raise UserError(GONE)
        return self._make(action, label)

    def _make(self, action: str, name: str) -> str:
        name = class_name(name, self.listing.classes)
        with self._recording(action, "make", "", name):
            self._inside(name).mkdir()
        return name

    def _free(self, path: str) -> str:
        choices = numbered(self._inside(path))
        return next(choice for choice in choices if not os.path.lexists(choice)).relative_to(self.root).as_posix()

    def _move(self, action: str, deed: Deed, source: str, target: str) -> None:
        with self._recording(action, deed, source, target):
            self._put(self._inside(source), target)

    def _put(self, file: Path, target: str) -> None:
        (place := self._inside(target)).parent.mkdir(parents=True, exist_ok=True)
        move(file, place)

    @contextmanager
    def _recording(self, action: str, deed: Deed, source: str, target: str) -> Iterator[None]:
        with self.journal.recording(Step(action=action, deed=deed, source=encoded(source), target=encoded(target))):
            yield
        self._touched += filter(None, (source, target))


def _joined(*parts: str) -> str:
    return "/".join(filter(None, parts))


def _bin() -> str:
    return f"{REMOVED}/{time.strftime('%Y-%m-%d %H.%M.%S')}"


def _overlap(ours: Sequence[Step], theirs: Sequence[Step]) -> bool:
    """Whether both touch one photo, or one of them a class that the other reaches into."""
    one, other = ({path for step in steps for path in (step.source, step.target) if path} for steps in (ours, theirs))
    tops, other_tops = ({path.partition("/")[0] for path in paths} - {PILE} for paths in (one, other))
    return bool(one & other or one & other_tops or tops & other)
