"""A study as one self-contained page."""

from pathlib import Path

from howsure.reports.charts import Axis
from howsure.reports.markup import REPORT_FILE, TEMPLATES
from model.atomic import write_atomically
from training.studies.comparison import StudyResult


def write_study(result: StudyResult, watch: tuple[str, str] | None, folder: Path) -> None:
    """Write a study's `report.html`."""
    ends = [100 * end for pair in result.pairs for end in (pair.difference.low, pair.difference.high)]
    axis = Axis.around("Points of accuracy", [0, *ends], "+g", finest=0.1)
    page = TEMPLATES.get_template("study.html").render(study=result, watch=watch, axis=axis)
    write_atomically(folder / REPORT_FILE, page.encode())
