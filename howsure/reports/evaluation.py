"""An evaluation as one self-contained page."""

from pathlib import Path
from typing import NamedTuple

from PIL import Image

from howsure.reports.charts import Axis, Chart, Point, Series
from howsure.reports.markup import data_url, environment
from model.atomic import write_atomically
from model.bundle.schema import Metadata
from model.prediction import calibrated
from training.evaluation.scoring import Evaluation
from training.evaluation.summary import RiskPoint

REPORT_FILE = "report.html"
MISTAKES = 24
TEMPLATES = environment(Path(__file__).parent / "templates")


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
    split, classes = evaluation.images.split, metadata.classes
    confidence, answers = calibrated(evaluation.scores.logits, metadata.calibration.temperature).max(-1)
    ranked = confidence.argsort(descending=True)
    return [
        Mistake(
            picture=data_url(Image.fromarray(split.pixels[row].numpy())),
            file=Path(evaluation.images.names[row]).name,  # reports get passed around, so no local path
            truth=classes[split.labels[row]],
            answer=classes[answers[row]],
            probability=confidence[row].item(),
        )
        for row in ranked[(answers != split.labels)[ranked]][:MISTAKES].tolist()
    ]
