"""Finding a table's headings and its column of files, and matching each row to its image."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from model.errors import UserError
from model.images.file_formats import SUFFIX
from model.text import listed, quoted
from training.data.labels.cells import ONE_HOT, one_hot_column
from training.data.labels.image_index import ImageIndex
from training.data.labels.names import Parts, match_key, setting, words
from training.data.labels.table_files import MAX_CELL_LENGTH, SEVERAL, Grid
from training.recipe import DataSettings

FILE_WORDS = frozenset({"file", "filename", "filepath", "path", "image", "img", "photo", "url"})
LABEL_WORDS = frozenset({"label", "labels", "class", "classes", "classname", "target", "choice", "choices"})


@dataclass(eq=False)
class Table:
    parts: Parts
    settings: DataSettings
    fault: str = ""  # it matters only if the table is used
    file_heading: str = ""
    images: set[int] = field(default_factory=set)  # the numbers of those that it names
    columns: dict[str, dict[int, str]] = field(default_factory=dict)  # under each heading, the filled cells by image
    missing: list[tuple[str, int]] = field(default_factory=list)  # the file cell and line of each row with no image

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    def has(self, heading: str) -> bool:
        return bool(self.columns.get(heading))

    def excluded(self, *others: "Table") -> str:
        """Write the setting that passes over this table and any `others`."""
        return setting("exclude", [*self.settings.exclude, *(f"/{glob.escape(t.name)}" for t in (self, *others))])


def require_sound(tables: Iterable[Table]) -> None:
    """Refuse the first of these tables that has a fault."""
    if table := next((table for table in tables if table.fault), None):
        raise UserError(f"{table.name}, {table.fault}. To do without this table, add {table.excluded()}")


def headings_of(tables: Iterable[Table]) -> list[str]:
    """List the tables' headings, with the one-hot column last."""
    return sorted(dict.fromkeys(heading for table in tables for heading in table.columns), key=ONE_HOT.__eq__)


def cells_under(heading: str, tables: Iterable[Table]) -> Iterator[tuple[int, str]]:
    """Yield each value of a column with its image's number."""
    for table in tables:
        for image, cell in table.columns.get(heading, {}).items():
            yield from ((image, value) for value in cell.split(SEVERAL))


def heading_key(heading: str) -> str:
    """Normalise a heading, so that `PatientID` and `patient id` are both `patient_id`."""
    return re.sub(r"\s+", "_", match_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))


def is_label_heading(heading: str) -> bool:
    """Say whether a heading, such as `label`, `class_id` or `target`, declares its column to be the labels."""
    said = set(words(heading.rpartition(".")[2])) - {"id", "name", "idx", "index", "image"}
    return bool(said) and said <= LABEL_WORDS


def match_table(parts: Parts, grid: Grid, split: str, index: ImageIndex, settings: DataSettings) -> Table:
    """Match a table's rows to images. `split` is the one that the table's own name says, if any."""
    table = Table(parts, settings, grid.fault)
    counts = [index.count_named(cells) for cells in zip(*grid.rows, strict=True)]
    if not any(counts):
        return table
    header, start = _header(grid.rows, counts.index(max(counts)), index)
    rows_by_line = {line: row for line, row in enumerate(grid.rows[start:], start + 1) if any(row) and row != header}
    rows = list(rows_by_line.values())
    names = [heading_key(heading) or f"column{place}" for place, heading in enumerate(header, 1)]
    wanted = [place for place, name in enumerate(names) if name == heading_key(settings.file or "")]
    matches = {k: index.match(rows, k, parts[:-1], split) for k in wanted or _file_columns(header, rows, counts, index)}
    if not matches:
        return table
    # A column of whole paths may tell namesakes apart where one of bare names cannot.
    column = max(matches, key=lambda k: len({match[0] for match in matches[k] if len(match) == 1}))
    table.file_heading = names[column]
    pairs = (pair for other in matches.values() for pair in zip(matches[column], other, strict=True))
    if any(ours and theirs and ours[0] not in theirs for ours, theirs in pairs):
        options = listed((setting("file", names[place]) for place in matches), "or")
        table.fault = table.fault or f"more than one column could name the images; add {options}"
    width = max(place for place, heading in enumerate(header, 1) if heading or place == column + 1)
    matched = []
    for (line, row), match in zip(rows_by_line.items(), matches[column], strict=True):
        if not table.fault and (fault := _row_fault(row, column, width, [index.paths[k] for k in match[:2]])):
            table.fault = f"line {line}: {fault}"
        if match:
            matched.append((match[0], row))
        elif not _is_footer(row, row[column]):
            table.missing.append((row[column], line))
    _fill_columns(
        table, {place: heading for place, heading in enumerate(header) if heading and place != column}, matched
    )
    return table


