"""Writing an evaluation as its summary, a row for each image, and one self-contained page."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from howsure.formats import csv_line, inert
from howsure.reports.audit import preview
from howsure.reports.charts import trade_off
from howsure.reports.markup import REPORT_FILE, TEMPLATES
from model.atomic import replacing, write_atomically
from model.bundle.schema import Metadata
from model.prediction import Judgement, Verdict, judge
from training.calibration.accuracy import correct_answers
from training.data.manifest import EXPLANATIONS
from training.evaluation.evaluate import Evaluation, write_summary
from training.evaluation.summary import MAY_HAVE_SEEN, InspectionSummary, Summary

SHOWN = 24  # pictures of mistakes, and as many of unfamiliar photos
PREDICTIONS_FILE = "predictions.csv"
COLUMNS = ("file", "label", "answer", "verdict", "none_of_these")


class ShownPhoto(NamedTuple):
    picture: str
    file: str
    label: str
    answer: str
    verdict: Verdict
    probability: float
    none_of_these: float


def write_evaluation(evaluation: Evaluation, metadata: Metadata, folder: Path) -> None:
    """Write `summary.json`, `report.html` and `predictions.csv`."""
    judgement = judge(evaluation.scored.scores, metadata.calibration)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / PREDICTIONS_FILE) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in _predictions(evaluation, judgement))
    write_summary(evaluation.summary, folder)
    write_atomically(folder / REPORT_FILE, _page(evaluation, metadata, judgement).encode())


def _page(evaluation: Evaluation, metadata: Metadata, judgement: Judgement) -> str:
    """Render the report, which differs for photos with no labels and for an inspection."""
    summary = evaluation.summary
    values = {"s": summary, "metadata": metadata, "reasons": EXPLANATIONS, "may_have_seen": MAY_HAVE_SEEN}
    least_familiar = evaluation.scored.scores.familiarity.argsort()[:SHOWN].tolist()
    if isinstance(summary, InspectionSummary):
        correct = correct_answers(evaluation.scored.out_of_sample(summary.classes), metadata.calibration)
        mistakes = _shown(evaluation, judgement, (~correct).nonzero()[:SHOWN, 0].tolist())
        return TEMPLATES.get_template("inspection.html").render(values, mistakes=mistakes, unfamiliar=[])
    if not isinstance(summary, Summary):
        unfamiliar = _shown(evaluation, judgement, least_familiar)
        return TEMPLATES.get_template("batch.html").render(values, unfamiliar=unfamiliar)
    confidence, answers = judgement.probabilities.max(1)
    rows = evaluation.scored.rows
    wrong = (k for k in confidence.argsort(descending=True).tolist() if summary.classes[answers[k]] != rows[k].label)
    curve = [(point.answered, point.risk) for point in summary.risk_coverage]
    return TEMPLATES.get_template("evaluation.html").render(
        values,
        risk=trade_off(curve, summary.verdicts[Verdict.CONFIDENT].share, summary.confident_wrong),
        mistakes=_shown(evaluation, judgement, list(wrong)[:SHOWN]),
        unfamiliar=_shown(evaluation, judgement, least_familiar if summary.drift and summary.drift.detected else []),
    )


def _shown(evaluation: Evaluation, judgement: Judgement, chosen: Iterable[int]) -> list[ShownPhoto]:
    """Make a picture and a caption for each of the chosen images."""
    rows = evaluation.scored.rows
    confidence, answers = judgement.probabilities.max(1)
    verdicts = judgement.verdicts
    return [
        ShownPhoto(
            picture=preview(rows[k].file),
            file=rows[k].file.parts[-1],  # reports get passed around, so no local path
            label=rows[k].label,
            answer=evaluation.summary.classes[answers[k]],
            verdict=verdicts[k],
            probability=confidence[k].item(),
            none_of_these=judgement.none_of_these[k].item(),
        )
        for k in chosen
    ]


def _predictions(evaluation: Evaluation, judgement: Judgement) -> Iterator[str]:
    """Write the lines of `predictions.csv`. "None of these" keeps all its digits, so that it can rank the photos."""
    classes = evaluation.summary.classes
    yield csv_line([*COLUMNS, *(inert(f"class {name}" if name in COLUMNS else name) for name in classes)])
    chances = judgement.probabilities.numpy()
    answers = zip(evaluation.scored.rows, chances, judgement.verdicts, judgement.none_of_these.tolist(), strict=True)
    for row, probabilities, verdict, none in answers:
        names = map(inert, (row.file.name, row.label, classes[probabilities.argmax()], verdict))
        yield csv_line([*names, repr(none), *(f"{probability:.6f}" for probability in probabilities.tolist())])
