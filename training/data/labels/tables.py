"""Finding a table's headings and its column of files, and matching each row to its image."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from model.errors import UserError
from model.images.file_formats import SUFFIX
from model.text import listed, quoted
from training.data.labels.image_index import ImageIndex
from training.data.labels.names import Parts, match_key, setting, words
from training.data.labels.table_files import MAX_CELL_LENGTH, SEVERAL, Grid
from training.recipe import DataSettings

FILE_WORDS = frozenset({"file", "filename", "filepath", "path", "image", "img", "photo", "url"})
LABEL_WORDS = frozenset({"label", "labels", "class", "classes", "classname", "target", "choice", "choices"})
MAX_HEADER_LINE = 20
ONE_HOT = "one-hot"  # the heading of the column that stands for a table's one-hot columns
MIN_ONE_HOT = 0.7  # the share of rows with exactly one mark, below which the columns are separate facts
MARKED = re.compile(r"(?i)1([.,]0*)?(e\+0+)?|true|yes|x")
MARK_OR_BLANK = re.compile(MARKED.pattern + r"|0([.,]0*)?(e\+0+)?|false|no")


@dataclass(eq=False)
class Table:
    """A table whose rows have been matched to images, each of which is known by its index in the source."""

    parts: Parts
    settings: DataSettings
    fault: str = ""  # it matters only if the table is used
    file_heading: str = ""
    images: set[int] = field(default_factory=set)
    columns: dict[str, dict[int, str]] = field(default_factory=dict)  # under each heading, the filled cells by image
    missing: list[tuple[str, int]] = field(default_factory=list)  # the file cell and line of each row with no image

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    def add_fault(self, fault: str) -> None:
        """Record a fault, unless there is an earlier one."""
        self.fault = self.fault or fault


def exclude_setting(tables: Sequence[Table]) -> str:
    """Write the setting that passes over these tables, as well as what is passed over already."""
    return setting("exclude", [*tables[0].settings.exclude, *(f"/{glob.escape(table.name)}" for table in tables)])


def require_sound(tables: Iterable[Table]) -> None:
    """Refuse the first of these tables that has a fault."""
    for table in tables:
        if table.fault:
            raise UserError(f"{table.name}, {table.fault}. To do without this table, add {exclude_setting([table])}")


def heading_key(heading: str) -> str:
    """Normalise a heading, so that `PatientID` and `patient id` are both `patient_id`."""
    return re.sub(r"\s+", "_", match_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))


def is_label_heading(heading: str) -> bool:
    """Say whether a heading, such as `label`, `class_id` or `target`, declares its column to be the labels."""
    core = set(words(heading.rpartition(".")[2])) - {"id", "name", "idx", "index", "image"}
    return bool(core) and core <= LABEL_WORDS


def match_table(parts: Parts, grid: Grid, split: str, index: ImageIndex, settings: DataSettings) -> Table:
    """Match a table's rows to images. `split` is the one that the table's own name says, if any."""
    table = Table(parts, settings, grid.fault)
    counts = [index.count_named(cells) for cells in zip(*grid.rows, strict=True)]  # of images that each column names
    if not any(counts):
        return table
    header, start = _header(grid.rows, counts.index(max(counts)), index)
    rows_by_line = {line: row for line, row in enumerate(grid.rows[start:], start + 1) if any(row) and row != header}
    rows = list(rows_by_line.values())
    keys = [heading_key(heading) or f"column{column}" for column, heading in enumerate(header, 1)]
    candidates = [column for column, key in enumerate(keys) if key == heading_key(settings.file or "")]
    candidates = candidates or _file_columns(header, rows, counts, index)
    if not candidates:
        return table
    matches = {column: index.match(rows, column, parts[:-1], split) for column in candidates}
    # A column of whole paths may tell namesakes apart where one of bare names cannot.
    file_column = max(matches, key=lambda column: len({images[0] for images in matches[column] if len(images) == 1}))
    table.file_heading = keys[file_column]
    if any(_name_other_images(matches[file_column], other) for other in matches.values()):
        options = listed((setting("file", keys[column]) for column in candidates), "or")
        table.add_fault(f"more than one column could name the images; add {options}")

    headings = {column: heading for column, heading in enumerate(header) if heading and column != file_column}
    width = 1 + max([file_column, *headings])
    matched = []
    for (line, row), images in zip(rows_by_line.items(), matches[file_column], strict=True):
        if fault := _row_fault(row, file_column, width, [index.paths[image] for image in images[:2]]):
            table.add_fault(f"line {line}: {fault}")
        if images:
            matched.append((images[0], row))
        elif not _is_footer(row, row[file_column]):
            table.missing.append((row[file_column], line))
    _fill_columns(table, headings, matched)
    return table


def _name_other_images(one: Sequence[list[int]], other: Sequence[list[int]]) -> bool:
    """Say whether two columns name different images in any row."""
    return any(ours and theirs and ours[0] not in theirs for ours, theirs in zip(one, other, strict=True))


def _fill_columns(table: Table, headings: dict[int, str], matched: Sequence[tuple[int, list[str]]]) -> None:
    """Store the rows' cells by image. An image with several rows gets the values of them all."""
    table.images = {image for image, _ in matched}
    for column, heading in headings.items():
        values = defaultdict(list)
        for image, row in matched:
            if row[column]:
                values[image].append(row[column])
        cells = {image: SEVERAL.join(dict.fromkeys(texts)) for image, texts in values.items()}
        if table.columns.setdefault(heading_key(heading), cells) != cells:
            table.add_fault(f"two columns are named {quoted(heading)}")
    if one_hot := _one_hot_column(table, dict.fromkeys(headings.values())):
        table.columns[ONE_HOT] = one_hot


