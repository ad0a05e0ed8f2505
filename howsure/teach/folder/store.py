"""The folder as a store. Every change is a move that replaces nothing, and is written down so that it can be undone."""

import errno
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from pathlib import Path

from filelock import FileLock

from howsure.teach.folder.journal import Journal, Step
from howsure.teach.folder.listing import NORMAL, OWN, PILE, Listing, home_of
from howsure.teach.folder.names import class_name, inner_folders, photo_name
from model.atomic import move, numbered, write_atomically
from model.errors import UserError
from model.images.finding import is_clutter
from training.data.labels.names import match_key

REMOVED, JOURNAL, LOCK, ARRIVING = (f"{OWN}/{name}" for name in ("removed", "journal.jsonl", "lock", "arriving"))
GONE = "That has been moved or renamed in the meantime, so nothing was changed."
WINDOWS_DENIED, WINDOWS_IN_USE = 5, 32  # the first is also what renaming a folder with an open file in it gives


@contextmanager
def writing_to(place: str) -> Iterator[None]:
    """Turn what a disk can refuse into a sentence for the user."""
    try:
        yield
    except OSError as error:
        if getattr(error, "winerror", None) in (WINDOWS_DENIED, WINDOWS_IN_USE):
            cause = "Another program has a file open in {}, or it is protected. Close that program, then try again."
        elif error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = "The disk that holds {} is full. Make room, then try again."
        elif error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            cause = "Nothing can be written to {}: it is read-only, or someone else's."
        else:
            raise UserError(f"That could not be written to {place}: {str(error.strerror).lower()}.") from error
        raise UserError(cause.format(place)) from error


