"""From the bytes of a CSV, TSV, JSON Lines or CVAT file to rows of text. `007` and `NA` stay as they were written."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xml")
DELIMITERS = "\t;,|"  # spreadsheets write the one of their locale
QUOTED_CELL = re.compile(r'(?<![^\t;,|\n]) *(?:"[^"]*")+')
SEVERAL = "\0"  # joins the values of a cell that has more than one; no folder's name can hold it
MAX_COLUMNS = 2_000
MAX_CELLS = 20_000_000
MAX_CELL_LENGTH = 4_096  # of a file's name or a label


class Grid(NamedTuple):
    rows: list[list[str]]  # all of one length; a blank line is a row too, so a row's index is nearly always its line
    fault: str = ""  # it matters only if the file turns out to be used


def read_grid(text: str) -> Grid:
    """Read a table as CVAT's XML, JSON or CSV, by how its text begins. Raise `ValueError` if it is past a limit."""
    text = re.sub(r"\r\n?", "\n", text)
    if re.match(r"\s*<(\?xml|annotations)", text):
        return _read_cvat(text)
    if re.search(r'(?m)^[ \t]*(\[\s*)?\{\s*"', text[:2000]):
        return _read_json(text)
    return _read_csv(re.sub(r'\A\s*"?sep=.*', "", text))  # without the hint that Excel takes


def leaves(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each plain value within lists and dicts as text, with its keys joined by dots."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | set):
        for inner in value:
            yield from leaves(inner, key)
    elif value is not None and value == value:  # pandas writes an empty cell as NaN
        yield key, value.strip() if isinstance(value, str) else json.dumps(value)


def _read_csv(text: str) -> Grid:
    """Parse delimited text into rows of cells, keeping every cell as text."""
    import pandas as pd  # slow to import, and most sources have no table

    lines = QUOTED_CELL.sub("", text).split("\n")  # so that only true delimiters are counted
    delimiter = max(DELIMITERS, key=lambda mark: sum(mark in line for line in lines[:50]))
    if not any(delimiter in line for line in lines[:50]):
        delimiter = " "
    width = 1 + max(line.count(delimiter) for line in lines)
    _require_size(len(lines), width)

    def parse(quoting: int) -> list[list[str]]:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            quoting=quoting,
            encoding_errors="surrogateescape",
        )
        return [[cell.strip() for cell in row] for row in frame.to_numpy().tolist()]

    try:
        return Grid(parse(csv.QUOTE_MINIMAL))
    except ValueError as error:  # read it again, to learn whether it names any images
        width = 1 + max(line.count(delimiter) for line in text.split("\n"))
        _require_size(len(lines), width)
        rows = [[cell.strip('"') for cell in row] for row in parse(csv.QUOTE_NONE)]
        return Grid(rows, f"not valid CSV ({str(error).rpartition('error: ')[2].strip()})")


def _read_json(text: str) -> Grid:
    """Read a JSON object on each line, or one list of objects."""
    records: list[dict[str, list[str]]] = []
    fault = ""
    for number, line in enumerate([text] if text.lstrip().startswith("[") else text.split("\n"), 1):
        try:
            parsed = json.loads(line) if line.lstrip().startswith(("{", "[")) else []
            for record in parsed if isinstance(parsed, list) else [parsed]:
                records.append(defaultdict(list))
                for key, value in leaves(record):
                    records[-1][key].append(value)
        except (ValueError, RecursionError):
            fault = fault or f"line {number}: not valid JSON"
            if not records:  # it is one document of many lines
                break
    header = list(dict.fromkeys(key for record in records for key in record)) if len(records) > 1 else []
    _require_size(len(records), len(header))
    return Grid([header, *([SEVERAL.join(record.get(key, ())) for key in header] for record in records)], fault)


def _read_cvat(text: str) -> Grid:
    """Read the tags of CVAT's `annotations.xml`. Boxes and outlines are not labels of a whole image."""
    try:
        images = ElementTree.fromstring(text).findall("image")
    except (ElementTree.ParseError, ValueError) as error:
        return Grid([], f"not valid XML ({error})")
    rows = [[image.get("name", ""), tag.get("label", "")] for image in images for tag in image.findall("tag")]
    return Grid([["file", "label"], *rows])


def _require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise ValueError(f"the table is over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")
