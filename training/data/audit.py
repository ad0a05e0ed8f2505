"""Finding what is wrong in a folder, from its manifest and its images' out-of-sample scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from model.bundle.schema import MIN_SUBJECTS
from model.prediction import SURE, Judgement
from model.text import percent, quoted
from training.data.manifest import Manifest, Reason, Row, best_copy, by
from training.data.sources import File

MAX_LABEL_PROBABILITY = 0.1  # a label under this is doubted, if another class has most of the rest
Kind = Literal["label", "outlier", "copy", "unreadable", "unlabelled", "mask"]
KINDS: dict[Reason, Kind] = {Reason.UNREADABLE: "unreadable", Reason.UNLABELLED: "unlabelled", Reason.MASK: "mask"}


class Finding(NamedTuple):
    """One thing to look at in one file."""

    kind: Kind
    file: File
    detail: str
    label: str = ""
    other: File | None = None  # what it is a copy or a mask of
    fits: str = ""  # the class that a doubted label's image looks like
    other_label: str = ""


@dataclass(frozen=True)
class Audit:
    """What was found in a folder, and how much of it could be checked."""

    images: int
    scored: int  # those whose labels could be checked
    findings: list[Finding]  # worst first
    sizes: list[int]  # the images that each class offered for learning
    subject_count: int  # among those
    subjects: list[list[Row]]  # every labelled image by its subject, the largest first
    unchecked: list[str]  # the classes with too few subjects for their labels to be checked


def audit(manifest: Manifest, rows: Sequence[Row], judgement: Judgement, offered: Sequence[Row]) -> Audit:
    """Audit a manifest. `judgement` is of `rows`, and `offered` are the rows that were divided to get it."""
    classes = manifest.classes
    labelled = manifest.readable("train", "val", "test")
    index_of = {row.digest: index for index, row in enumerate(rows)}
    scored = [(row, index_of[row.digest]) for row in labelled if row.digest in index_of and row.label in classes]
    unused = [Finding(KINDS[x.reason], x.file, x.detail, "", x.other) for x in manifest.left_out if x.reason in KINDS]
    sizes = Counter(row.label for row in offered)
    subject_counts = Counter(label for label, _ in {(row.label, row.subject) for row in offered})
    unchecked = [name for name in classes if subject_counts[name] < MIN_SUBJECTS]
    # An image that was left out has not been through the search for look-alikes, but others of its group may have.
    subject_of = {row.group: row.subject for row in manifest.rows}
    subjects = by(labelled, lambda row: subject_of.get(row.group, row.subject)).values()
    return Audit(
        images=len(labelled) + sum(finding.kind != "unlabelled" for finding in unused),
        scored=sum(row.label not in unchecked for row, _ in scored),
        findings=[*_doubts(scored, judgement, classes), *unused, *_copies(labelled)],
        sizes=[sizes[name] for name in classes],
        subject_count=len({row.subject for row in offered}),
        subjects=sorted(subjects, key=len, reverse=True),
        unchecked=unchecked,
    )


def _doubts(scored: Sequence[tuple[Row, int]], judgement: Judgement, classes: Sequence[str]) -> list[Finding]:
    """Find the likely wrong labels and then the outliers, each worst first. A row comes with its judgement's index."""
    number = {name: index for index, name in enumerate(classes)}
    highest, answers = (values.tolist() for values in judgement.closed.max(1))
    probabilities = judgement.closed.numpy()
    none_of_these = judgement.none_of_these.tolist()
    labels = []
    outliers = []
    for row, index in scored:
        of_label = float(probabilities[index, number[row.label]])
        if none_of_these[index] > SURE:
            detail = f"like none of the classes ({percent(none_of_these[index])})"
            outliers.append((-none_of_these[index], Finding("outlier", row.file, detail, row.label)))
        elif of_label < MAX_LABEL_PROBABILITY and highest[index] > 0.5:
            fits = classes[answers[index]]
            detail = f"looks like {quoted(fits)} ({percent(highest[index])}), not {quoted(row.label)}"
            labels.append((of_label, Finding("label", row.file, detail, row.label, fits=fits)))
    return [finding for ranked in (labels, outliers) for _, finding in sorted(ranked, key=lambda pair: pair[0])]


def _copies(rows: Sequence[Row]) -> Iterator[Finding]:
    """Report each copy of a picture but the best. Those under another label come first, then those in another split."""
    pairs = []
    for copies in by(rows, lambda row: row.copy).values():
        best = best_copy(copies)
        pairs += [(row, best) for row in copies if row.number != best.number]
    for row, best in sorted(pairs, key=lambda pair: (pair[0].label == pair[1].label, pair[0].split == pair[1].split)):
        what = "the same image as" if row.digest == best.digest else "a near-copy of"
        detail = f"{what} {best.file.name}"
        if row.label != best.label:
            detail += f", which is labelled {quoted(best.label)}"
        yield Finding("copy", row.file, detail, row.label, best.file, other_label=best.label)
