"""An evaluation as one self-contained page."""

from pathlib import Path
from typing import NamedTuple

from howsure.reports.audit import preview
from howsure.reports.charts import Axis, Chart, Point, Series
from howsure.reports.markup import REPORT_FILE, TEMPLATES
from model.atomic import write_atomically
from model.bundle.schema import Metadata
from model.prediction import judge
from training.data.manifest import EXPLANATIONS
from training.evaluation.evaluating import Evaluation
from training.evaluation.summary import RiskPoint

MISTAKES = 24


class Mistake(NamedTuple):
    picture: str
    file: str
    truth: str
    answer: str
    probability: float


def write_report(evaluation: Evaluation, metadata: Metadata, folder: Path) -> None:
    page = TEMPLATES.get_template("evaluation.html").render(
        s=evaluation.summary,
        origin=metadata.origin,
        reasons=EXPLANATIONS,
        risk=_risk_chart(evaluation.summary.risk_coverage),
        mistakes=_mistakes(evaluation, metadata),
    )
    write_atomically(folder / REPORT_FILE, page.encode())


def _risk_chart(curve: list[RiskPoint]) -> Chart:
    return Chart(
        "Risk against coverage",
        Axis.around("Share answered, surest first", (0, 1), ".0%"),
        Axis.around("Share wrong", [0, 0.01, *(point.risk for point in curve)], ".0%", finest=0.01),
        [Series("Errors among those answered", [Point(point.answered, point.risk) for point in curve])],
    )


def _mistakes(evaluation: Evaluation, metadata: Metadata) -> list[Mistake]:
    rows, classes = evaluation.rows, metadata.classes
    confidence, answers = judge(evaluation.scores, metadata.calibration).probabilities.max(-1)
    ranked = confidence.argsort(descending=True)
    return [
        Mistake(
            picture=preview(rows[row].file),
            file=rows[row].file.parts[-1],  # reports get passed around, so no local path
            truth=rows[row].label,
            answer=classes[answers[row]],
            probability=confidence[row].item(),
        )
        for row in ranked[(answers != evaluation.labels)[ranked]][:MISTAKES].tolist()
    ]
