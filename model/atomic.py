"""Writing a file so that a crash leaves the old content or the new, never a part."""

import ctypes
import errno
import os
import stat
import sys
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

AT_FDCWD, RENAME_NOREPLACE = -100, 1  # from Linux's headers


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
    """Put bytes, or a copy of a file, at `path` or else at `name (2).jpg` and so on, and return where.

    Nothing is overwritten. Where one of those names holds the same content already, that is returned.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        _flush(partial)
        if isinstance(content, Path):
            _copy_dates_and_permissions(content, partial)
        return next(
            choice for choice in numbered(path) if _place_if_free(choice, partial) or same_content(choice, partial)
        )
    finally:
        partial.unlink(missing_ok=True)


def numbered(path: Path) -> Iterator[Path]:
    """Yield `name.jpg`, `name (2).jpg` and so on, without end."""
    yield path
    yield from (path.with_stem(f"{path.stem} ({number})") for number in count(2))


def folded(name: str) -> str:
    """Spell a name as macOS compares it, whatever its case and however its accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def move(source: Path, target: Path) -> None:
    """Rename a file or a folder in one step. Raise `FileExistsError` rather than replace anything."""
    if os.path.lexists(target):
        is_respelling = folded(source.name) == folded(target.name) and source.is_dir() and source.samefile(target)
        if not is_respelling:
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


def _copy_dates_and_permissions(source: Path, copy: Path) -> None:
    """Give a copy its source's dates and permissions, but keep it writable: Windows cannot unlink a read-only file."""
    facts = source.stat()
    with suppress(OSError):  # a share or a memory card may refuse, and the picture is copied all the same
        copy.chmod(facts.st_mode & 0o777 | stat.S_IWUSR)
    with suppress(OSError):
        os.utime(copy, ns=(facts.st_atime_ns, facts.st_mtime_ns))


def _place_if_free(path: Path, partial: Path) -> bool:
    """Give the finished file `partial` the name `path`, unless that name is taken."""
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
