"""From a column's cells to labels. A cell may hold a placeholder, or a list of labels."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Mapping

from training.data.labels.inputs import LabelInputs
from training.data.labels.names import is_placeholder, match_key
from training.data.labels.table_files import MAX_CELL_LENGTH, SEVERAL, leaves


def read_labels(heading: str, cells: Mapping[int, str], inputs: LabelInputs) -> dict[int, str]:
    """Return the label of each image that has one. An image's several labels are joined by `SEVERAL`."""
    values_by_cell = {cell: _values_in(cell) for cell in set(cells.values())}
    values = {value for in_cell in values_by_cell.values() for value in in_cell}
    lists = _lists_among(values, heading)
    lists = {value: items for value, items in lists.items() if match_key(value) not in inputs.declared_classes}
    # Beside another symbol, such as `+`, the placeholders `-` and `?` are classes.
    symbols = {value for value in values if not any(map(str.isalnum, value))}
    symbol_classes = set() if all(map(is_placeholder, symbols)) else symbols
    labels = {}
    for cell, in_cell in values_by_cell.items():
        names = {match_key(name): name for value in in_cell for name in lists.get(value, [value])}.values()
        labels[cell] = SEVERAL.join(
            sorted(name for name in names if name in symbol_classes or not inputs.means_no_label(name))
        )
    return {image: labels[cell] for image, cell in cells.items() if labels[cell]}


def _values_in(cell: str) -> list[str]:
    """List a cell's values, one for each line or list item. A whole number loses the `.0` that pandas gives it."""
    lines = filter(None, map(str.strip, re.split(f"[{SEVERAL}\n]", cell)))
    return [re.sub(r"^(\d+)\.0$", r"\1", value) for line in lines for value in _list_items(line) if value]


def _list_items(text: str) -> list[str]:
    """Return the items of a text such as `["haze", "water"]`. Any other text is one item."""
    if text[0] + text[-1] not in ("[]", "{}") or len(text) > MAX_CELL_LENGTH:
        return [text]
    try:
        return [item for _, item in leaves(ast.literal_eval(text))]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last is the parser's stack
        return [text]


def _lists_among(values: Collection[str], heading: str) -> dict[str, list[str]]:
    """Split the values that list labels: `haze water` does if `haze` and `water` are labels too, but not `red fox`."""
    lists: dict[str, list[str]] = {}
    for separator in (r"\s+", r"[|;,]"):
        split = {value: [item.strip() for item in re.split(separator, value)] for value in values}
        split = {value: items for value, items in split.items() if len(items) > 1 and all(items)}
        uses = Counter(item for items in split.values() for item in items) + Counter(values)
        if heading == "tags" and any(count > 1 for count in uses.values()):
            lists |= split
        elif any(all(item in values for item in items) for items in split.values()):
            # One value is plainly a list, so any other that includes a label is one too.
            lists |= {value: items for value, items in split.items() if any(item in values for item in items)}
    return lists
