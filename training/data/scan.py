"""A source's files sorted out: the images, the tables that name them, and what is passed over."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from model.errors import UnreadableImage
from training.data.labels.image_index import ImageIndex, bare_name
from training.data.labels.names import WAITING, Parts, split_names
from training.data.labels.patterns import matcher
from training.data.labels.table_text import TABLE_SUFFIXES, Grid, read_grid
from training.data.labels.tables import Table, match_table
from training.data.sources import File, MissingImage, are_copies, list_files, repeated_folders
from training.progress import Progress

UNREAD = {
    (".zip", ".tm", ".7z", ".rar", ".tar", ".tgz", ".tar.gz"): "an archive within the source is not read; unpack it",
    (".xlsx", ".xls", ".ods", ".parquet"): "this kind of table is not read; if it holds the labels, save it as CSV",
}
OTHER_SUFFIXES = TABLE_SUFFIXES + tuple(suffix for suffixes in UNREAD for suffix in suffixes)
MAX_TABLE_BYTES = 500_000_000
# A model's answers are no labels: a competition's, and those that `predict`, `evaluate` and `audit` write.
ANSWERS_NAME, ANSWERS_HEADER = re.compile(r"(?i)submission|^findings\b"), {"verdict", "prediction_set"}
NAMED = 5


@dataclass(frozen=True)
class Contents:
    source: str
    images: list[File]  # the tables number them in this order
    waiting: list[File]  # for a label
    tables: list[Table]
    split_by_table: dict[int, str]  # as in `train.csv` and `test.csv`
    unread: list[str]  # what might have held labels or images, and why it was not read
    passed_over: list[File]

    @cached_property
    def paths(self) -> list[Parts]:
        return [file.parts for file in self.images]

    def missing(self, tables: Iterable[Table]) -> Iterator[File]:
        """A stand-in for each row that has no file."""
        there = {bare_name(file.parts[-1]) for file in (*self.waiting, *self.passed_over)}
        for table in tables:
            for cell, line in table.missing:
                if bare_name(cell) not in there:
                    parts = (*table.parts[:-1], cell) if cell else table.parts
                    cause = f"listed in {table.parts[-1]}, but not there" if cell else f"line {line} names no file"
                    yield File("/".join((self.source.rstrip("/"), *parts)), parts, MissingImage(cause))


def read_contents(source: str, exclude: Sequence[str], progress: Progress) -> Contents:
    files, passed_over = _less_excluded(list_files(source, OTHER_SUFFIXES), exclude, progress)
    images, waiting, others = list[File](), list[File](), []
    for file in files:
        if file.parts[-1].lower().endswith(OTHER_SUFFIXES):
            others.append(file)
        else:
            (images if WAITING.isdisjoint(map(str.lower, file.parts[:-1])) else waiting).append(file)
    if repeated := set(repeated_folders(images)):
        for folder in sorted(repeated)[:NAMED]:
            progress.note(f"{'/'.join(folder)} holds the same files a second time; passed over")
        images = [f for f in images if repeated.isdisjoint(f.parts[:depth] for depth in range(len(f.parts)))]
    unread = [
        f"{'/'.join(f.parts)}: {why}" for f in others for ends, why in UNREAD.items() if f.name.lower().endswith(ends)
    ]
    tables, splits, unmatched = _tables([f for f in others if f.name.lower().endswith(TABLE_SUFFIXES)], images)
    unread += unmatched
    for line in unread[:NAMED] + [f"{len(unread) - NAMED:,} more such files are not read"] * (len(unread) > NAMED):
        progress.note(line)
    return Contents(source, images, waiting, tables, splits, unread, passed_over)


def _less_excluded(files: list[File], globs: Sequence[str], progress: Progress) -> tuple[list[File], list[File]]:
    excluded: list[File] = []
    for glob in globs:
        kept, pattern = list[File](), matcher(glob)
        for file in files:
            (excluded if pattern.match(unicodedata.normalize("NFC", f"/{'/'.join(file.parts)}/")) else kept).append(
                file
            )
        progress.note(f"data.exclude '{glob}' passes over {len(files) - len(kept):,} files")
        files = kept
    return files, excluded


def _tables(files: Sequence[File], images: Sequence[File]) -> tuple[list[Table], dict[int, str], list[str]]:
    """Those that name images, the splits that their own names give, and a line on each other one."""
    files = [file for file in files if not ANSWERS_NAME.search(file.parts[-1])]
    if not files:
        return [], {}, []
    index, tables, by_image, unmatched = ImageIndex([file.parts for file in images]), [], dict[int, str](), []
    stems = {file.name: file.parts[-1].rpartition(".")[0] for file in files}
    # A note beside each image, under its name, is no table.
    files = [f for f in files if bare_name(stems[f.name]) not in index.by_name or f.name.lower().endswith("sv")]
    splits = split_names({stems[file.name] for file in files})
    for file in files:
        split, grid = splits.get(stems[file.name], ""), _grid(file)
        if grid.rows and ANSWERS_HEADER.issubset(grid.rows[0]):
            continue
        table = match_table(file.parts, grid, split, index, lambda numbers: are_copies([images[k] for k in numbers]))
        if table and table.images:
            tables.append(table)
            if split in ("val", "test") and "train" in splits.values():
                by_image |= dict.fromkeys(table.images, split)
        elif not file.name.lower().endswith((".txt", ".json")):
            unmatched.append(f"{'/'.join(file.parts)}: {grid.fault or 'no column names the images'}; passed over")
    return tables, by_image, unmatched


def _grid(file: File) -> Grid:
    try:
        content = file.read(MAX_TABLE_BYTES)
    except UnreadableImage as error:
        return Grid([], str(error))
    if not isinstance(content, bytes) or len(content) > MAX_TABLE_BYTES:
        return Grid([], f"the file is over the limit of {MAX_TABLE_BYTES // 10**6} MB")
    return read_grid(content)


def tables_naming_images(source: str, exclude: Sequence[str] = ()) -> list[str]:
    """Return the paths, within the source, of the tables that name any of its images."""
    return [table.name for table in read_contents(source, exclude, Progress()).tables]
