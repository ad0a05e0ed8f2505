"""Finding the image that a table's cell names, in constant time."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from urllib.parse import unquote

from model.images.file_formats import SUFFIX
from training.data.labels.names import Parts, match_key, split_names

# Label Studio puts eight hexadecimal digits, which are no date, before a name. A spreadsheet takes `007` for a number.
ADDED = re.compile(r"^((?!20\d{6})[0-9a-f]{8}-(?=.))?(0+(?=\d+$))?|(?<=\d)\.0$")


def path_key(path: str) -> str:
    """The same whichever system wrote the path, and with or without the image's extension."""
    return SUFFIX.sub("", unicodedata.normalize("NFC", path).replace("\\", "/")).casefold()


def bare_name(path: str) -> str:
    """Without folders or the rest of a web address. Two paths can be of one image only if they agree in this."""
    name = re.sub(r"^.*/\?\w+=|\?\w+=.*", "", path) if "?" in path else path
    return ADDED.sub("", path_key(unquote(name)).rpartition("/")[2])


class ImageIndex:
    """Images are numbered as in `paths`."""

    def __init__(self, paths: Sequence[Parts]) -> None:
        self.paths, self.by_name = paths, defaultdict[str, list[int]](list)
        self._whole, self._ends = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        self._marked: dict[int, dict[str, set[int]]] = {}
        for number, parts in enumerate(paths):
            self.by_name[bare_name(parts[-1])].append(number)
            self._whole[key := path_key("/".join(parts))].append(number)
            for end in _ends(key):
                self._ends[end].append(number)

    def firmly(self, cell: str, home: Parts) -> list[int]:
        """By its path from the table's folder, by the end of its path, or by a longer path that ends in its own."""
        key, above = path_key(cell), path_key("/".join((*home, "")))
        if found := self._whole.get(posixpath.normpath(above + key)) or self._ends.get(posixpath.normpath(key)):
            return found
        ends = _ends(key) if re.match(r"/|\w:|\.\.|~", key) else ()
        return next((found for end in ends if (found := self._whole.get(above + end) or self._whole.get(end))), [])

    def loosely(self, cell: str) -> list[int]:
        """By as much of its path as any image shares. For a table that was written before the folders changed."""
        shared = (found for end in _ends(path_key(unquote(cell))) if (found := self._ends.get(end)))
        return next(shared, None) or self.by_name.get(bare_name(cell), [])

    def narrowed(self, found: list[int], hints: Iterable[str]) -> list[int]:
        """Of several namesakes, those that each hint in turn fits: as a name, an extension, a folder or a split."""
        if id(found) not in self._marked:  # the lists are this index's own, so each is marked once
            self._marked[id(found)] = marked = defaultdict[str, set[int]](set)
            for number in found:
                *folders, name = self.paths[number]
                splits = [self._splits.get(folder, "") for folder in folders]
                for mark in (name, posixpath.splitext(name)[1], *map(match_key, folders), *splits):
                    marked[mark].add(number)
        left: set[int] = set()
        for fitting in (self._marked[id(found)].get(hint) for hint in hints if hint):
            if fitting and len(left) != 1:
                left = (left & fitting or left) if left else fitting
        return sorted(left) or found

    @cached_property
    def _splits(self) -> dict[str, str]:
        return split_names({folder for parts in self.paths for folder in parts[:-1]})


def _ends(key: str) -> list[str]:
    """Longest first."""
    ends = [key]
    while "/" in ends[-1]:
        ends.append(ends[-1].partition("/")[2])
    return ends
