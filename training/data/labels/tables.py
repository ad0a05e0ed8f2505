"""A table's rows, each matched to the image that it names."""

import json
import math
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress

from model.images.file_formats import SUFFIX
from training.data.labels.image_index import ImageIndex, bare_name
from training.data.labels.names import Parts, listed, match_key, plain_split, setting, words
from training.data.labels.table_text import Grid

FILE_WORDS = frozenset({"file", "filename", "filepath", "path", "image", "img", "photo", "url", "name", "id"})
LABEL_WORDS = frozenset({"label", "labels", "class", "classes", "classname", "target", "choice", "choices"})
ONE_HOT = "one-hot"  # the column that stands for all of those
MARKS = {"": 0, "false": 0, "no": 0, "true": 1, "yes": 1, "x": 1}
MIN_ONE_HOT = 0.7  # the share of rows with exactly one mark, below which the columns are separate facts


@dataclass
class Table:
    parts: Parts
    fault: str  # it matters only if the table gives the labels
    images: list[int] = field(default_factory=list)  # a row's image, for the rows that have one
    columns: dict[str, list[str]] = field(default_factory=dict)  # their cells, under each other heading
    missing: list[tuple[str, int]] = field(default_factory=list)  # the other rows' cells and lines

    @property
    def name(self) -> str:
        return "/".join(self.parts)


def heading_key(heading: str) -> str:
    return re.sub(r"\s+", "_", match_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))


def is_label_heading(heading: str) -> bool:
    said = set(words(heading.rpartition(".")[2])) - {"id", "name", "idx", "index", "image"}
    return bool(said) and said <= LABEL_WORDS


def match_table(
    parts: Parts, grid: Grid, split: str, index: ImageIndex, are_copies: Callable[[Sequence[int]], bool]
) -> Table | None:
    """None if no column names the images. `split` is the one that the table's own name says, if any."""
    if not (found := _file_column(grid.rows, index)):
        return None
    column, first = found
    header, start = _header(grid.rows, column, first)
    table, home = Table(parts, grid.fault), parts[:-1]
    rows = [(line, row) for line, row in enumerate(grid.rows[start:], start + 1) if any(row) and row != header]
    cells = [row[column] if column < len(row) else "" for _, row in rows]
    matches = _matches(cells, home, index)
    kept = []
    for (line, row), cell, match in zip(rows, cells, matches, strict=True):
        if any(row[len(header) :]):
            table.fault = table.fault or f"line {line}: more cells than columns; quote a cell that holds the delimiter"
        if len(match) > 1:
            name = re.split(r"[/\\]", cell)[-1]
            others = [hint for other in row for hint in (plain_split(other), match_key(other))]
            hints = [*map(match_key, home), name, posixpath.splitext(name)[1], split, *others, "train"]
            match = index.narrowed(match, hints)
        if len(match) > 1 and not table.fault and not are_copies(match):
            paths = ["/".join(index.paths[number]) for number in match[:2]]
            example = setting("exclude", json.dumps([_unlike(*(index.paths[number] for number in match[:2]))]))
            table.fault = f"line {line}: '{cell}' could be {listed(paths)}; give whole paths, or add {example}"
        if match:
            table.images.append(match[0])
            kept.append(row)
        elif (
            not cell or SUFFIX.search(cell) or (sum(map(bool, row)) > 1 and cell.lower() != "total")
        ):  # the rest are footers
            table.missing.append((cell, line))
    for place, heading in enumerate(header):
        if place != column and heading:
            values = [row[place] if place < len(row) else "" for row in kept]
            if table.columns.setdefault(heading, values) != values:
                table.fault = table.fault or f"two columns are named {heading}"
    table.columns = {heading_key(heading): cells for heading, cells in _with_one_hot(table.columns).items()}
    return table


