"""What `evaluate` measures, as `summary.json` holds it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu
from torch import Tensor

from model.bundle.schema import Bin, Metadata
from model.prediction import TOP, Verdict, calibrated, judge
from model.record import Record
from model.scorer import Scores
from training.evaluation import metrics
from training.evaluation.metrics import Estimate, Floats, Integers


class Calibrated(Record):
    """The figures that a temperature changes."""

    nll: Estimate
    brier: Estimate
    ece: Estimate
    bins: list[Bin]


class ClassFigures(Record):
    name: str
    images: int
    precision: float | None  # None where the class was never the answer
    recall: float
    f1: float
    coverage: float
    mean_set_size: float


class VerdictFigures(Record):
    share: float
    top1: float | None  # None where no image got this verdict


class UnrelatedFigures(Record):
    images: int
    auroc: Estimate
    verdicts: dict[Verdict, float]


class RiskPoint(Record):
    """The error rate where only the most confident share of the images is answered."""

    answered: float
    risk: float


class Timing(Record):
    hardware: str
    images_per_second: float
    latency_ms: float  # the median for one image with all its views


class Summary(Record):
    scored: str
    images: int
    views: int
    top1: Estimate
    top1_single_view: Estimate
    top5: Estimate
    macro_f1: Estimate
    mcc: Estimate
    temperature: float
    calibrated: Calibrated
    raw: Calibrated
    ece_unless_unfamiliar: float | None
    promised_coverage: float
    coverage: Estimate
    mean_set_size: Estimate
    verdicts: dict[Verdict, VerdictFigures]
    unrelated: UnrelatedFigures | None
    classes: list[str]
    per_class: list[ClassFigures]
    confusion: list[list[int]]
    risk_coverage: list[RiskPoint]
    parameters: int
    training_seconds: float
    timing: Timing


def summarise_scores(
    metadata: Metadata,
    scored: str,
    labels: Tensor,
    scores: Scores,
    single_view: Scores,
    unrelated: Scores | None,
    timing: Timing,
) -> Summary:
    judgement, truth, count = judge(scores, metadata.calibration), labels.numpy(), len(metadata.classes)
    probabilities, verdicts = judgement.probabilities.numpy(), np.array(judgement.verdicts)
    answers, confidence = probabilities.argmax(1), probabilities.max(1)
    correct, familiar = answers == truth, verdicts != Verdict.UNFAMILIAR
    covered, sizes = judgement.in_set.numpy()[np.arange(len(truth)), truth], judgement.in_set.sum(1).numpy()
    per_image = {
        "top1": correct,
        "top1_single_view": single_view.logits.argmax(1).numpy() == truth,
        "top5": (scores.logits.topk(min(TOP, count)).indices == labels[:, None]).any(1).numpy(),
        "coverage": covered,
        "mean_set_size": sizes,
    }

    def figures(rows: Integers) -> dict[str, float]:
        counts = metrics.confusion_counts(truth[rows], answers[rows], count)
        means = {name: float(values[rows].mean()) for name, values in per_image.items()}
        return means | {"macro_f1": metrics.macro_f1(counts), "mcc": metrics.matthews(counts)}

    confusion = metrics.confusion_counts(truth, answers, count)
    return Summary.model_validate(
        metrics.bootstrap(figures, len(truth))
        | {
            "scored": scored,
            "images": len(truth),
            "views": metadata.preprocessing.views,
            "temperature": metadata.calibration.temperature,
            "calibrated": _calibration(probabilities, truth),
            "raw": _calibration(calibrated(scores.logits, 1).numpy(), truth),
            "ece_unless_unfamiliar": (
                metrics.calibration_error(confidence[familiar], correct[familiar]) if familiar.any() else None
            ),
            "promised_coverage": metadata.calibration.coverage,
            "verdicts": {verdict: _verdict(verdicts == verdict, correct) for verdict in Verdict},
            "unrelated": _unrelated(scores, unrelated, metadata) if unrelated else None,
            "classes": metadata.classes,
            "per_class": _per_class(metadata.classes, confusion, truth, covered, sizes),
            "confusion": confusion.tolist(),
            "risk_coverage": _risk_coverage(confidence, correct),
            "parameters": metadata.origin.parameters,
            "training_seconds": round(sum(epoch.seconds for epoch in metadata.origin.curve), 1),
            "timing": timing,
        }
    )


def _calibration(probabilities: Floats, truth: Integers) -> Calibrated:
    of_truth = probabilities[np.arange(len(truth)), truth]
    nll, brier = -np.log(of_truth.clip(1e-300)), (probabilities**2).sum(1) - 2 * of_truth + 1
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == truth

    def figures(rows: Integers) -> dict[str, float]:
        ece = metrics.calibration_error(confidence[rows], correct[rows])
        return {"nll": nll[rows].mean(), "brier": brier[rows].mean(), "ece": ece}

    return Calibrated(**metrics.bootstrap(figures, len(truth)), bins=metrics.reliability_bins(confidence, correct))


def _verdict(given: NDArray[np.bool_], correct: NDArray[np.bool_]) -> VerdictFigures:
    return VerdictFigures(share=given.mean(), top1=correct[given].mean() if given.any() else None)


def _unrelated(known: Scores, unrelated: Scores, metadata: Metadata) -> UnrelatedFigures:
    verdicts = judge(unrelated, metadata.calibration).verdicts
    ours, others = known.familiarity.numpy(), unrelated.familiarity.numpy()

    def figures(rows: Integers, other_rows: Integers) -> dict[str, float]:
        wins = mannwhitneyu(ours[rows], others[other_rows], method="asymptotic").statistic
        return {"auroc": wins / (len(ours) * len(others))}

    return UnrelatedFigures(
        images=len(verdicts),
        auroc=metrics.bootstrap(figures, len(ours), len(others))["auroc"],
        verdicts={verdict: verdicts.count(verdict) / len(verdicts) for verdict in Verdict},
    )


def _per_class(
    classes: Sequence[str], confusion: Integers, truth: Integers, covered: NDArray[np.bool_], sizes: Integers
) -> list[ClassFigures]:
    right, images, said, f1 = confusion.diagonal(), confusion.sum(1), confusion.sum(0), metrics.class_f1(confusion)
    return [
        ClassFigures(
            name=name,
            images=images[k],
            precision=right[k] / said[k] if said[k] else None,
            recall=right[k] / images[k],
            f1=f1[k],
            coverage=covered[truth == k].mean(),
            mean_set_size=sizes[truth == k].mean(),
        )
        for k, name in enumerate(classes)
        if images[k]
    ]


def _risk_coverage(confidence: Floats, correct: NDArray[np.bool_]) -> list[RiskPoint]:
    errors = np.cumsum(~correct[np.argsort(-confidence)])
    counts = np.unique(np.ceil(np.arange(1, 51) * len(errors) / 50).astype(int))
    return [RiskPoint(answered=count / len(errors), risk=errors[count - 1] / count) for count in counts]