def _fill_columns(table: Table, headings: dict[int, str], matched: Sequence[tuple[int, list[str]]]) -> None:
    """Store the rows' cells by image. An image with several rows gets the values of them all."""
    table.images = {image for image, _ in matched}
    for place, heading in headings.items():
        values = defaultdict(list)
        for image, row in matched:
            if row[place]:
                values[image].append(row[place])
        cells = {image: SEVERAL.join(dict.fromkeys(found)) for image, found in values.items()}
        if table.columns.setdefault(heading_key(heading), cells) != cells:
            table.fault = table.fault or f"two columns are named {quoted(heading)}"
    flags = {
        heading: table.columns[heading_key(heading)] for heading in headings.values() if not is_label_heading(heading)
    }
    if one_hot := one_hot_column(flags, table.images):
        table.columns[ONE_HOT] = one_hot


def _header(rows: Sequence[list[str]], column: int, index: ImageIndex) -> tuple[list[str], int]:
    """Return the headings and the place of the row after them. There may be a title above them, or none at all."""
    first = next(place for place, row in enumerate(rows) if index.count_named([row[column]]))
    filled = sum(map(bool, rows[first][1:]))  # pandas gives its index, in the first column, no heading
    above = [
        place
        for place, row in enumerate(rows[: min(first, 20)])
        if any(row) and sum(map(bool, row[1:])) >= max(min(1, filled), filled - 1) and not any(map(SUFFIX.search, row))
    ]
    if not above:
        width = max(place for place, cell in enumerate(rows[first], 1) if cell)
        return [f"column{place}" if place <= width else "" for place in range(1, len(rows[0]) + 1)], 0
    plain = [k for k in above if any(_is_file_heading(cell) or is_label_heading(cell) for cell in rows[k])]
    place = plain[-1] if plain else above[0]
    return rows[place], place + 1


def _file_columns(header: list[str], rows: list[list[str]], counts: list[int], index: ImageIndex) -> list[int]:
    """List the columns that could name the images. Numbers may name some by chance, so plainer evidence goes first."""
    evidence = {}
    for place, cells in enumerate(zip(*rows, strict=True)):
        distinct = set(cells) - {""} if counts[place] else set()
        has_suffix = any(SUFFIX.search(cell) and index.count_named([cell]) for cell in distinct)
        enough = 2 * counts[place] >= min(len(distinct), len(index.paths)) and 20 * len(distinct) > len(rows)
        if has_suffix or (enough and 2 * counts[place] > max(counts) and not is_label_heading(header[place])):
            is_mask = not {"mask", *LABEL_WORDS}.isdisjoint(words(header[place]))
            evidence[place] = (has_suffix, not is_mask, _is_file_heading(header[place]))
    found = [place for place in evidence if evidence[place] == max(evidence.values())]
    # pandas writes its row numbers under no heading. They are file names only if nothing else could be.
    unheaded = [k for k in found if re.fullmatch(r"(Unnamed: \d+)?", header[k]) and not evidence[k][0]]
    headed = [k for k in found if k not in unheaded]
    if any(map(SUFFIX.search, rows[0] if rows else ())):
        return headed
    return [k for k in found if k in headed or all(counts[other] < counts[k] for other in headed)]


def _is_file_heading(heading: str) -> bool:
    said = set(words(heading)) - {"id", "name"}
    return bool(said) and said <= FILE_WORDS and not heading[-1].isdigit()


def _row_fault(row: list[str], column: int, width: int, paths: Sequence[Parts]) -> str:
    """Say what is wrong with a row that names the images at `paths`, if anything is."""
    if any(row[width:]):
        return "more cells than columns; quote a cell that holds the delimiter"
    if len(row[column]) > MAX_CELL_LENGTH:
        return f"a file name is over the limit of {MAX_CELL_LENGTH:,} characters"
    if len(paths) > 1:
        one, other = paths[:2]
        unlike = next((folder for folder in other[:-1] if folder not in one), f"*{posixpath.splitext(other[-1])[1]}")
        either = f"{'/'.join(one)} or {'/'.join(other)}"
        return f"{quoted(row[column])} could be {either}; give whole paths, or add {setting('exclude', [unlike])}"
    return ""


def _is_footer(row: list[str], file: str) -> bool:
    """Say whether a row that names no image is a total or a remark, and not that of a missing file."""
    return bool(file) and not SUFFIX.search(file) and (sum(map(bool, row)) == 1 or file.lower() == "total")