def _matches(cells: Sequence[str], home: Parts, index: ImageIndex) -> list[list[int]]:
    """A row whose file is gone must not take a namesake from another folder."""
    matches = [index.firmly(cell, home) if cell else [] for cell in cells]
    if any(re.search(r"[/\\]", cell) for cell, match in zip(cells, matches, strict=True) if match):
        return matches
    taken = {match[0] for match in matches if match}
    for place, cell in enumerate(cells):
        if cell and not matches[place] and (match := index.loosely(cell)) and match[0] not in taken:
            matches[place] = match
    at_home = [len(match) == 1 and index.paths[match[0]][: len(home)] == home for match in matches]
    if home and 2 * sum(at_home) > len(cells):
        return [match if inside or len(match) > 1 else [] for match, inside in zip(matches, at_home, strict=True)]
    return matches


def _file_column(rows: Sequence[Sequence[str]], index: ImageIndex) -> tuple[int, int] | None:
    """The column that names the most images, and its first row that does. Small numbers may do so by chance."""
    ranked = []
    for column in range(max(map(len, rows), default=0)):
        cells = dict.fromkeys(row[column] for row in rows if column < len(row) and row[column])
        if named := [cell for cell in cells if bare_name(cell) in index.by_name]:
            first = next(place for place, row in enumerate(rows) if column < len(row) and row[column] == named[0])
            said = {word for row in rows[: min(first, 10)] if column < len(row) for word in words(row[column])}
            typed = bool(SUFFIX.search(named[-1]))
            if typed or (2 * len(named) >= min(len(cells), len(index.paths)) and 20 * len(cells) > len(rows)):
                plain = len(said & FILE_WORDS - {"id", "name"}), bool(said & FILE_WORDS)
                ranked.append((typed, "mask" not in said, not said & LABEL_WORDS, plain, len(named), -column, first))
    if not ranked:
        return None
    # A heading decides only among the columns that name about as many images as any.
    most = max(rank[4] for rank in ranked)
    *_, column, first = max(rank for rank in ranked if rank[0] or 2 * rank[4] > most)
    return -column, first


def _header(rows: Sequence[list[str]], column: int, first: int) -> tuple[list[str], int]:
    """The headings, and the place of the row after them. There may be a title above them, or none at all."""
    filled = sum(map(bool, rows[first]))
    needed = max(min(2, filled), filled - 1)  # pandas gives its index no heading
    above = {place: row[column] for place, row in enumerate(rows[: min(first, 20)]) if column < len(row)}
    above = {k: cell for k, cell in above.items() if sum(map(bool, rows[k])) >= needed and not SUFFIX.search(cell)}
    if not above:
        return [f"column{place + 1}" for place in range(len(rows[first]))], 0
    plain = [place for place, cell in above.items() if set() < set(words(cell)) <= FILE_WORDS and cell[-1].isalpha()]
    place = plain[-1] if plain else min(above)
    return rows[place], place + 1


def _unlike(one: Parts, other: Parts) -> str:
    """A pattern for `other` and its like."""
    return next((folder for folder in other[:-1] if folder not in one), f"*{posixpath.splitext(other[-1])[1]}")


def _with_one_hot(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """With a column of the marked headings, where most rows mark one."""
    flags = {h: marks for h, cells in columns.items() if not is_label_heading(h) and (marks := _marks(cells))}
    marked = [list(compress(flags, row)) for row in zip(*flags.values(), strict=True)]
    if len(flags) < 2 or sum(len(row) == 1 for row in marked) < MIN_ONE_HOT * len(marked):
        return columns
    labels = ([heading for heading in row if plain_split(heading) != "unlabelled"] for row in marked)
    return columns | {ONE_HOT: [json.dumps(row, ensure_ascii=False) for row in labels]}


def _marks(cells: Sequence[str]) -> list[bool] | None:
    """None unless it is a column of ones and zeros, with at most a few cells that are no number."""
    if not any(counts := Counter(cells)) or len(counts) > 10:
        return None
    values = {cell: _number(cell) for cell in counts}
    odd = sum(counts[cell] for cell, value in values.items() if not math.isfinite(value))
    if 5 * odd > len(cells) or any(math.isfinite(value) and value not in (0, 1) for value in values.values()):
        return None
    return [values[cell] == 1 for cell in cells]


def _number(cell: str) -> float:
    try:
        return float(MARKS.get(cell.lower(), cell.replace(",", ".")))
    except ValueError:
        return math.nan
