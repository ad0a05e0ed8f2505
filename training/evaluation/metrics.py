"""From scores and labels to the figures of a summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from torch import Tensor

from model.bundle.schema import Metadata
from model.prediction import SURE, TOP, Verdict, calibrated, judge
from model.scorer import Scores
from model.uncertainty import noise_floor, wilson
from training.calibration.held_out import Flags, Floats, Integers, confusion_counts, reliability_bins
from training.calibration.out_of_sample import OutOfSample, effective_count, share_of
from training.evaluation import summary
from training.evaluation.intervals import ENOUGH, Figure, bootstrap, calibration_error, can_resample

UNRELATED_SHARE = 0.2


def metrics_of(
    metadata: Metadata, out_of_sample: OutOfSample, first_view: Tensor, unrelated: Scores | None
) -> dict[str, Any]:
    """`first_view` has the logits of the images as they are, with no other view."""
    scores, count, truth, subjects = (
        out_of_sample.scores,
        len(metadata.classes),
        out_of_sample.labels.numpy(),
        out_of_sample.subjects.numpy(),
    )
    judgement = judge(scores, metadata.calibration)
    closed, verdicts = judgement.closed.numpy(), np.array(judgement.verdicts)
    answers, confidence, shown = closed.argmax(1), closed.max(1), judgement.probabilities.numpy()
    correct, familiar = answers == truth, verdicts != Verdict.UNFAMILIAR
    covered, sizes = judgement.in_set.numpy()[np.arange(len(truth)), truth], judgement.in_set.sum(1).numpy()
    in_top, confusion = scores.logits.topk(min(TOP, count)).indices.numpy(), confusion_counts(truth, answers, count)
    set_size = bootstrap(lambda w: {"mean_set_size": w @ sizes / w.sum()}, subjects, can_resample(sizes > 1, subjects))
    known = (x[familiar] for x in (confidence, correct, subjects))
    return (
        agreement(truth, answers, subjects)
        | set_size
        | {
            "images": len(truth),
            "subjects": len(np.unique(subjects)),
            "top1": share_of(correct, subjects),
            "top1_single_view": share_of(first_view.argmax(1).numpy() == truth, subjects),
            "top5": share_of((in_top == truth[:, None]).any(1), subjects),
            "temperature": metadata.calibration.temperature,
            "open": how_calibrated(shown, truth, subjects),
            "calibrated": how_calibrated(closed, truth, subjects),
            "raw": how_calibrated(calibrated(scores.logits, 1).numpy(), truth, subjects),
            "ece_unless_unfamiliar": calibration_error(*known).value if familiar.any() else None,
            "promised_coverage": metadata.calibration.coverage,
            "coverage": share_of(covered, subjects),
            "verdicts": {verdict: _verdict(verdicts == verdict, correct) for verdict in Verdict},
            "unrelated": _unrelated(out_of_sample, shown.max(1), unrelated, metadata) if unrelated else None,
            "classes": metadata.classes,
            "per_class": _per_class(metadata.classes, confusion, truth, covered, sizes),
            "confusion": confusion.tolist(),
            "risk_coverage": _risk_coverage(shown.max(1), correct),
            "parameters": metadata.origin.parameters,
            "training_seconds": metadata.origin.seconds,
        }
    )


def whole_split_metrics(out_of_sample: OutOfSample, metadata: Metadata) -> summary.WholeSplit:
    confidence, answers = calibrated(out_of_sample.scores.logits, metadata.calibration.temperature).max(1)
    ece = calibration_error(
        confidence.numpy(), (answers == out_of_sample.labels).numpy(), out_of_sample.subjects.numpy()
    )
    return summary.WholeSplit(images=len(answers), top1=out_of_sample.top1(), ece=ece.value)


def agreement(truth: Integers, answers: Integers, subjects: Integers) -> dict[str, Figure | None]:
    """Macro F1 over the classes that are there, and Matthews' correlation, which takes two classes."""
    count, correct = max(truth.max(), answers.max()) + 1, truth == answers

    def figures(weights: Floats) -> dict[str, float]:
        true, said = np.bincount(truth, weights, count), np.bincount(answers, weights, count)
        both = np.bincount(truth, weights * correct, count)
        total, there = weights.sum(), true > 0
        spread = np.sqrt((total**2 - true @ true) * (total**2 - said @ said))
        mcc = (both.sum() * total - true @ said) / spread if spread else 0
        return {"macro_f1": (2 * both[there] / (true + said)[there]).mean(), "mcc": mcc}

    found, sizes = (
        bootstrap(figures, subjects, can_resample(correct, subjects)),
        np.unique(truth, return_counts=True)[1],
    )
    if sizes.min() * effective_count(subjects) / len(truth) < ENOUGH:  # resamples are biased for a small class
        found["macro_f1"] = Figure(value=found["macro_f1"].value)
    return {"macro_f1": found["macro_f1"], "mcc": found["mcc"] if len(sizes) > 1 else None}


