"""An evaluation as its summary, a row for each image, and one self-contained page."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from howsure.formats import csv_line, inert
from howsure.reports.audit import preview
from howsure.reports.charts import Axis, Chart, Point, Series
from howsure.reports.markup import REPORT_FILE, TEMPLATES
from model.atomic import replacing, write_atomically
from model.bundle.schema import Metadata
from model.prediction import Judgement, judge
from training.data.manifest import EXPLANATIONS
from training.evaluation.evaluate import Evaluation, write_summary
from training.evaluation.summary import MAY_HAVE_SEEN, RiskPoint

MISTAKES = 24
PREDICTIONS_FILE = "predictions.csv"
COLUMNS = ("file", "label", "answer", "verdict", "none_of_these")


class Mistake(NamedTuple):
    picture: str
    file: str
    truth: str
    answer: str
    probability: float


def write_evaluation(evaluation: Evaluation, metadata: Metadata, folder: Path) -> None:
    judgement = judge(evaluation.scored.scores, metadata.calibration)
    page = TEMPLATES.get_template("evaluation.html").render(
        s=evaluation.summary,
        origin=metadata.origin,
        reasons=EXPLANATIONS,
        may_have_seen=MAY_HAVE_SEEN,
        risk=_risk_chart(evaluation.summary.risk_coverage),
        mistakes=_mistakes(evaluation, judgement),
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_summary(evaluation.summary, folder)
    write_atomically(folder / REPORT_FILE, page.encode())
    with replacing(folder / PREDICTIONS_FILE) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in _predictions(evaluation, judgement))


def _predictions(evaluation: Evaluation, judgement: Judgement) -> Iterator[str]:
    classes, chances = evaluation.summary.classes, judgement.probabilities.numpy()
    yield csv_line([*COLUMNS, *(inert(f"class {name}" if name in COLUMNS else name) for name in classes)])
    answers = zip(evaluation.scored.rows, chances, judgement.verdicts, judgement.none_of_these.tolist(), strict=True)
    for row, probabilities, verdict, none in answers:
        named = csv_line(list(map(inert, (row.file.name, row.label, classes[probabilities.argmax()], verdict))))
        yield named + (",%.6f" * (1 + len(classes))) % (none, *probabilities.tolist())


def _risk_chart(curve: list[RiskPoint]) -> Chart:
    return Chart(
        "Risk against coverage",
        Axis.around("Share answered, surest first", (0, 1), ".0%"),
        Axis.around("Share wrong", [0, 0.01, *(point.risk for point in curve)], ".0%", finest=0.01),
        [Series("Errors among those answered", [Point(point.answered, point.risk) for point in curve])],
    )


def _mistakes(evaluation: Evaluation, judgement: Judgement) -> list[Mistake]:
    rows, classes = evaluation.scored.rows, evaluation.summary.classes
    confidence, answers = judgement.probabilities.max(-1)
    ranked = confidence.argsort(descending=True).numpy()
    return [
        Mistake(
            picture=preview(rows[row].file),
            file=rows[row].file.parts[-1],  # reports get passed around, so no local path
            truth=rows[row].label,
            answer=classes[answers[row]],
            probability=confidence[row].item(),
        )
        for row in ranked[~evaluation.correct[ranked]][:MISTAKES].tolist()
    ]
