"""Labels from a `metadata.csv` of `file_name,label`, as in Hugging Face's imagefolder."""

import csv
import io
import posixpath
import re
import unicodedata
from pathlib import Path

from model.errors import UnreadableImage, UserError
from training.data.sources import File, ZipMember

COLUMNS = ("file_name", "label")


class NoLabelColumns(UserError):
    """The file is about something else."""


def read_labels(file: File) -> list[tuple[tuple[str, ...], str]]:
    """Each row's path, from the file's own folder, and its label, which may be empty."""
    try:
        content = file.content.read() if isinstance(file.content, ZipMember) else Path(file.name).read_bytes()
        text = content.decode("utf-8-sig").lstrip()
        text = re.sub(r"\Asep=.\s*?[\r\n]", "\n", text)  # a hint that Excel takes
    except UnicodeDecodeError as error:
        raise UserError(f"{file.name} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except UnreadableImage as error:
        raise UserError(f"{file.name}: {error}") from error
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)  # spreadsheets write the one of their locale
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UserError(f"{file.name}, line {reader.line_num}: not valid CSV ({error})") from error
    header = [name.lower().replace(" ", "_") for name in rows[0][1]] if rows else []
    if any(header.count(name) != 1 for name in COLUMNS):
        found = ", ".join(header[:8]) or "none"
        raise NoLabelColumns(f"{file.name} needs the columns {' and '.join(COLUMNS)}, once each, and has {found}")
    labelled = []
    for line, cells in rows[1:]:
        if any(cells[len(header) :]):
            raise UserError(f"{file.name}, line {line}: more cells than columns; quote a name with '{delimiter}' in it")
        row = dict(zip(header, cells, strict=False))
        if not row.get("file_name"):
            raise UserError(f"{file.name}, line {line}: no file_name")
        labelled.append((path_key(row["file_name"]), row.get("label", "")))
    if not any(label for _, label in labelled):
        raise NoLabelColumns(f"{file.name} gives no file a label")
    return labelled


def path_key(path: str) -> tuple[str, ...]:
    """The same whichever system wrote the path."""
    return tuple(posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/")).split("/"))