def _one_hot_column(table: Table, headings: Iterable[str]) -> dict[int, str]:
    """Return each image's marked headings, if the columns of ones and zeros mark just one for most images."""
    flags = [heading for heading in headings if _is_flag_column(table, heading)]
    marks = defaultdict(list)
    for heading in flags:
        cells = table.columns[heading_key(heading)]
        marked = set(filter(MARKED.fullmatch, set(cells.values())))
        for image, cell in cells.items():
            if cell in marked:
                marks[image].append(heading)
    if len(flags) < 2 or sum(len(names) == 1 for names in marks.values()) < MIN_ONE_HOT * len(table.images):
        return {}
    return {image: SEVERAL.join(names) for image, names in marks.items()}


def _is_flag_column(table: Table, heading: str) -> bool:
    """Say whether a column holds ones and zeros, or yes and no. A few cells may hold other words, but no numbers."""
    cells = table.columns[heading_key(heading)].values()
    odd = {cell for cell in set(cells) if not MARK_OR_BLANK.fullmatch(cell)}
    if not cells or is_label_heading(heading) or any(re.fullmatch(r"-?[\d.,]+", cell) for cell in odd):
        return False
    return sum(cell in odd for cell in cells) <= len(table.images) / 5


def _header(rows: Sequence[list[str]], file_column: int, index: ImageIndex) -> tuple[list[str], int]:
    """Return the headings and the index of the row after them. There may be a title above them, or none at all."""
    first = next(line for line, row in enumerate(rows) if index.count_named([row[file_column]]))
    # A header is nearly as full as the first row of data, unlike a title. pandas leaves its first cell empty.
    filled = sum(map(bool, rows[first][1:]))
    needed = filled - 1 if filled > 1 else filled
    candidates = [
        line
        for line, row in enumerate(rows[: min(first, MAX_HEADER_LINE)])
        if any(row) and sum(map(bool, row[1:])) >= needed and not any(map(SUFFIX.search, row))
    ]
    if not candidates:
        width = max(column for column, cell in enumerate(rows[first], 1) if cell)
        return [f"column{column}" if column <= width else "" for column in range(1, len(rows[0]) + 1)], 0
    plain = [
        line for line in candidates if any(_is_file_heading(cell) or is_label_heading(cell) for cell in rows[line])
    ]
    line = plain[-1] if plain else candidates[0]
    return rows[line], line + 1


def _file_columns(header: list[str], rows: list[list[str]], counts: list[int], index: ImageIndex) -> list[int]:
    """List the columns with the best evidence of naming the images, since numbers may name some by chance."""
    evidence = {}  # for each column, facts in its favour, the weightiest first
    with_suffix = set()
    for column, cells in enumerate(zip(*rows, strict=True)):
        if not counts[column]:
            continue
        distinct = set(cells) - {""}
        if any(SUFFIX.search(cell) and index.count_named([cell]) for cell in distinct):
            with_suffix.add(column)
        names_most = counts[column] >= min(len(distinct), len(index.paths)) / 2 and counts[column] > max(counts) / 2
        holds_ids = names_most and len(distinct) > len(rows) / 20 and not is_label_heading(header[column])
        if column in with_suffix or holds_ids:
            is_mask = not {"mask", *LABEL_WORDS}.isdisjoint(words(header[column]))
            evidence[column] = (column in with_suffix, not is_mask, _is_file_heading(header[column]))
    best = [column for column in evidence if evidence[column] == max(evidence.values())]
    # pandas writes its row numbers under no heading. They are file names only if nothing else could be.
    headed = [
        column for column in best if column in with_suffix or not re.fullmatch(r"(Unnamed: \d+)?", header[column])
    ]
    if rows and any(map(SUFFIX.search, rows[0])):
        return headed
    return [column for column in best if column in headed or all(counts[column] > counts[other] for other in headed)]


def _is_file_heading(heading: str) -> bool:
    """Say whether a heading is one such as `file_name` or `image_id`. A numbered one, such as `image_2`, is not."""
    core = set(words(heading)) - {"id", "name"}
    return bool(core) and core <= FILE_WORDS and not heading[-1].isdigit()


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
