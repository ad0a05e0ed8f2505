"""What a model's record says, and what would help it most, in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np

from model.bundle.schema import HeldOut, Metadata, SplitFigure
from model.networks.test_time_augmentation import VIEW_NAMES
from model.text import counted, printable, share
from model.uncertainty import wilson
from training.calibration.out_of_sample import MIN_SUBJECTS
from training.data.audit import Audit

TRUSTED_SUBJECTS = 10  # in a class
LISTED = 20


def training_summary(metadata: Metadata, audit: Audit | None = None) -> list[str]:
    """The user's own test figure comes first. `audit` is of the run that made the model."""
    found = [f"{counted(sum(audit.sizes), 'photo')} of {counted(audit.subject_count, 'subject')}."] if audit else []
    lines = [*_split_figures(metadata), " ".join([*found, *_figures(metadata)]), *_promises(metadata)]
    return [printable(line) for line in [*lines, *([next_step(metadata, audit)] if audit else [])]]


def is_guessing(held_out: HeldOut) -> bool:
    """Whether the interval of the classes' mean recall reaches down to chance."""
    confusion, subjects = np.array(held_out.confusion), np.array(held_out.subjects)
    if not (scored := confusion.any(1)).any():
        return False
    sizes = confusion.sum(1)[scored]
    count = scored.sum() ** 2 / (1 / np.minimum(subjects[scored], sizes)).sum()
    return bool(wilson((confusion.diagonal()[scored] / sizes).mean() * count, count).low <= 1 / scored.sum())


def _split_figures(metadata: Metadata) -> Iterator[str]:
    def said(name: str, found: SplitFigure) -> str:
        of = f" of {counted(found.subjects, 'subject')}" * (found.subjects < found.images)
        return f"Your {name} split: top-1 {found.top1.as_share()} on {counted(found.images, 'image')}{of}."

    test, told = metadata.test, metadata.held_out.top1
    if test:
        yield said("test", test)
    if test and told and test.top1.value < told.low:
        yield (
            f"That falls short of the {metadata.held_out.kind} figure below, so the test photos differ from the "
            "others. The probabilities will hold for such photos only after `howsure calibrate` on more like them."
        )
    if test and told and test.top1.low > told.high:
        yield "That is well over the figure below. If the test photos show subjects that trained, believe the lower."
    if metadata.val:
        yield said("validation", metadata.val)


def _figures(metadata: Metadata) -> Iterator[str]:
    held_out, views = metadata.held_out, VIEW_NAMES[metadata.preprocessing.views]
    new, same = held_out.top1, held_out.same_subjects
    if new:
        but = _listed([name for name, row in zip(metadata.classes, held_out.confusion, strict=True) if not any(row)])
        yield f"New subjects: top-1 {new.as_share()} on {held_out.count:,} {held_out.kind} images with {views}."
        yield from [f"Not measured, and left out of that: {but}."] * bool(but)
        yield from ["As far as these photos show, that is no better than guessing."] * is_guessing(held_out)
    else:
        yield f"New subjects: not measured, as that takes {MIN_SUBJECTS} subjects a class."
        yield from ["No answer will be confident."] * (metadata.unmeasured == metadata.classes)
    if same and (not new or abs(same.value - new.value) >= 0.01):
        yield f"More photos of the same subjects, as a fixed camera takes: {same.as_share()}."


def _promises(metadata: Metadata) -> Iterator[str]:
    calibration = metadata.calibration
    if calibration.coverage:
        yield f"Temperature {calibration.temperature:.3f}, sets with {share(calibration.coverage)} coverage."
    for number, promise in calibration.catch.items():
        wanted, promised, cost = promise.wanted, promise.promised, promise.cost
        kept = f"the set holds it for {share(promised)} of its images"
        if promised < wanted - 1e-9:
            needed = round(wanted / (1 - wanted))
            kept = f"the sets aim at {share(wanted)}, but with fewer than {needed} subjects of it to calibrate on, "
            kept += f"only {share(promised)} can be promised"
        yield f"{metadata.classes[number]}: {kept}. That leaves {share(cost)} more of all answers to a person."


def next_step(metadata: Metadata, audit: Audit) -> str:
    """What would help most."""
    classes, held_out = metadata.classes, metadata.held_out
    sizes = sorted(zip(held_out.subjects, audit.sizes, classes, strict=True))
    few = [(subjects, photos, name) for subjects, photos, name in sizes if subjects < TRUSTED_SUBJECTS]
    alike = [f"{name} ({photos} photos of {counted(n, 'subject')})" for n, photos, name in few if photos >= 2 * n]
    doubted = sum(finding.kind == "label" for finding in audit.findings)
    mistakes = np.triu(np.array(held_out.confusion) + np.array(held_out.confusion).T, 1)
    if scenes := [(name, photos) for subjects, photos, name in few if subjects == 1 < photos]:
        (name, photos), others = scenes[0], _listed([name for name, _ in scenes[1:]])
        also = f" The same goes for {others}." * bool(others)
        return f"{name}: all {photos:,} photos are of one scene. Show it somewhere else.{also}"
    if alike:
        return f"More variety would help most: {_listed(alike)}. Show other ones, or the same somewhere else."
    if few:
        small = _listed([f"{name} ({photos})" for _, photos, name in few])
        return f"Too small to trust: {small}. More photos of these would help most."
    if doubted and doubted >= mistakes.sum() / 2:
        return f"Checking the labels that the audit doubts ({doubted}) would help most."
    if mistakes.any():
        first, second = divmod(int(mistakes.argmax()), len(classes))
        return f"More photos of {classes[first]} and {classes[second]} would help most: it mixes those up most often."
    return "It made no mistake here. Evaluating it on photos from another day or camera would tell you most."


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:LISTED]) + f" and {len(items) - LISTED} more" * (len(items) > LISTED)
