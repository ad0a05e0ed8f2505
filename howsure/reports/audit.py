"""An audit as `findings.csv` and a page of pictures."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from howsure.formats import csv_line, inert
from howsure.reports.markup import REPORT_FILE, TEMPLATES, thumbnail_url
from model.atomic import write_atomically, write_under_free_name
from model.errors import UnreadableImage
from model.images.prefetch import prefetched
from training.data.audit import Audit
from training.data.sources import File

FINDINGS_FILE = "findings.csv"
SHOWN = 120  # of each kind
SHOWN_SUBJECTS, SHOWN_OF_SUBJECT = 30, 6
LARGE_SIDE, SMALL_SIDE = 384, 224  # of a picture whose label is in doubt, and of any other


def write_audit(audit: Audit, name: str, folder: Path) -> Path:
    """Returns where the findings are listed: beside `findings.csv`, if someone has edited that."""
    rows = [("kind", "file", "detail"), *((f.kind, inert(f.file.name), inert(f.detail)) for f in audit.findings)]
    content, table = "".join(f"{csv_line(row)}\n" for row in rows).encode(), folder / FINDINGS_FILE
    counts, shown = Counter[str](), []
    for finding in audit.findings:
        counts[finding.kind] += 1
        if counts[finding.kind] <= SHOWN:
            shown.append(finding)
    subjects = [(subject, _spread(subject.files)) for subject in audit.subjects[:SHOWN_SUBJECTS]]
    small = [file for f in shown if f.kind != "unreadable" for file in (f.file, f.other) if file]
    large = [f.file for f in shown if f.kind in ("label", "outlier")]
    urls = _previews([*small, *(file for _, files in subjects for file in files)], {file.name for file in large})
    folder.mkdir(parents=True, exist_ok=True)
    if _is_edited(table, folder / REPORT_FILE):
        table = write_under_free_name(table, content)
    else:
        write_atomically(table, content)
    page = TEMPLATES.get_template("audit.html").render(
        audit=audit,
        name=name,
        counts=counts,
        shown=shown,
        subjects=subjects,
        urls=urls,
        table=table.name,
        seal=_seal(content),
    )
    write_atomically(folder / REPORT_FILE, page.encode())
    return table


def _seal(findings: bytes) -> str:
    return hashlib.sha256(findings).hexdigest()


def _is_edited(table: Path, report: Path) -> bool:
    """The report holds a hash of the findings that were written with it."""
    return table.exists() and not (report.exists() and _seal(table.read_bytes()).encode() in report.read_bytes())


def _spread(files: Sequence[File]) -> list[File]:
    """From end to end, since a stray would seldom be among the first few by name."""
    ordered, count = sorted(files, key=lambda file: file.parts), min(len(files), SHOWN_OF_SUBJECT)
    return [ordered[step * (len(files) - 1) // max(1, count - 1)] for step in range(count)]


def _previews(files: Sequence[File], large: set[str]) -> dict[str, str]:
    """By name."""
    distinct = {file.name: file for file in files}.values()
    batches = prefetched(lambda file: preview(file, LARGE_SIDE if file.name in large else SMALL_SIDE), distinct, 8)
    return {file.name: str(url) for batch in batches for file, url in batch}


def preview(file: File, side: int = LARGE_SIDE) -> str:
    try:
        return thumbnail_url(file.picture(), side)
    except UnreadableImage:  # it has changed since it was scored, or had no class and was never read
        return "data:,"
