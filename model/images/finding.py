"""Finding the images in a folder as people really keep one."""

import os
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from model.images.reader import FORMATS, SUFFIXES

CLUTTER = frozenset({"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


def visible(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name, less hidden ones and what file managers leave behind."""
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in CLUTTER]
    return sorted(kept, key=lambda entry: entry.name)


def find_images(folder: Path, _ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Files at any depth that are named as an image or hold one. Links are followed, but not in a circle."""
    real = folder.resolve()
    if real in _ancestors:
        return
    try:
        entries = visible(folder)
    except OSError:
        yield folder  # reading it fails too, so it is named among the unreadable inputs
        return
    for entry in entries:
        path = folder / entry.name
        if entry.is_dir():
            yield from find_images(path, (*_ancestors, real))
        elif path.suffix.lower() in SUFFIXES | {".svg"} or (entry.is_file() and _holds_image(path)):
            yield path


def _holds_image(path: Path) -> bool:
    try:
        Image.open(path, formats=FORMATS).close()
    except Exception as error:  # as in the reader, a parser may raise any type
        return isinstance(error, Image.DecompressionBombError)
    return True
