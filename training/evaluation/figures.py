"""From scores and labels to the figures of a summary."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn
from sklearn.metrics import f1_score, matthews_corrcoef, precision_recall_fscore_support, roc_auc_score
from torch import Tensor

from model.bundle.schema import Metadata
from model.prediction import SURE, TOP, Verdict, calibrated, judge
from model.scorer import Scores
from model.uncertainty import Estimate, noise_floor, wilson
from training.evaluation import summary
from training.evaluation.metrics import (
    Flags,
    Floats,
    Integers,
    bootstrap,
    calibration_error,
    confusion_counts,
    reliability_bins,
)

UNRELATED_SHARE = 0.2


def figures_of(metadata: Metadata, labels: Tensor, by_view: Scores, unrelated: Scores | None) -> dict[str, Any]:
    scores, count = by_view.averaged(), len(metadata.classes)
    judgement, truth = judge(scores, metadata.calibration), labels.numpy()
    closed, verdicts = judgement.closed.numpy(), np.array(judgement.verdicts)
    answers, confidence, shown = closed.argmax(1), closed.max(1), judgement.probabilities.numpy()
    correct, familiar = answers == truth, verdicts != Verdict.UNFAMILIAR
    covered, sizes = judgement.in_set.numpy()[np.arange(len(truth)), truth], judgement.in_set.sum(1).numpy()
    return _agreement(truth, answers) | {
        "images": len(truth),
        "views": by_view.logits.shape[1],
        "top1": _share(correct),
        "top1_single_view": _share(by_view.logits[:, 0].argmax(1).numpy() == truth),
        "top5": _share((scores.logits.topk(min(TOP, count)).indices == labels[:, None]).any(1).numpy()),
        "temperature": metadata.calibration.temperature,
        "open": _calibration(shown, truth),
        "calibrated": _calibration(closed, truth),
        "raw": _calibration(calibrated(scores.logits, 1).numpy(), truth),
        "ece_unless_unfamiliar": calibration_error(confidence[familiar], correct[familiar]) if familiar.any() else None,
        "promised_coverage": metadata.calibration.coverage,
        "coverage": _share(covered),
        "mean_set_size": bootstrap(lambda rows: {"size": sizes[rows].mean()}, len(truth))["size"],
        "verdicts": {verdict: _verdict(verdicts == verdict, correct) for verdict in Verdict},
        "unrelated": _unrelated(scores, shown.max(1), correct, unrelated, metadata) if unrelated else None,
        "classes": metadata.classes,
        "per_class": _per_class(metadata.classes, truth, answers, covered, sizes),
        "confusion": confusion_counts(truth, answers, count).tolist(),
        "risk_coverage": _risk_coverage(shown.max(1), correct),
        "parameters": metadata.origin.parameters,
        "training_seconds": metadata.origin.seconds,
    }


def whole_split_figures(scores: Scores, labels: Tensor, metadata: Metadata) -> summary.WholeSplit:
    confidence, answers = calibrated(scores.logits, metadata.calibration.temperature).max(1)
    correct = (answers == labels).numpy()
    ece = calibration_error(confidence.numpy(), correct)
    return summary.WholeSplit(images=len(labels), top1=_share(correct), ece=ece)


def _share(hits: Flags) -> Estimate:
    return wilson(int(hits.sum()), len(hits))


def _agreement(truth: Integers, answers: Integers) -> dict[str, Any]:
    """Resamples are weights on the distinct pairs of truth and answer, which are far fewer than the images."""
    (true, said), cell = np.unique([truth, answers], axis=1, return_inverse=True)

    def figures(rows: Integers) -> dict[str, float]:
        weights, present = np.bincount(cell.ravel()[rows], minlength=len(true)), np.unique(truth[rows])
        return {
            "macro_f1": f1_score(true, said, labels=present, average="macro", sample_weight=weights),
            "mcc": matthews_corrcoef(true, said, sample_weight=weights),
        }

    with warnings.catch_warnings(action="ignore"), sklearn.config_context(skip_parameter_validation=True):
        return bootstrap(figures, len(truth))  # a resample may lack a class, which scikit-learn remarks on


def _calibration(probabilities: Floats, truth: Integers) -> summary.Calibrated:
    """What the probabilities lack of 1 is "none of these", and counts in the Brier score."""
    of_truth, rest = probabilities[np.arange(len(truth)), truth], 1 - probabilities.sum(1)
    nll, brier = -np.log(of_truth.clip(1e-300)), (probabilities**2).sum(1) + rest**2 - 2 * of_truth + 1
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == truth

    def figures(rows: Integers) -> dict[str, float]:
        ece = calibration_error(confidence[rows], correct[rows])
        return {"nll": nll[rows].mean(), "brier": brier[rows].mean(), "ece": ece}

    bins = reliability_bins(confidence, correct)
    return summary.Calibrated(**bootstrap(figures, len(truth)), ece_noise_floor=noise_floor(bins), bins=bins)


def _verdict(given: Flags, correct: Flags) -> summary.VerdictFigures:
    top1 = correct[given].mean() if given.any() else None
    return summary.VerdictFigures(images=int(given.sum()), share=given.mean(), top1=top1)


def _unrelated(
    known: Scores, shown: Floats, correct: Flags, unrelated: Scores, metadata: Metadata
) -> summary.UnrelatedFigures:
    judgement, sizes = judge(unrelated, metadata.calibration), [len(shown), len(unrelated.logits)]
    confidence = np.concatenate([shown, judgement.probabilities.amax(1).numpy()])
    familiarity = np.concatenate([known.familiarity.numpy(), unrelated.familiarity.numpy()])
    is_known, right = np.repeat([True, False], sizes), np.concatenate([correct, np.zeros(sizes[1], bool)])
    weights = np.repeat(np.array([1 - UNRELATED_SHARE, UNRELATED_SHARE]) / sizes, sizes)

    def figures(ours: Integers, others: Integers) -> dict[str, float]:
        rows = np.concatenate([ours, others + sizes[0]])
        ece = calibration_error(confidence[rows], right[rows], weights[rows])
        return {"auroc": roc_auc_score(is_known[rows], familiarity[rows]), "ece": ece}

    found, sure = bootstrap(figures, *sizes), confidence >= SURE
    return summary.UnrelatedFigures(
        images=sizes[1],
        auroc=found["auroc"],
        verdicts={verdict: judgement.verdicts.count(verdict) / sizes[1] for verdict in Verdict},
        sure=_share(sure[~is_known]),
        mixed=summary.MixedFigures(
            unrelated_share=UNRELATED_SHARE,
            ece=found["ece"],
            ece_noise_floor=noise_floor(reliability_bins(confidence, right)),
            sure_images=int(sure.sum()),
            sure_top1=float(np.average(right[sure], weights=weights[sure])) if sure.any() else None,
        ),
    )


def _per_class(
    classes: Sequence[str], truth: Integers, answers: Integers, covered: Flags, sizes: Integers
) -> list[summary.ClassFigures]:
    present = np.unique(truth)
    with warnings.catch_warnings(action="ignore"):
        rows = zip(present, *precision_recall_fscore_support(truth, answers, labels=present), strict=True)
    return [
        summary.ClassFigures(
            name=classes[k],
            images=int(images),
            precision=precision if k in answers else None,
            recall=recall,
            f1=f1,
            coverage=covered[truth == k].mean(),
            mean_set_size=sizes[truth == k].mean(),
        )
        for k, precision, recall, f1, images in rows
    ]


def _risk_coverage(confidence: Floats, correct: Flags) -> list[summary.RiskPoint]:
    errors = np.cumsum(~correct[np.argsort(-confidence)])
    counts = np.unique(np.ceil(np.arange(1, 51) * len(errors) / 50).astype(int))
    return [summary.RiskPoint(answered=count / len(errors), risk=errors[count - 1] / count) for count in counts]
