"""Finding the image that a table's cell names, in constant time."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from urllib.parse import unquote

from model.images.file_formats import SUFFIX
from model.images.finding import MAX_DEPTH
from training.data.labels.names import Parts, match_key, plain_split, split_names

# What tools add to a name, or take from it: Label Studio's eight hexadecimal digits (which are no date), the zeros
# that a spreadsheet drops from `007`, and the `.0` that it adds to `7`.
ALTERED = re.compile(r"^((?!20\d{6})[0-9a-f]{8}-(?=.))?(0+(?=\d+$))?|(?<=\d)\.0$")
URL_QUERY = re.compile(r"^.*/\?\w+=|\?\w+=.*")  # all but the path, in `host/?d=cat/1.jpg` or `cat/1.jpg?v=2`
SEPARATOR = re.compile(r"[/\\]")
MAX_NAME_LENGTH = 512  # more than any file system allows


def path_key(path: str) -> str:
    """Normalise a path, so that it is the same whichever system wrote it, and with or without its extension."""
    return SUFFIX.sub("", unicodedata.normalize("NFC", path).replace("\\", "/")).casefold()


def name_key(path: str) -> str:
    """Reduce a path or a web address to the file's name. Two paths can be of one image only if they agree in this."""
    name = URL_QUERY.sub("", path) if "?" in path else path
    return ALTERED.sub("", path_key(unquote(name)).rpartition("/")[2][-MAX_NAME_LENGTH:])


class ImageIndex:
    """The images of a source, each of which is known by its index in `paths`."""

    def __init__(self, paths: Sequence[Parts], are_copies: Callable[[Sequence[int]], bool]) -> None:
        self.paths = paths
        self._are_copies = are_copies
        self._by_name = defaultdict[str, list[int]](list)
        self._by_path = defaultdict[str, list[int]](list)
        self._by_path_end = defaultdict[str, list[int]](list)
        for image, parts in enumerate(paths):
            self._by_name[name_key(parts[-1])].append(image)
            self._by_path[key := path_key("/".join(parts))].append(image)
            for end in _path_ends(key):
                self._by_path_end[end].append(image)

    def count_named(self, cells: Iterable[str]) -> int:
        """Count the different cells that have the name of an image."""
        return sum(name_key(cell) in self._by_name for cell in set(cells) if cell)

    def match(self, rows: Sequence[Sequence[str]], column: int, home: Parts, split: str) -> list[list[int]]:
        """List the images that each row may mean. The table lies in the folder `home`, and its name says `split`."""
        cells = [row[column] for row in rows]
        matches = [self._by_its_path(cell, home) if cell else [] for cell in cells]
        # Where the table's paths hold, a row whose file is gone must not take a namesake from another folder.
        if not any(SEPARATOR.search(cell) for cell, images in zip(cells, matches, strict=True) if images):
            matches = self._completed_by_name(cells, matches, home)
        for line, row in enumerate(rows):
            if len(matches[line]) > 1:
                name = SEPARATOR.split(row[column])[-1]
                in_row = [hint for cell in row for hint in (plain_split(cell), match_key(cell))]
                hints = [*map(match_key, home), name, posixpath.splitext(name)[1], split, *in_row, "train"]
                matches[line] = self._narrowed(matches[line], hints)
        return matches

    def _by_its_path(self, cell: str, home: Parts) -> list[int]:
        """Find an image by its path from `home`, by the end of its path, or by a longer path that ends in its own."""
        key = path_key(cell)
        prefix = path_key("/".join((*home, "")))
        if images := self._by_path.get(posixpath.normpath(prefix + key)):
            return images
        if images := self._by_path_end.get(posixpath.normpath(key)):
            return images
        if re.match(r"/|\w:|\.\.|~", key):  # the path begins outside the source
            for end in _path_ends(key):
                if images := self._by_path.get(prefix + end) or self._by_path.get(end):
                    return images
        return []

    def _completed_by_name(self, cells: Sequence[str], matches: list[list[int]], home: Parts) -> list[list[int]]:
        """Match the other cells by name. A table whose images mostly lie in its own folder takes none elsewhere."""
        taken = {images[0] for images in matches if images}
        completed = []
        for cell, images in zip(cells, matches, strict=True):
            by_name = self._by_its_name(cell) if cell and not images else []
            completed.append(by_name if by_name and by_name[0] not in taken else images)
        at_home = [len(images) == 1 and self.paths[images[0]][: len(home)] == home for images in completed]
        if sum(at_home) <= len(cells) / 2:
            return completed
        return [
            images if is_home or len(images) > 1 else [] for images, is_home in zip(completed, at_home, strict=True)
        ]

    def _by_its_name(self, cell: str) -> list[int]:
        """Find an image by as much of its path as still holds, for a table written before the folders changed."""
        for end in _path_ends(path_key(unquote(cell))):
            if end in self._by_path_end:
                return self._by_path_end[end]
        return self._by_name.get(name_key(cell), [])

    def _narrowed(self, namesakes: list[int], hints: Iterable[str]) -> list[int]:
        """Keep the namesakes that each hint in turn fits. A hint that fits none is ignored, and copies are one."""
        left = set(namesakes)
        for hint in filter(None, hints):
            left = left & self._by_hint.get(hint, set()) or left
        images = sorted(left)
        return images[:1] if len(images) == 1 or self._are_copies(images) else images

    @cached_property
    def _by_hint(self) -> dict[str, set[int]]:
        """Index the images by what may tell namesakes apart: the exact name, the extension, a folder or a split."""
        splits = split_names({folder for parts in self.paths for folder in parts[:-1]})
        by_hint = defaultdict(set)
        for image, (*folders, name) in enumerate(self.paths):
            in_splits = [splits[folder] for folder in folders if folder in splits]
            for hint in (name, posixpath.splitext(name)[1], *map(match_key, folders), *in_splits):
                by_hint[hint].add(image)
        return by_hint


def _path_ends(key: str) -> list[str]:
    """List the ends of a path, longest first. None is deeper than an image can lie."""
    parts = key.split("/")[-MAX_DEPTH - 1 :]
    return ["/".join(parts[start:]) for start in range(len(parts))]
