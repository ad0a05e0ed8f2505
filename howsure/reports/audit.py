"""An audit as `findings.csv` and a page of thumbnails."""

from collections import Counter
from pathlib import Path

from howsure.formats import csv_line, inert
from howsure.reports.markup import REPORT_FILE, TEMPLATES, thumbnail_url
from model.atomic import write_atomically
from model.errors import UnreadableImage
from training.data.audit import Audit
from training.data.sources import File

FINDINGS_FILE = "findings.csv"
SHOWN = 120  # of each kind


def write_audit(audit: Audit, name: str, folder: Path) -> Counter[str]:
    """Returns how many findings there are of each kind."""
    counts, shown = Counter[str](), []
    for finding in audit.findings:
        counts[finding.kind] += 1
        if counts[finding.kind] <= SHOWN:
            shown.append(finding)
    rows = [("kind", "file", "detail"), *((f.kind, inert(f.file.name), inert(f.detail)) for f in audit.findings)]
    page = TEMPLATES.get_template("audit.html").render(audit=audit, name=name, counts=counts, shown=shown, url=preview)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / FINDINGS_FILE, "".join(f"{csv_line(row)}\n" for row in rows).encode())
    write_atomically(folder / REPORT_FILE, page.encode())
    return counts


def preview(file: File) -> str:
    try:
        return thumbnail_url(file.picture())
    except UnreadableImage:  # it has changed since it was scored
        return "data:,"
