"""From the bytes of a CSV, TSV or JSON Lines file to rows of text. `007` and `NA` stay as they were written."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from itertools import islice
from typing import NamedTuple

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
DELIMITERS = "\t;,|"  # spreadsheets write the one of their locale
Leaves = defaultdict[str, list[str]]


class Grid(NamedTuple):
    rows: list[list[str]]  # a blank line is an empty row, so a row's place is nearly always its line
    fault: str = ""  # it matters only if the file turns out to give the labels


def read_grid(content: bytes) -> Grid:
    """Bytes that are no text are kept as they are, since most lie in columns that nothing reads."""
    try:
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except UnicodeDecodeError:
        return Grid([], "damaged UTF-16 text")
    if re.search(r'(?m)^\s*(\[\s*)?\{\s*"', text[:2000]):
        return _records(text)
    text = re.sub(r'\A\s*"?sep=.*?(?=[\r\n])', "", text)  # a hint that Excel takes
    delimiter = max(DELIMITERS, key=lambda delimiter: _regularity(text[:20_000], delimiter))
    delimiter = delimiter if delimiter in text[:20_000] else " "
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return Grid([[cell.strip() for cell in row] for row in reader])
    except csv.Error as error:
        rows = [[cell.strip(' "') for cell in line.split(delimiter)] for line in text.splitlines()]
        return Grid(rows, f"line {reader.line_num}: not valid CSV ({error})")


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows it cuts into one number of cells, and that number."""
    rows = islice(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), 50)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _records(text: str) -> Grid:
    """A JSON object on each line, or one list of them."""
    records, fault = list[dict[str, object]](), ""
    for number, line in enumerate([text] if text.lstrip().startswith("[") else re.split(r"\r\n?|\n", text), 1):
        try:
            found = json.loads(line) if line.lstrip().startswith(("{", "[")) else []
        except (ValueError, RecursionError):
            fault = fault or f"line {number}: not valid JSON"
            if not records:  # a document of many lines
                break
        else:
            records += [
                record for record in (found if isinstance(found, list) else [found]) if isinstance(record, dict)
            ]
    leaves = [_leaves(record, "", defaultdict(list)) for record in records] if len(records) > 1 else []
    header = list(dict.fromkeys(key for record in leaves for key in record))
    return Grid([header, *([_cell(record.get(key, [])) for key in header] for record in leaves)], fault)


def _leaves(value: object, key: str, found: Leaves) -> Leaves:
    """Nested keys are joined by dots, and lists are opened."""
    if isinstance(value, dict):
        for name, inner in value.items():
            _leaves(inner, f"{key}.{name}" if key else name, found)
    elif isinstance(value, list):
        for inner in value:
            _leaves(inner, key, found)
    elif value is not None and value == value:  # pandas writes an empty cell as NaN
        found[key].append(value.strip() if isinstance(value, str) else json.dumps(value))
    return found


def _cell(values: list[str]) -> str:
    return json.dumps(values, ensure_ascii=False) if len(values) > 1 else "".join(values)
