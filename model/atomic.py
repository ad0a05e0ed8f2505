"""Writing a file so that a crash leaves the old content or the new, never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path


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
        choices = (path.with_stem(path.stem + f" ({number})" * (number > 1)) for number in count(1))
        return next(choice for choice in choices if _claim(choice, partial) or same_content(choice, partial))
    finally:
        partial.unlink(missing_ok=True)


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