def how_calibrated(probabilities: Floats, truth: Integers, subjects: Integers) -> summary.Calibrated:
    """What the probabilities lack of 1 is "none of these", and counts in the Brier score."""
    of_truth, rest = probabilities[np.arange(len(truth)), truth], 1 - probabilities.sum(1)
    nll, brier = -np.log(of_truth.clip(1e-300)), (probabilities**2).sum(1) + rest**2 - 2 * of_truth + 1
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == truth
    means = bootstrap(
        lambda w: {"nll": w @ nll / w.sum(), "brier": w @ brier / w.sum()}, subjects, can_resample(correct, subjects)
    )
    bins, ece = reliability_bins(confidence, correct, subjects), calibration_error(confidence, correct, subjects)
    return summary.Calibrated(**means, ece=ece, ece_noise_floor=noise_floor(bins), bins=bins)


def _verdict(given: Flags, correct: Flags) -> summary.VerdictFigures:
    top1 = correct[given].mean() if given.any() else None
    return summary.VerdictFigures(images=int(given.sum()), share=given.mean(), top1=top1)


def _unrelated(known: OutOfSample, shown: Floats, unrelated: Scores, metadata: Metadata) -> summary.UnrelatedFigures:
    judgement, sizes = judge(unrelated, metadata.calibration), [len(shown), len(unrelated.logits)]
    confidence = np.concatenate([shown, judgement.probabilities.amax(1).numpy()])
    is_known, sure = np.repeat([True, False], sizes), confidence >= SURE
    right = np.concatenate([(known.scores.logits.argmax(1) == known.labels).numpy(), np.zeros(sizes[1], bool)])
    subjects = np.concatenate([known.subjects.numpy(), int(known.subjects.max()) + 1 + np.arange(sizes[1])])
    weights = np.repeat(np.array([1 - UNRELATED_SHARE, UNRELATED_SHARE]) / sizes, sizes)
    auroc = roc_auc_score(is_known, Scores.joined([known.scores, unrelated]).familiarity.numpy())
    # AUROC varies no more than a share of as many as the smaller side has (Birnbaum and Klose, 1957).
    fewer = min(effective_count(known.subjects), sizes[1])
    return summary.UnrelatedFigures(
        images=sizes[1],
        auroc=wilson(auroc * fewer, fewer),
        verdicts={verdict: judgement.verdicts.count(verdict) / sizes[1] for verdict in Verdict},
        sure=share_of(sure[~is_known], subjects[~is_known]),
        mixed=summary.MixedFigures(
            unrelated_share=UNRELATED_SHARE,
            ece=calibration_error(confidence, right, subjects, weights),
            ece_noise_floor=noise_floor(reliability_bins(confidence, right, subjects)),
            sure_images=int(sure.sum()),
            sure_top1=float(np.average(right[sure], weights=weights[sure])) if sure.any() else None,
        ),
    )


def _per_class(
    classes: Sequence[str], confusion: Integers, truth: Integers, covered: Flags, sizes: Integers
) -> list[summary.ClassFigures]:
    true, said, both = confusion.sum(1), confusion.sum(0), confusion.diagonal()
    held, members = np.bincount(truth, covered), np.bincount(truth, sizes)
    return [
        summary.ClassFigures(
            name=classes[k],
            images=int(true[k]),
            precision=both[k] / said[k] if said[k] else None,
            recall=both[k] / true[k],
            f1=2 * both[k] / (true[k] + said[k]),
            coverage=held[k] / true[k],
            mean_set_size=members[k] / true[k],
        )
        for k in np.flatnonzero(true).tolist()
    ]


def _risk_coverage(confidence: Floats, correct: Flags) -> list[summary.RiskPoint]:
    errors = np.cumsum(~correct[np.argsort(-confidence)])
    counts = np.unique(np.ceil(np.arange(1, 51) * len(errors) / 50).astype(int))
    return [summary.RiskPoint(answered=count / len(errors), risk=errors[count - 1] / count) for count in counts]
