"""What is wrong in a folder, from the manifest and from scores that no model saw the images for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from model.prediction import SURE, Judgement
from model.text import percent
from training.data.manifest import Manifest, Reason, Row, best_copy, by
from training.data.sources import File

MAX_OWN_PROBABILITY = 0.1  # a label under this is doubted, if another class has most of the rest
Kind = Literal["label", "outlier", "copy", "unreadable", "unlabelled", "mask"]
KINDS: dict[Reason, Kind] = {Reason.UNREADABLE: "unreadable", Reason.UNLABELLED: "unlabelled", Reason.MASK: "mask"}


class Finding(NamedTuple):
    kind: Kind
    file: File
    detail: str
    label: str = ""
    other: File | None = None  # what it is a copy or a mask of
    fits: str = ""  # the class that a doubted label's image looks like


class Subject(NamedTuple):
    """Several images of one class that were taken to show one thing."""

    label: str
    files: list[File]


@dataclass(frozen=True)
class Audit:
    images: int
    scored: int  # those whose labels could be checked
    findings: list[Finding]  # worst first
    sizes: list[int]  # the images that each class offered for learning
    subject_count: int  # among those
    subjects: list[Subject]  # the largest first


def audit(manifest: Manifest, rows: Sequence[Row], judgement: Judgement, offered: Sequence[Row]) -> Audit:
    """`judgement` is of `rows`, and exact copies of those share their findings. `offered` rows have their subjects."""
    classes = manifest.classes
    labelled, number = manifest.readable("train", "val", "test"), {name: index for index, name in enumerate(classes)}
    place = {row.digest: index for index, row in enumerate(rows)}
    scored = [(row, place[row.digest]) for row in labelled if row.digest in place and row.label in number]
    chances, answers = (part.tolist() for part in judgement.closed.max(1))
    closed, none = judgement.closed.numpy(), judgement.none_of_these.tolist()
    labels, outliers = [], []
    for row, index in scored:
        own = float(closed[index, number[row.label]])
        if none[index] > SURE:
            detail = f"like none of the classes ({percent(none[index])})"
            outliers.append((-none[index], Finding("outlier", row.file, detail, row.label)))
        elif own < MAX_OWN_PROBABILITY and chances[index] > 0.5:
            fits = classes[answers[index]]
            detail = f"looks like {fits} ({percent(chances[index])}), not {row.label}"
            labels.append((own, Finding("label", row.file, detail, row.label, fits=fits)))
    ranked = [finding for found in (labels, outliers) for _, finding in sorted(found, key=lambda pair: pair[0])]
    unused = [Finding(KINDS[x.reason], x.file, x.detail, "", x.other) for x in manifest.left_out if x.reason in KINDS]
    subjects = sorted(by(offered, lambda row: (row.label, row.subject)).values(), key=len, reverse=True)
    sizes = Counter(row.label for row in offered)
    return Audit(
        images=len(labelled) + sum(finding.kind != "unlabelled" for finding in unused),
        scored=len(scored),
        findings=[*ranked, *unused, *_copies(labelled)],
        sizes=[sizes[name] for name in classes],
        subject_count=len({row.subject for row in offered}),
        subjects=[Subject(found[0].label, [row.file for row in found]) for found in subjects if len(found) > 1],
    )


def _copies(rows: Sequence[Row]) -> Iterator[Finding]:
    """Those under another label come first, then those in another split."""
    pairs = []
    for copies in by(rows, lambda row: row.copy).values():
        kept = best_copy(copies)
        pairs += [(row, kept) for row in copies if row.number != kept.number]
    for row, kept in sorted(pairs, key=lambda pair: (pair[0].label == pair[1].label, pair[0].split == pair[1].split)):
        what = "the same image as" if row.digest == kept.digest else "a near-copy of"
        clash = f", which is labelled {kept.label}" * (row.label != kept.label)
        yield Finding("copy", row.file, f"{what} {kept.file.name}{clash}", row.label, kept.file)
