"""Sorting a source's files into images, the tables that name them, and what is passed over."""

import fnmatch
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from model.errors import UnreadableImage, UserError
from model.images.file_formats import SUFFIX
from model.images.finding import MAX_DEPTH, TOO_DEEP, VIDEO_SUFFIXES, videos_note
from model.text import counted, listed, quoted
from training.data.labels.image_index import ImageIndex, name_key
from training.data.labels.names import MODEL_CHOSEN, WAITING, Parts, folders_above, split_names
from training.data.labels.table_files import TABLE_SUFFIXES, Grid, read_grid
from training.data.labels.tables import Table, match_table, require_sound
from training.data.masks import mask_folders
from training.data.sources import File, MissingImage, are_copies, list_files, repeated_folders
from training.progress import Progress
from training.recipe import DataSettings

UNREAD = {
    (".zip", ".tm", ".7z", ".rar", ".tar", ".tgz", ".tar.gz"): "an archive within the source is not read; unpack it",
    (".xlsx", ".xls", ".ods", ".parquet"): "this kind of table is not read; if it holds the labels, save it as CSV",
}
OTHER_SUFFIXES = (*TABLE_SUFFIXES, *VIDEO_SUFFIXES, *(suffix for suffixes in UNREAD for suffix in suffixes))
MAX_TABLE_BYTES = 500_000_000
# A model's answers are not labels: a competition's, and those that `predict`, `evaluate` and `audit` write.
ANSWERS_NAME = re.compile(r"(?i)submission|^findings\b")
ANSWERS_HEADINGS = {"verdict", "prediction_set"}
NAMED = 5  # how many files or folders one note names


@dataclass
class Scan:
    """A source's files, sorted by what they are."""

    images: list[File]  # tables and readings know an image by its index here
    waiting: list[File]  # those in `_unlabelled/`
    excluded: list[File]
    tables: list[Table] = field(default_factory=list)
    split_by_table: dict[int, str] = field(default_factory=dict)  # as in `train.csv` and `test.csv`
    # The files that might have held labels or images, by the reason why they were not read.
    unread: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def paths(self) -> list[Parts]:
        """List the images' paths, as though the photos that a model chose lay with the others of their class."""
        return [tuple(part for part in file.parts if part != MODEL_CHOSEN) for file in self.images]

    def unread_notes(self) -> list[str]:
        return [f"{listed(names, limit=NAMED)}: {reason}" for reason, names in self.unread.items()]

    def missing(self, source: str, tables: Iterable[Table]) -> Iterator[File]:
        """Yield a stand-in for each row of these tables that has no file."""
        present = {name_key(file.parts[-1]) for file in (*self.waiting, *self.excluded)}
        for table in tables:
            for cell, line in table.missing:
                if name_key(cell) not in present:
                    parts = (*table.parts[:-1], cell) if cell else table.parts
                    cause = f"listed in {table.parts[-1]}, but not there" if cell else f"line {line} names no file"
                    yield File("/".join((source.rstrip("/"), *parts)), parts, MissingImage(cause))


def scan_files(files: Sequence[File], exclude: Sequence[str], progress: Progress) -> Scan:
    """Set apart the files that are excluded or wait for a label, without reading any."""
    scan = Scan([], [], [])
    for glob in exclude:
        pattern = _glob_pattern(glob)
        matches = [pattern.match(unicodedata.normalize("NFC", f"/{'/'.join(file.parts)}/")) for file in files]
        scan.excluded += [file for file, match in zip(files, matches, strict=True) if match]
        files = [file for file, match in zip(files, matches, strict=True) if not match]
        progress.note(f"data.exclude {quoted(glob)} passes over {counted(len(matches) - len(files), 'file')}")
    for file in files:
        if len(file.parts) > MAX_DEPTH:
            raise UserError(f"{'/'.join(file.parts[:3])}/...: {TOO_DEEP}")
        is_waiting = not WAITING.isdisjoint(map(str.lower, file.parts[:-1])) and not _is(file, OTHER_SUFFIXES)
        (scan.waiting if is_waiting else scan.images).append(file)
    return scan


