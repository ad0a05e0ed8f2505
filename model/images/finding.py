"""Finding the images in a folder as people really keep one."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from PIL import Image

from model.images.file_formats import SUFFIX
from model.images.reader import FORMATS
from model.text import counted

CLUTTER = frozenset(
    {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "system volume information", "lost+found"}
    | {"$recycle.bin", "#recycle", "@recycle", "#snapshot", "@recently-snapshot"}
)
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".3gp", ".mts", ".flv")
MAX_DEPTH = 64  # folders within folders
TOO_DEEP = f"folders are nested deeper than the limit of {MAX_DEPTH}"


class Found(NamedTuple):
    path: str
    error: str = ""  # where a folder or a link cannot be followed


def is_clutter(name: str) -> bool:
    """Say whether a name is that of a hidden file, or of something that a file manager left behind."""
    return name.startswith(".") or name.lower() in CLUTTER


def find_images(folder: str | os.PathLike[str], also: tuple[str, ...] = (), links: bool = True) -> Iterator[Found]:
    """Yield, in order of name, the files that are named as an image, hold one, or end in one of `also`."""
    return _walk(os.fspath(folder), also, links, ())


def videos_note(count: int) -> str:
    """Write the line that tells a user how many videos were passed over."""
    return f"{counted(count, 'video')} {'was' if count == 1 else 'were'} not read; save frames as images to use them"


def _walk(folder: str, also: tuple[str, ...], links: bool, ancestors: tuple[str, ...]) -> Iterator[Found]:
    """Yield the images under a folder, and a reason for each link or folder that cannot be followed."""
    if len(ancestors) > MAX_DEPTH:
        yield Found(folder, TOO_DEEP)
        return
    real = os.path.realpath(folder)
    if any(Path(ancestor).is_relative_to(real) for ancestor in ancestors):
        yield Found(folder, "a symbolic link loop")
        return
    try:
        with os.scandir(folder) as listed:
            entries = sorted((entry for entry in listed if not is_clutter(entry.name)), key=lambda entry: entry.name)
    except OSError as error:
        yield Found(folder, str(error.strerror).lower())
        return
    for entry in entries:
        if entry.is_symlink() and not links:
            yield Found(entry.path, "a symbolic link")
        elif entry.is_symlink() and not os.path.exists(entry.path):
            yield Found(entry.path, "a symbolic link that loops or leads nowhere")
        elif entry.is_dir():
            yield from _walk(entry.path, also, links, (*ancestors, real))
        elif SUFFIX.search(entry.name) or (
            entry.is_file() and (entry.name.lower().endswith(also) or holds_image(entry.path))
        ):
            yield Found(entry.path)


def holds_image(file: str | IO[bytes]) -> bool:
    """Say whether a file begins as an image does, whatever its name."""
    try:
        Image.open(file, formats=FORMATS).close()
    except Exception as error:  # as in the reader, a parser may raise any type
        return isinstance(error, Image.DecompressionBombError)
    return True
