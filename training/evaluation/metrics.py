"""From scores and labels to the metrics of a summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from model.bundle.schema import Metadata
from model.prediction import SURE, TOP, Verdict, calibrated, judge
from model.scorer import Scores
from model.uncertainty import Estimate, noise_floor
from training.calibration.accuracy import accuracy_of, correct_answers, recalls_of
from training.calibration.held_out import Flags, Floats, Integers, confusion_counts, reliability_bins
from training.calibration.out_of_sample import OutOfSample, auroc_of, effective_count, share_of
from training.evaluation import summary
from training.evaluation.intervals import (
    ENOUGH,
    Metric,
    bootstrap,
    calibration_error,
    can_resample,
    weighted_noise_floor,
)

UNRELATED_SHARE = 0.2
RISK_POINTS = 50


def answer_metrics(metadata: Metadata, scores: Scores, correct: Flags | None = None) -> dict[str, Any]:
    """Count the verdicts and the answers, as fields of a summary. `correct` says which are right, if that is known."""
    judgement = judge(scores, metadata.calibration)
    verdicts = {}
    for verdict in Verdict:
        given = np.array(judgement.verdicts) == verdict
        top1 = correct[given].mean() if correct is not None and given.any() else None
        verdicts[verdict] = summary.VerdictMetrics(images=int(given.sum()), share=given.mean(), top1=top1)

    def mix(counts: Sequence[int]) -> dict[str, float]:
        return dict(zip(metadata.classes, np.divide(counts, max(1, sum(counts))).tolist(), strict=True))

    return {
        "images": len(scores.logits),
        "classes": metadata.classes,
        "verdicts": verdicts,
        "answer_mix": mix(judgement.closed.argmax(1).bincount(minlength=len(metadata.classes)).tolist()),
        "training_mix": mix(metadata.class_images),
    }


def labelled_metrics(
    metadata: Metadata, sample: OutOfSample, first_view: Tensor, unrelated: Scores | None
) -> dict[str, Any]:
    """Measure accuracy, calibration and the prediction sets, as fields of a summary.

    `first_view` has the logits of the images as they are, without test-time augmentation.
    """
    truth = sample.labels.numpy()
    subjects = sample.subjects.numpy()
    correct = correct_answers(sample, metadata.calibration).numpy()
    accuracy = accuracy_of(sample, metadata.calibration)
    judgement = judge(sample.scores, metadata.calibration)
    closed = judgement.closed.numpy()
    shown = judgement.probabilities.numpy()
    confident = judgement.is_confident.numpy()
    familiar = np.array(judgement.verdicts) != Verdict.UNFAMILIAR
    covered = judgement.in_set.numpy()[np.arange(len(truth)), truth]
    sizes = judgement.in_set.sum(1).numpy()
    top_classes = sample.scores.logits.topk(min(TOP, len(metadata.classes))).indices.numpy()
    confusion = confusion_counts(truth, closed.argmax(1), len(metadata.classes))
    known = closed.max(1)[familiar], correct[familiar], subjects[familiar]
    return {
        **answer_metrics(metadata, sample.scores, correct),
        **f1_and_mcc(truth, closed.argmax(1), subjects),
        **bootstrap(lambda w: {"mean_set_size": w @ sizes / w.sum()}, subjects, can_resample(sizes > 1, subjects)),
        "subjects": accuracy.subjects,
        "top1": accuracy.top1,
        "balanced": accuracy.balanced,
        "top1_single_view": share_of(first_view.argmax(1).numpy() == truth, subjects),
        "top5": share_of((top_classes == truth[:, None]).any(1), subjects),
        "confident_wrong": share_of(~correct[confident], subjects[confident]) if confident.any() else None,
        "temperature": metadata.calibration.temperature,
        "open": calibration_metrics(shown, truth, subjects),
        "calibrated": calibration_metrics(closed, truth, subjects),
        "raw": calibration_metrics(calibrated(sample.scores.logits, 1).numpy(), truth, subjects),
        "ece_unless_unfamiliar": calibration_error(*known).value if familiar.any() else None,
        "promised_coverage": metadata.calibration.coverage,
        "coverage": share_of(covered, subjects),
        "unrelated": _unrelated_metrics(sample, shown.max(1), unrelated, metadata) if unrelated else None,
        "per_class": _per_class(metadata.classes, truth, accuracy.recalls, confusion, covered, sizes),
        "confusion": confusion.tolist(),
        "risk_coverage": _risk_coverage(shown.max(1), correct),
        "parameters": metadata.origin.parameters,
        "training_seconds": metadata.origin.seconds,
    }


def whole_split_metrics(sample: OutOfSample, metadata: Metadata) -> summary.WholeSplit:
    """Measure the accuracy and the closed-set ECE of a test split from which nothing was left out."""
    confidence = calibrated(sample.scores.logits, metadata.calibration.temperature).amax(1)
    correct = correct_answers(sample, metadata.calibration)
    ece = calibration_error(confidence.numpy(), correct.numpy(), sample.subjects.numpy())
    return summary.WholeSplit(images=len(correct), top1=share_of(correct, sample.subjects), ece=ece.value)


def inspection_metrics(metadata: Metadata, sample: OutOfSample, labels: Sequence[str]) -> dict[str, Any]:
    """Measure an inspection model, as fields of a summary. `labels` names the classes and the untaught faults."""
    assert metadata.calibration.inspection
    accuracy = accuracy_of(sample, metadata.calibration)
    passes = judge(sample.scores, metadata.calibration).passes(metadata.calibration.inspection.normal)
    by_label = zip(
        labels, sample.labels.bincount(minlength=len(labels)).tolist(), recalls_of(sample, passes), strict=True
    )
    return {
        **answer_metrics(metadata, sample.scores, correct_answers(sample, metadata.calibration).numpy()),
        "subjects": accuracy.subjects,
        "top1": accuracy.top1,
        "balanced": accuracy.balanced,
        "inspection": accuracy.inspection,
        "per_class": [summary.PassRate(name=name, images=count, passed=rate) for name, count, rate in by_label if rate],
    }


def f1_and_mcc(truth: Integers, answers: Integers, subjects: Integers) -> dict[str, Metric | None]:
    """Measure macro F1 over the classes that are there, and Matthews' correlation if there are two or more."""
    count = max(truth.max(), answers.max()) + 1
    correct = truth == answers

    def metrics(weights: Floats) -> dict[str, float]:
        true = np.bincount(truth, weights, count)
        answered = np.bincount(answers, weights, count)
        both = np.bincount(truth, weights * correct, count)
        total = weights.sum()
        spread = np.sqrt((total**2 - true @ true) * (total**2 - answered @ answered))
        mcc = (both.sum() * total - true @ answered) / spread if spread else 0
        return {"macro_f1": (2 * both[true > 0] / (true + answered)[true > 0]).mean(), "mcc": mcc}

    found = bootstrap(metrics, subjects, can_resample(correct, subjects))
    sizes = np.unique(truth, return_counts=True)[1]
    if sizes.min() * effective_count(subjects) / len(truth) < ENOUGH:  # resamples are biased for a small class
        found["macro_f1"] = Metric(value=found["macro_f1"].value)
    return {"macro_f1": found["macro_f1"], "mcc": found["mcc"] if len(sizes) > 1 else None}