class Store:
    """Each call is done whole or not at all. The calls that share an `action` are undone together."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.changed = threading.Event()
        self.listing = Listing.of(self.root)
        self.journal = Journal(self.root / JOURNAL)
        self._lock = threading.Lock()
        self._touched: list[str] = []  # the paths that the call in progress has changed
        self._reversals: list[Callable[[], object]] = []  # what would take that call back
        self.look()

    def look(self) -> None:
        """Notice what others have changed. Nothing waits for this, so a look that an action overtakes is dropped."""
        before, now = self.listing, Listing.of(self.root)
        with self._lock, suppress(UserError):
            if self.listing is before and now != before:
                self.listing = now
                self.changed.set()
            self._inside(JOURNAL)
            self.journal.catch_up()

    def photo(self, path: str) -> Path:
        """Return the file of a photo that the folder has, or that was removed from it."""
        is_known = self.listing.version_of(path) or path.startswith(f"{REMOVED}/")
        if not is_known or not os.path.isfile(file := self._inside(path)):
            raise UserError(GONE)
        return file

    def make_class(self, action: str, name: str) -> str:
        with self._changing():
            return self._make(action, name)

    def rename_class(self, action: str, old: str, new: str) -> str:
        with self._changing(old):
            new = class_name(new, (name for name in self.listing.classes if name != old))
            if new != old:
                self._take(Step(action, "rename", old, new))
            return new

    def merge_class(self, action: str, name: str, into: str) -> None:
        """Move all that a class holds into another class, or to the pile, and keep its inner folders."""
        with self._changing(name):
            if (home := self._home(action, into, make=False)) == PILE:
                self._take(Step(action, "rename", name, self._free(f"{PILE}/{name}")))
            elif home != name:
                folder = self._inside(name)
                for file in sorted(file for file in folder.rglob("*") if file.is_file() and not file.is_symlink()):
                    inner = file.relative_to(folder).as_posix()
                    self._take(Step(action, "move", f"{name}/{inner}", self._free(f"{home}/{inner}")))
                self._take(Step(action, "drop", name, self._in_bin(name)))

    def remove_class(self, action: str, name: str) -> None:
        with self._changing(name):
            self._take(Step(action, "drop", name, self._in_bin(name)))

    def name_normal(self, name: str) -> None:
        """Note which class holds the good parts. This is a setting, and so no step in the journal."""
        with self._changing(name):
            write_atomically(self._inside(NORMAL), os.fsencode(name))

    def add(
        self, action: str, label: str, given: str, content: bytes, make: bool = False, correction: bool = False
    ) -> None:
        """Put an upload in a class or the pile. With `make`, a class that is missing is made.

        The folder never gets a second copy of a file. One that waits in the pile is labelled instead. One that is in
        another class is moved if this is the `correction` of an answer, and is otherwise refused.
        """
        with self._changing():
            home = self._home(action, label, make)
            copies = self._copies_of(content)
            for path in copies:
                if home_of(path) == home or not (home_of(path) == PILE or correction):
                    raise UserError(f"The folder has this photo already, as {path}.")
            self._label(action, copies, home, copies if correction else ())
            if not copies:
                for leftover in self._inside(OWN).glob("*arriving*"):  # of a server that was killed
                    leftover.unlink()
                target = self._free("/".join([home, *inner_folders(given, correction), photo_name(given, content)]))
                try:
                    write_atomically(self._inside(ARRIVING), content)
                    self._record(Step(action, "add", "", target))
                    self._move(ARRIVING, target)
                finally:
                    self._inside(ARRIVING).unlink(missing_ok=True)

    def label(
        self, action: str, paths: Sequence[str], label: str, make: bool = False, model_chosen: Collection[str] = ()
    ) -> None:
        """Move photos to a class, or to the pile. Those of the pile that are `model_chosen` are marked as such."""
        with self._changing():
            self._label(action, paths, self._home(action, label, make), model_chosen)

    def mark_model_chosen(self, action: str, paths: Sequence[str]) -> None:
        """Mark photos that are in their classes already, so that they no longer measure the model."""
        with self._changing():
            for path in paths:
                self._take(Step(action, "move", path, self._place_in(home_of(path), path, model_chosen=True)))

    def remove(self, action: str, paths: Sequence[str]) -> None:
        with self._changing():
            for path in dict.fromkeys(paths):
                self.photo(path)
                self._take(Step(action, "remove", path, self._in_bin(path)))

    def approve(self, action: str, paths: Sequence[str]) -> None:
        """Note that a person has seen these doubted photos, and that they are where they belong."""
        with self._changing():
            for path in paths:
                self.photo(path)
                self._record(Step(action, "approve", path, path))

    def undo(self, action: str) -> list[str]:
        """Undo an action, and return what is back in its place. Photos that it added are removed by a new action."""
        with self._changing():
            if not (steps := self.journal.actions.get(action)):
                raise UserError("That has been undone already.")
            stack = self.journal.undo_stack
            later = list(stack.values())[list(stack).index(action) + 1 :] if action in stack else []
            if _overlap(steps, [step for others in later for step in others]):
                raise UserError("A later change builds on that one. Undo the later one first, under History.")
            restored = []
            for _, kind, source, target in reversed(steps):
                if source == target or not os.path.lexists(file := self._inside(target)):
                    continue
                if kind == "add":
                    self._take(Step(f"{action}-back", "take back", target, self._in_bin(target)))
                elif kind != "make":
                    is_respelt = kind == "rename" and match_key(source) == match_key(target)
                    restored.append(source if is_respelt else self._free(source))
                    self._move(target, restored[-1])
                elif all(is_clutter(inner.name) for inner in file.iterdir()):  # a class that has gained files stays
                    self._move(target, self._in_bin(target))
            self._record(Step(action, "undo"))
            return restored

    @contextmanager
    def _changing(self, *classes: str) -> Iterator[None]:
        """Hold the lock that all servers on this folder share, and require that these classes exist."""
        with self._lock, writing_to("the folder"):
            self._inside(OWN).mkdir(exist_ok=True)
            with FileLock(self._inside(LOCK)):
                self._inside(JOURNAL)
                self.journal.catch_up()
                self.listing = self.listing.refreshed(self.root, [])
                if not set(classes).issubset(self.listing.classes):
                    raise UserError(GONE)
                self._touched, self._reversals = [], []
                try:
                    yield
                except Exception:
                    self._roll_back()
                    raise
                finally:
                    shown = [path for path in self._touched if not any(map(is_clutter, path.split("/")))]
                    self.listing = self.listing.refreshed(self.root, shown)
                    self.journal.catch_up()
                    self.changed.set()

    def _roll_back(self) -> None:
        try:
            for reverse in reversed(self._reversals):
                reverse()
        except OSError as error:
            raise UserError("The disk failed, and only part of that was done. History shows which part.") from error

    def _inside(self, path: str) -> Path:
        """Return the file at a path, which must lie in the folder. Every path that is used comes through here."""
        file = self.root.joinpath(*path.split("/"))
        if "\0" in path or self.root not in file.parents or Path(os.path.realpath(file)) != file:
            raise UserError(f"'{path}' is a link or leads out of the folder, so it is left alone.")
        return file

    def _copies_of(self, content: bytes) -> list[str]:
        copies, start = [], content[:4096]
        for photos in self.listing.photos.values():
            for path in (path for path, stamp in photos.items() if stamp.size == len(content)):
                with suppress(OSError, UserError), self.photo(path).open("rb") as file:
                    if file.read(len(start)) == start and start + file.read() == content:
                        copies.append(path)
        return copies

    def _home(self, action: str, label: str, make: bool) -> str:
        """Find the folder for a label, or with `make`, make it if there is none."""
        if home := self.listing.folder_for(" ".join(label.split()) if make else label):
            return home
        if not make:
            raise UserError(GONE)
        return self._make(action, label)

    def _make(self, action: str, name: str) -> str:
        name = class_name(name, self.listing.classes)
        self._record(Step(action, "make", "", name))
        (folder := self._inside(name)).mkdir()
        self._reversals.append(folder.rmdir)
        return name

    def _label(self, action: str, paths: Sequence[str], home: str, model_chosen: Collection[str]) -> None:
        for path in dict.fromkeys(paths):
            if home_of(path) == home:
                continue
            if home_of(path) == PILE:
                self._take(Step(action, "label", path, self._place_in(home, path, path in model_chosen)))
            else:
                self._take(Step(action, "move", path, self._place_in(home, path, model_chosen=False)))

    def _place_in(self, home: str, path: str, model_chosen: bool) -> str:
        return self._free("/".join([home, *inner_folders(path, model_chosen), self.photo(path).name]))

    def _in_bin(self, path: str) -> str:
        return self._free(f"{REMOVED}/{time.strftime('%Y-%m-%d %H.%M.%S')}/{path}")

    def _free(self, path: str) -> str:
        """Return this path or, if it is taken, the same with a number."""
        choices = numbered(self._inside(path))
        return next(choice for choice in choices if not os.path.lexists(choice)).relative_to(self.root).as_posix()

    def _take(self, step: Step) -> None:
        """Take a step that moves something. It is written down first, so that a kill leaves no move unrecorded."""
        self._record(step)
        self._move(step.source, step.target)

    def _record(self, step: Step) -> None:
        self._reversals.append(partial(self.journal.cut_back, self.journal.append(step)))

    def _move(self, source: str, target: str) -> None:
        self._touched += [source, target]
        self._put(source, target)
        self._reversals.append(partial(self._put, target, source))

    def _put(self, source: str, target: str) -> None:
        """Move a file or folder, and clear away the folders within a class that this leaves empty."""
        try:
            (place := self._inside(target)).parent.mkdir(parents=True, exist_ok=True)
            move(self._inside(source), place)
        finally:
            for path in (source, target):
                with suppress(OSError):
                    for folder in reversed(_with_folders(path)[1:-1] if home_of(path) != PILE else []):
                        self._inside(folder).rmdir()


def _with_folders(path: str) -> list[str]:
    """List `a`, `a/b` and `a/b/c` for `a/b/c`."""
    return list(accumulate(path.split("/"), "{}/{}".format))


def _overlap(ours: Sequence[Step], theirs: Sequence[Step]) -> bool:
    """Say whether both touch one photo, or one of them touches a folder that the other reaches into."""
    one, other = ({path for step in steps for path in (step.source, step.target) if path} for steps in (ours, theirs))
    return any(not a.isdisjoint(_with_folders(path)) for a, b in ((one, other), (other, one)) for path in b)
