"""From a column's cells to labels: placeholders, lists of labels, and one-hot columns."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import compress

from training.data.labels.names import is_placeholder, match_key
from training.data.labels.table_files import MAX_CELL_LENGTH, SEVERAL, leaves

ONE_HOT = "one-hot"  # the heading of the column that stands for a table's one-hot columns
MIN_ONE_HOT = 0.7  # the share of rows with exactly one mark, below which the columns are separate facts
MARKED = re.compile(r"(?i)1([.,]0*)?(e\+0+)?|true|yes|x")
UNMARKED = re.compile(r"(?i)(0([.,]0*)?(e\+0+)?|false|no)?")


def read_labels(heading: str, cells: Mapping[int, str], kept: Collection[str]) -> dict[int, str]:
    """Return the label of each image that has one. An image's several labels are joined by `SEVERAL`."""
    items = {cell: list(_items(cell)) for cell in set(cells.values())}
    alone = {item for found in items.values() for item in found}
    parts = _lists_among(alone, heading)
    if not all(any(map(str.isalnum, item)) or is_placeholder(item) for item in alone):
        kept = {*kept, "-", "?"}  # beside another sign, such as `+`, these are classes
    labels = {}
    for cell, found in items.items():
        found = [part for item in found for part in ([item] if match_key(item) in kept else parts.get(item, [item]))]
        by_key = {match_key(label): label for label in found}
        labels[cell] = SEVERAL.join(
            sorted(label for key, label in by_key.items() if key in kept or not is_placeholder(key))
        )
    return {image: labels[cell] for image, cell in cells.items() if labels[cell]}


def one_hot_column(columns: Mapping[str, Mapping[int, str]], images: Collection[int]) -> dict[int, str]:
    """Return each image's marked headings, if the columns of ones and zeros mark one for most images."""
    marks = {}
    for heading, cells in columns.items():
        odd = {cell for cell in set(cells.values()) if not (MARKED.fullmatch(cell) or UNMARKED.fullmatch(cell))}
        numeric = any(re.fullmatch(r"-?[\d.,]+", cell) for cell in odd)
        if cells and not numeric and 5 * sum(cell in odd for cell in cells.values()) <= len(images):
            marked = set(filter(MARKED.fullmatch, set(cells.values())))
            marks[heading] = [cells.get(image) in marked for image in images]
    rows = [list(compress(marks, row)) for row in zip(*marks.values(), strict=True)]
    if len(marks) < 2 or sum(len(row) == 1 for row in rows) < MIN_ONE_HOT * len(rows):
        return {}
    return {image: SEVERAL.join(row) for image, row in zip(images, rows, strict=True) if row}


def _items(cell: str) -> Iterator[str]:
    """Open a cell that is written as a list, and take the `.0` off a whole number."""
    for item in filter(None, map(str.strip, re.split(f"[{SEVERAL}\n]", cell))):
        try:
            is_list = item[0] + item[-1] in ("[]", "{}") and len(item) <= MAX_CELL_LENGTH
            found = [text for _, text in leaves(ast.literal_eval(item))] if is_list else [item]
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last is the parser's stack
            found = [item]
        yield from (re.sub(r"^(\d+)\.0$", r"\1", text) for text in found if text)


def _lists_among(values: Collection[str], heading: str) -> dict[str, list[str]]:
    """Split the values that list labels: `haze water` does if `haze` and `water` are labels too, but not `red fox`."""
    lists: dict[str, list[str]] = {}
    for separator in (r"\s+", r"[|;,]"):
        split = {value: [part.strip() for part in re.split(separator, value)] for value in values}
        split = {value: parts for value, parts in split.items() if len(parts) > 1 and all(parts)}
        counts = Counter(part for parts in split.values() for part in parts) + Counter(values)
        if heading == "tags" and any(count > 1 for count in counts.values()):
            lists |= split
        elif any(all(part in values for part in parts) for parts in split.values()):
            lists |= {value: parts for value, parts in split.items() if any(part in values for part in parts)}
    return lists