def calibration_metrics(probabilities: Floats, truth: Integers, subjects: Integers) -> summary.CalibrationMetrics:
    """Measure NLL, the Brier score and ECE. What the probabilities lack of 1 counts as "none of these"."""
    of_label = probabilities[np.arange(len(truth)), truth]
    nll = -np.log(of_label.clip(1e-300))
    brier = (probabilities**2).sum(1) + (1 - probabilities.sum(1)) ** 2 - 2 * of_label + 1
    confidence = probabilities.max(1)
    correct = probabilities.argmax(1) == truth
    means = bootstrap(
        lambda w: {"nll": w @ nll / w.sum(), "brier": w @ brier / w.sum()}, subjects, can_resample(correct, subjects)
    )
    bins = reliability_bins(confidence, correct, subjects)
    ece = calibration_error(confidence, correct, subjects)
    return summary.CalibrationMetrics(**means, ece=ece, ece_noise_floor=noise_floor(bins), bins=bins)


def _unrelated_metrics(
    known: OutOfSample, known_confidence: Floats, unrelated: Scores, metadata: Metadata
) -> summary.UnrelatedMetrics:
    """Measure how the model treats unrelated images, alone and mixed with the known ones."""
    judgement = judge(unrelated, metadata.calibration)
    count = len(unrelated.logits)
    sizes = [len(known.labels), count]
    is_known = np.repeat([True, False], sizes)
    confidence = np.concatenate([known_confidence, judgement.probabilities.amax(1).numpy()])
    sure = confidence >= SURE
    right = np.concatenate([correct_answers(known, metadata.calibration).numpy(), np.zeros(count, bool)])
    subjects = np.concatenate([known.subjects.numpy(), int(known.subjects.max()) + 1 + np.arange(count)])
    weights = np.repeat(np.array([1 - UNRELATED_SHARE, UNRELATED_SHARE]) / sizes, sizes)
    return summary.UnrelatedMetrics(
        images=count,
        auroc=auroc_of(is_known, Scores.joined([known.scores, unrelated]).familiarity.numpy(), subjects),
        verdicts={verdict: judgement.verdicts.count(verdict) / count for verdict in Verdict},
        sure=share_of(sure[~is_known], subjects[~is_known]),
        mixed=summary.MixedMetrics(
            unrelated_share=UNRELATED_SHARE,
            ece=calibration_error(confidence, right, subjects, weights),
            ece_noise_floor=weighted_noise_floor(confidence, subjects, weights),
            sure_images=int(sure.sum()),
            sure_top1=float(np.average(right[sure], weights=weights[sure])) if sure.any() else None,
        ),
    )


def _per_class(
    classes: Sequence[str],
    truth: Integers,
    recalls: Sequence[Estimate | None],
    confusion: Integers,
    covered: Flags,
    sizes: Integers,
) -> list[summary.ClassMetrics]:
    """Measure each class that has images. `covered` and `sizes` describe each image's prediction set."""
    true = confusion.sum(1)
    answered = confusion.sum(0)
    both = confusion.diagonal()
    covered_counts = np.bincount(truth, covered)
    size_sums = np.bincount(truth, sizes)
    return [
        summary.ClassMetrics(
            name=classes[k],
            images=int(true[k]),
            precision=both[k] / answered[k] if answered[k] else None,
            recall=recall.value,
            recall_interval=(recall.low, recall.high),
            f1=2 * both[k] / (true[k] + answered[k]),
            coverage=covered_counts[k] / true[k],
            mean_set_size=size_sums[k] / true[k],
        )
        for k, recall in enumerate(recalls)
        if recall
    ]


def _risk_coverage(confidence: Floats, correct: Flags) -> list[summary.RiskPoint]:
    """Trace the error rate as more and more of the images are answered, surest first."""
    errors = np.cumsum(~correct[np.argsort(-confidence)])
    counts = np.unique(np.ceil(np.arange(1, RISK_POINTS + 1) * len(errors) / RISK_POINTS).astype(int))
    return [summary.RiskPoint(answered=count / len(errors), risk=errors[count - 1] / count) for count in counts]
