"""Writing an audit as a page of pictures, a table of findings and a table of subjects."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from howsure.formats import csv_line, inert
from howsure.reports.markup import REPORT_FILE, TEMPLATES, thumbnail_url
from model.atomic import write_atomically, write_under_free_name
from model.errors import UnreadableImage
from model.images.prefetch import prefetched
from training.data.audit import Audit
from training.data.manifest import Row
from training.data.sources import File

FINDINGS_FILE, SUBJECTS_FILE = "findings.csv", "subjects.csv"
SHOWN = 120  # findings of each kind
SHOWN_SUBJECTS, STRIP = 30, 6  # a strip shows this many of a subject's pictures until it is opened
SHOWN_OF_SUBJECTS = 2000  # pictures in all the opened strips together
LARGE_SIDE, SMALL_SIDE = 384, 224  # of a picture whose label is in doubt, and of any other


def write_audit(audit: Audit, name: str, folder: Path) -> Path:
    """Write the report and its tables, and return the path of the findings. A table that someone has edited is kept."""
    findings = _csv([("kind", "file", "detail"), *((f.kind, f.file.name, f.detail) for f in audit.findings)])
    numbered = ((row.file.name, str(number)) for number, rows in enumerate(audit.subjects, 1) for row in rows)
    subjects = _csv([("file", "subject"), *numbered])
    counts = Counter[str]()
    shown = []
    for finding in audit.findings:
        counts[finding.kind] += 1
        if counts[finding.kind] <= SHOWN:
            shown.append(finding)
    several = [rows for rows in audit.subjects if len(rows) > 1]
    largest = several[:SHOWN_SUBJECTS]
    strips = [(rows, _strip(rows, SHOWN_OF_SUBJECTS // len(largest))) for rows in largest]
    files = [file for f in shown if f.kind != "unreadable" for file in (f.file, f.other) if file]
    files += [file for _, strip in strips for file in strip]
    urls = _previews(files, large={f.file.name for f in shown if f.kind in ("label", "outlier")})
    folder.mkdir(parents=True, exist_ok=True)
    findings_path = _write_table(folder / FINDINGS_FILE, findings)
    page = TEMPLATES.get_template("audit.html").render(
        audit=audit,
        name=name,
        counts=counts,
        shown=shown,
        several=len(several),
        strips=strips,
        strip_length=STRIP,
        urls=urls,
        findings_table=findings_path.name,
        subjects_table=_write_table(folder / SUBJECTS_FILE, subjects).name,
        checksums=[_checksum(findings), _checksum(subjects)],
    )
    write_atomically(folder / REPORT_FILE, page.encode())
    return findings_path


def preview(file: File, side: int = LARGE_SIDE) -> str:
    """Make a data URL of a file's picture, or an empty one if it cannot be read."""
    try:
        return thumbnail_url(file.picture(), side)
    except UnreadableImage:  # it has changed since it was scored, or had no class and was never read
        return "data:,"


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    return "".join(f"{csv_line([inert(cell) for cell in row])}\n" for row in rows).encode()


def _checksum(table: bytes) -> str:
    return hashlib.sha256(table).hexdigest()


def _write_table(path: Path, content: bytes) -> Path:
    """Write a table to `path`, or beside it if the one there was edited: the report holds its tables' checksums."""
    report = path.with_name(REPORT_FILE)
    if path.exists() and not (report.exists() and _checksum(path.read_bytes()).encode() in report.read_bytes()):
        return write_under_free_name(path, content)
    write_atomically(path, content)
    return path


def _strip(rows: Sequence[Row], limit: int) -> list[File]:
    """Choose at most `limit` of a subject's files, beginning with those that the closed strip shows."""
    files = _spread(sorted((row.file for row in rows), key=lambda file: file.parts), limit)
    first = _spread(files, STRIP)
    names = {file.name for file in first}
    return first + [file for file in files if file.name not in names]


def _spread(files: Sequence[File], limit: int) -> list[File]:
    """Choose at most `limit` files from end to end, since a stray would seldom be among the first few by name."""
    count = min(len(files), limit)
    return [files[step * (len(files) - 1) // max(1, count - 1)] for step in range(count)]


def _previews(files: Sequence[File], large: set[str]) -> dict[str, str]:
    """Make a data URL for each file, by its name."""
    distinct = {file.name: file for file in files}.values()
    batches = prefetched(lambda file: preview(file, LARGE_SIDE if file.name in large else SMALL_SIDE), distinct, 8)
    return {file.name: str(url) for batch in batches for file, url in batch}
