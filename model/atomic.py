"""Writing a file so that a crash leaves the old content or the new, never a part."""

import ctypes
import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

AT_FDCWD, RENAME_NOREPLACE = -100, 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_under_free_name(path: Path, content: bytes | Path) -> Path:
    """Puts bytes, or a copy of a file, at `path` or else at `name (2).jpg` and so on, and returns where.

    Nothing is overwritten. Where one of those names holds the same content already, that is returned.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        _flush(partial)
        if isinstance(content, Path):
            shutil.copystat(content, partial)
        return next(choice for choice in numbered(path) if _claim(choice, partial) or same_content(choice, partial))
    finally:
        partial.unlink(missing_ok=True)


def numbered(path: Path) -> Iterator[Path]:
    return (path.with_stem(path.stem + f" ({number})" * (number > 1)) for number in count(1))


def move(source: Path, target: Path) -> None:
    """Renames a file or a folder in one step. Raises `FileExistsError` sooner than replace anything."""
    if os.path.lexists(target):
        if not (source.name.casefold() == target.name.casefold() and source.is_dir() and source.samefile(target)):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    elif sys.platform == "linux" and (rename := getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)):
        # This refuses even a name that another program has taken since the line above. So does Windows' own.
        if not rename(AT_FDCWD, bytes(source), AT_FDCWD, bytes(target), RENAME_NOREPLACE):
            return
        if ctypes.get_errno() == errno.EEXIST:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    source.rename(target)


def same_content(one: Path, other: Path) -> bool:
    return one.is_file() and one.stat().st_size == other.stat().st_size and one.read_bytes() == other.read_bytes()


def _claim(path: Path, partial: Path) -> bool:
    try:
        try:
            os.link(partial, path)
        except OSError:  # the name is taken, or this is a memory card or a share, which have no hard links
            path.touch(exist_ok=False)
            partial.replace(path)
    except FileExistsError:
        return False
    return True


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