def scan_source(source: str, settings: DataSettings, progress: Progress) -> Scan:
    """List a source, read its tables, and report what is passed over."""
    scan = scan_files(list_files(source, OTHER_SUFFIXES), settings.exclude, progress)
    others = [file for file in scan.images if _is(file, OTHER_SUFFIXES)]
    scan.images = [file for file in scan.images if not _is(file, OTHER_SUFFIXES)]
    _drop_folders(scan, repeated_folders(scan.images), "the same files a second time", progress)
    _drop_folders(scan, mask_folders(scan.images), "only masks of the photos", progress)
    for file in others:
        for suffixes, reason in UNREAD.items():
            if _is(file, suffixes):
                scan.unread[reason].append("/".join(file.parts))
    from_audits = {(*file.parts[:-1], "subjects.csv") for file in others if file.parts[-1] == "findings.csv"}
    tables = [file for file in others if _is(file, TABLE_SUFFIXES) and file.parts not in from_audits]
    if tables := [file for file in tables if not ANSWERS_NAME.search(file.parts[-1])]:
        _read_tables(tables, scan, settings)
    for note in scan.unread_notes():
        progress.note(note)
    if videos := sum(_is(file, VIDEO_SUFFIXES) for file in others):
        progress.note(videos_note(videos))
    return scan


def tables_naming_images(source: str, exclude: Sequence[str] = ()) -> list[str]:
    """Return the paths, within the source, of the tables that name any of its images."""
    return [table.name for table in scan_source(source, DataSettings(exclude=tuple(exclude)), Progress()).tables]


def _drop_folders(scan: Scan, folders: Sequence[Parts], contents: str, progress: Progress) -> None:
    """Take the images within these folders out of `scan`, and say what the folders hold."""
    if dropped := set(folders):
        scan.images = [file for file in scan.images if dropped.isdisjoint(folders_above(file.parts))]
        outermost = sorted("/".join(folder) for folder in dropped if dropped.isdisjoint(folders_above(folder)))
        verb = "holds" if len(outermost) == 1 else "hold"
        progress.note(f"{listed(outermost, limit=NAMED)} {verb} {contents}; passed over")


def _read_tables(files: Sequence[File], scan: Scan, settings: DataSettings) -> None:
    """Add to `scan` the tables that name images, the splits that their names give, and why others are unread."""
    paths = [file.parts for file in scan.images]
    index = ImageIndex(paths, lambda images: are_copies([scan.images[image] for image in images]))
    stems = {file.name: file.parts[-1].rpartition(".")[0] for file in files}
    # A note beside each image, under the image's name, is not a table.
    files = [file for file in files if _is(file, (".csv", ".tsv")) or not index.count_named([stems[file.name]])]
    splits = split_names({stems[file.name] for file in files})
    for file in files:
        split = splits.get(stems[file.name], "")
        text = ""
        try:
            text = _read_text(file)
            grid = read_grid(text)
        except (UnreadableImage, ValueError) as error:
            if _mentions_images(text, index):
                require_sound([Table(file.parts, settings, str(error))])
            grid = Grid([], str(error))
        if grid.rows and ANSWERS_HEADINGS.issubset(grid.rows[0]):
            continue
        table = match_table(file.parts, grid, split, index, settings)
        if table.images:
            scan.tables.append(table)
            if split in ("val", "test") and "train" in splits.values():
                scan.split_by_table |= dict.fromkeys(table.images, split)
        elif not _is(file, (".txt", ".json", ".xml")):
            scan.unread[f"{table.fault or 'no column names the images'}; passed over"].append(table.name)
        elif not _is(file, (".txt",)) and _mentions_images(text, index):
            scan.unread["it names images but is not read; save any labels in it as CSV"].append(table.name)


def _mentions_images(text: str, index: ImageIndex) -> bool:
    """Say whether the start of a text holds the file name of any image."""
    return index.count_named(filter(SUFFIX.search, re.split(r'[\s,;|"<>]+', text[:100_000]))) > 0


def _read_text(file: File) -> str:
    """Decode a table. Bytes that are not text are kept as they are, since most lie in columns that nothing reads."""
    content = file.read(MAX_TABLE_BYTES)
    if not isinstance(content, bytes) or len(content) > MAX_TABLE_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_TABLE_BYTES // 10**6} MB")
    return content.decode(json.detect_encoding(content), "surrogateescape")


def _glob_pattern(glob: str) -> re.Pattern[str]:
    """Compile a glob to match `/a/path/`: at its start if the glob begins with `/`, and otherwise at any name."""
    glob = unicodedata.normalize("NFC", glob).replace("\\", "/")
    names = glob.removeprefix("./").strip("/").removeprefix("**/")
    return re.compile(fnmatch.translate(f"/{names}/*" if glob.startswith("/") else f"*/{names}/*"), re.IGNORECASE)


def _is(file: File, suffixes: tuple[str, ...]) -> bool:
    return file.parts[-1].lower().endswith(suffixes)
