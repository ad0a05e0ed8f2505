"""Finding the image that a table's cell names, in constant time."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import unquote

from model.images.file_formats import SUFFIX
from model.images.finding import MAX_DEPTH
from training.data.labels.names import Parts, match_key, plain_split, split_names

# Label Studio puts eight hexadecimal digits, which are no date, before a name. A spreadsheet takes `007` for a number.
ADDED = re.compile(r"^((?!20\d{6})[0-9a-f]{8}-(?=.))?(0+(?=\d+$))?|(?<=\d)\.0$")
MAX_NAME_LENGTH = 512  # more than any file system allows


def path_key(path: str) -> str:
    """Normalise a path, so that it is the same whichever system wrote it, and with or without its extension."""
    return SUFFIX.sub("", unicodedata.normalize("NFC", path).replace("\\", "/")).casefold()


def name_key(path: str) -> str:
    """Reduce a path or a web address to the file's name. Two paths can be of one image only if they agree in this."""
    name = re.sub(r"^.*/\?\w+=|\?\w+=.*", "", path) if "?" in path else path
    return ADDED.sub("", path_key(unquote(name)).rpartition("/")[2][-MAX_NAME_LENGTH:])


class ImageIndex:
    """The images of a source, numbered as in `paths`."""

    def __init__(self, paths: Sequence[Parts], are_copies: Callable[[Sequence[int]], bool]) -> None:
        self.paths = paths
        self._are_copies = are_copies
        self._splits = split_names({folder for parts in paths for folder in parts[:-1]})
        self._by_name = defaultdict[str, list[int]](list)
        self._by_path = defaultdict[str, list[int]](list)
        self._by_path_end = defaultdict[str, list[int]](list)
        self._by_hint: dict[int, dict[str, set[int]]] = {}
        for number, parts in enumerate(paths):
            self._by_name[name_key(parts[-1])].append(number)
            self._by_path[key := path_key("/".join(parts))].append(number)
            for end in _path_ends(key):
                self._by_path_end[end].append(number)

    def count_named(self, cells: Iterable[str]) -> int:
        """Count the different cells that have the name of an image."""
        return sum(name_key(cell) in self._by_name for cell in set(cells) if cell)

    def match(self, rows: Sequence[Sequence[str]], column: int, home: Parts, split: str) -> list[list[int]]:
        """List the images that each row may mean. The table lies in the folder `home`, and its name says `split`."""
        cells = [row[column] for row in rows]
        matches = [self._by_its_path(cell, home) if cell else [] for cell in cells]
        # Where the paths hold, a row whose file is gone must not take a namesake from another folder.
        if not any(re.search(r"[/\\]", cell) for cell, match in zip(cells, matches, strict=True) if match):
            taken = {match[0] for match in matches if match}
            for place, cell in enumerate(cells):
                if cell and not matches[place] and (match := self._by_its_name(cell)) and match[0] not in taken:
                    matches[place] = match
            at_home = [len(match) == 1 and self.paths[match[0]][: len(home)] == home for match in matches]
            if 2 * sum(at_home) > len(cells):
                matches = [m if inside or len(m) > 1 else [] for m, inside in zip(matches, at_home, strict=True)]
        for place, row in enumerate(rows):
            if len(matches[place]) > 1:
                name = re.split(r"[/\\]", row[column])[-1]
                in_row = [hint for cell in row for hint in (plain_split(cell), match_key(cell))]
                hints = [*map(match_key, home), name, posixpath.splitext(name)[1], split, *in_row, "train"]
                matches[place] = self._narrowed(matches[place], hints)
        return matches

    def _by_its_path(self, cell: str, home: Parts) -> list[int]:
        """Find an image by its path from `home`, by the end of its path, or by a longer path that ends in its own."""
        key = path_key(cell)
        above = path_key("/".join((*home, "")))
        if found := self._by_path.get(posixpath.normpath(above + key)) or self._by_path_end.get(
            posixpath.normpath(key)
        ):
            return found
        ends = _path_ends(key) if re.match(r"/|\w:|\.\.|~", key) else ()
        return next((found for end in ends if (found := self._by_path.get(above + end) or self._by_path.get(end))), [])

    def _by_its_name(self, cell: str) -> list[int]:
        """Find an image by as much of its path as still holds, for a table written before the folders changed."""
        shared = (found for end in _path_ends(path_key(unquote(cell))) if (found := self._by_path_end.get(end)))
        return next(shared, None) or self._by_name.get(name_key(cell), [])

    def _narrowed(self, namesakes: list[int], hints: Iterable[str]) -> list[int]:
        """Keep the namesakes that each hint in turn fits, as a name, an extension, a folder or a split."""
        if id(namesakes) not in self._by_hint:  # the lists are this index's own, so each is indexed once
            self._by_hint[id(namesakes)] = by_hint = defaultdict[str, set[int]](set)
            for number in namesakes:
                *folders, name = self.paths[number]
                splits = [self._splits.get(folder, "") for folder in folders]
                for hint in (name, posixpath.splitext(name)[1], *map(match_key, folders), *splits):
                    by_hint[hint].add(number)
        left: set[int] = set()
        for fitting in (self._by_hint[id(namesakes)].get(hint) for hint in hints if hint):
            if fitting and len(left) != 1:
                left = (left & fitting or left) if left else fitting
        found = sorted(left) or namesakes
        return found[:1] if len(found) == 1 or self._are_copies(found) else found


def _path_ends(key: str) -> list[str]:
    """List the ends of a path, longest first. None is deeper than an image can lie."""
    parts = key.split("/")[-MAX_DEPTH - 1 :]
    return ["/".join(parts[start:]) for start in range(len(parts))]
