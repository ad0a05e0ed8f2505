"""What a model's record says, in plain words. The terminal, the page and a Space's card all show these."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from model.bundle.schema import MIN_SUBJECTS, Calibration, HeldOut, InspectionResults, Metadata, SplitAccuracy
from model.text import counted, listed, quoted, share
from model.uncertainty import Estimate, mean_of, subjects_to_promise

SUBJECT = "A subject is one thing or scene, however many photos show it."
UNUSED = "These were not used for training or tuning."
UNEVEN = 1.5  # classes are uneven where the largest has this many times the photos of the smallest
MAX_RECALLS = 8


class Measure(NamedTuple):
    name: str
    estimate: Estimate | None  # None where it was not measured
    basis: str  # the photos that it was measured on
    meaning: str = ""


def is_uneven(class_images: Sequence[int]) -> bool:
    """Say whether the classes differ so much in size that plain accuracy would flatter a model."""
    present = [count for count in class_images if count]
    return bool(present) and max(present) >= UNEVEN * min(present)


def is_guessing(held_out: HeldOut) -> bool:
    """Say whether the interval of the balanced accuracy reaches down to chance."""
    classes = sum(recall is not None for recall in held_out.recalls)
    return held_out.balanced is not None and held_out.balanced.low <= 1 / classes


def measures(metadata: Metadata) -> list[Measure]:
    """List what was measured about a model, beginning with the accuracy to believe."""
    if metadata.calibration.inspection:
        return _of_inspection(metadata)
    held_out = metadata.held_out
    basis = counted(held_out.count, f"{held_out.kind} photo")
    found = _of_split(metadata.test, "test", UNUSED, metadata.classes)
    found += held_out_accuracies(metadata)
    found += _of_split(metadata.val, "validation", "These did not train, but may have calibrated.", metadata.classes)
    same = held_out.same_subjects
    if same and (not held_out.top1 or abs(same.value - held_out.top1.value) >= 0.01):
        meaning = "Expect this only on more photos of the very things that it trained on."
        found.append(Measure("Accuracy on known subjects", same, "cross-validated photos", meaning))
    if held_out.confident:
        found.append(Measure("Answers that are confident", held_out.confident, basis, "The rest need a person."))
        if held_out.confident_wrong:
            answers = counted(round(held_out.confident.value * held_out.count), "confident answer")
            found.append(Measure("Confident answers that are wrong", held_out.confident_wrong, answers))
    return found


def inspection_measures(results: InspectionResults, kind: str, meaning: str) -> list[Measure]:
    """List an inspection's false alarms, missed faults and AUROC. `kind` says which photos those are, as in "test"."""

    def photos(count: int, which: str) -> str:
        return counted(count, " ".join(filter(None, [kind, "photo"]))) + which if count else ""

    good = photos(results.good, " of good parts")
    faulty = photos(results.faulty, " of faulty parts")
    both = photos(results.good + results.faulty, "") if results.auroc else ""
    return [
        Measure("False alarms", results.false_alarms, good, f"This is the share of good parts that fail. {meaning}"),
        Measure("Missed faults", results.missed_faults, faulty, "This is the share of faulty parts that pass."),
        Measure("AUROC", results.auroc, both, "This is how often a faulty part looks more unusual than a good one."),
    ]


def _of_inspection(metadata: Metadata) -> list[Measure]:
    """List an inspection model's measures. The user's own splits come first, and the held-out photos fill any gap."""
    held_out = metadata.held_out
    sources = [(metadata.test, "test", UNUSED), (metadata.val, "validation", UNUSED)]
    found: dict[str, Measure] = {}
    for record, kind, meaning in [*sources, (held_out, held_out.kind, "These photos also set the threshold.")]:
        for measure in inspection_measures(record.inspection, kind, meaning) if record and record.inspection else []:
            if measure.name not in found or not found[measure.name].estimate:
                found[measure.name] = measure
    if len(metadata.classes) == 1:
        return list(found.values())
    naming = _of_split(metadata.test, "test", UNUSED, metadata.classes) + held_out_accuracies(metadata)
    return [*found.values(), *naming]


def held_out_accuracies(metadata: Metadata) -> list[Measure]:
    """List the accuracies on subjects that the model did not train on, beginning with the one to believe."""
    held_out = metadata.held_out
    if not held_out.top1:
        return [Measure("Accuracy on new subjects", None, "", "There were too few subjects to measure it.")]
    basis = counted(held_out.count, f"{held_out.kind} photo")
    meaning = "Expect this on things that the model has never seen, in photos like its own."
    plain = Measure("Accuracy on new subjects", held_out.top1, basis, meaning)
    return _with_balanced(plain, held_out, [sum(row) for row in held_out.confusion], metadata.classes)


def _of_split(split: SplitAccuracy | None, name: str, meaning: str, classes: list[str]) -> list[Measure]:
    """List the accuracies on a split that the user set apart."""
    if not split:
        return []
    basis = counted(split.images, "photo")
    if split.subjects < split.images:
        basis += f" of {counted(split.subjects, 'subject')}"
    plain = Measure(f"Accuracy on the {name} photos", split.top1, basis, meaning)
    return _with_balanced(plain, split, split.class_images, classes)


def _with_balanced(
    plain: Measure, record: HeldOut | SplitAccuracy, sizes: list[int], classes: list[str]
) -> list[Measure]:
    """List the plain accuracy. If classes are uneven, balanced accuracy and the lowest recalls come before it."""
    if not record.balanced or not is_uneven(sizes):
        return [plain]
    meaning = f"{plain.meaning} Every class counts equally, however few photos it has."
    balanced = Measure(f"Balanced {plain.name[0].lower()}{plain.name[1:]}", record.balanced, plain.basis, meaning)
    rows = [(recall, name, size) for recall, name, size in zip(record.recalls, classes, sizes, strict=True) if recall]
    recalls = [
        Measure(f"  Recall of {quoted(name)}", recall, counted(size, "photo"))
        for recall, name, size in sorted(rows, key=lambda row: row[0].value)[:MAX_RECALLS]
    ]
    always_largest = f"Always answering the largest class would score {share(max(sizes) / sum(sizes))}."
    return [balanced, *recalls, plain._replace(meaning=always_largest)]


def cautions(metadata: Metadata) -> Iterator[str]:
    """Say what a reader must know before trusting the measures."""
    counts = zip(metadata.classes, metadata.held_out.subjects, strict=True)
    if chosen := metadata.held_out.model_chosen:
        yield f"Photos that a model chose for labelling ({chosen:,}) train, but are not a fair sample to measure on."
    if mark := metadata.calibration.inspection:
        yield mark.promise
        if few := listed(map(quoted, metadata.unmeasured)):
            yield f"A fault needs {MIN_SUBJECTS} subjects to be named with confidence, which {few} cannot be yet."
    elif few := listed(f"{quoted(name)} has {count}" for name, count in counts if count < MIN_SUBJECTS):
        need = f"A class needs {MIN_SUBJECTS} subjects to be measured, and {few}."
        if not metadata.calibration.is_calibrated:
            yield f"{need} So the probabilities are not calibrated, and no answer is confident."
        elif metadata.unmeasured:
            yield f"{need} Such a class is left out of the accuracy, and is never a confident answer."
        else:
            yield f"{need} Only the validation photos measure such a class."
    if is_guessing(metadata.held_out):
        yield "As far as these photos show, the model is no better than guessing."
    if metadata.one_scene:
        yield "The photos all share one background, as from a fixed camera. The results hold for that camera alone."
    yield from _test_against_held_out(metadata)
    yield from _error_limit(metadata.calibration)
    yield from _class_coverages(metadata)


def _test_against_held_out(metadata: Metadata) -> Iterator[str]:
    """Say if the test photos fare clearly worse or better. It compares recalls, so the mix plays no part."""
    both = zip(metadata.test.recalls if metadata.test else [], metadata.held_out.recalls, strict=False)
    pairs = [(tested, held_out) for tested, held_out in both if tested and held_out]
    if not pairs:
        return
    tested, held_out = map(mean_of, zip(*pairs, strict=True))
    if tested.is_clearly_below(held_out):
        yield (
            "The accuracy is clearly lower on the test photos, so the test photos differ from the others. "
            "The probabilities will hold for such photos only after `howsure calibrate` on more like them."
        )
    elif held_out.is_clearly_below(tested):
        yield "The accuracy is clearly higher on the test photos. If they show things that trained, believe the lower."


def _error_limit(calibration: Calibration) -> Iterator[str]:
    """Say whether `answers.max_error` could be promised, and what threshold it led to."""
    if not (limit := calibration.max_error):
        return
    aim = f"at most {share(limit.wanted)} of confident answers are wrong"
    threshold = f"A confident answer needs a probability of at least {share(calibration.confident_at)}."
    if calibration.confident_at == 1:
        threshold = "No answer is confident."
    if limit.supported:
        yield f"On photos like these, {aim}. That promise has a 90% chance of holding. {threshold}"
    elif limit.subjects_needed:
        needed = f"If the model stayed as accurate, it would take about {limit.subjects_needed:,} subjects in all."
        yield f"There are too few subjects to promise that {aim}. {needed} {threshold}"
    else:
        yield f"Even the surest answers are wrong too often to promise that {aim}. {threshold}"


def _class_coverages(metadata: Metadata) -> Iterator[str]:
    """Say how far `answers.catch` could be promised, and what that leaves to a person."""
    calibration = metadata.calibration
    for number, promise in calibration.catch.items():
        name = quoted(metadata.classes[number])
        if promise.promised < promise.wanted - 1e-9:
            needed = subjects_to_promise(1 - promise.wanted)
            yield (
                f"The prediction sets aim to hold {name} for {share(promise.wanted)} of its photos, but with fewer "
                f"than {needed} subjects of it, only {share(promise.promised)} can be promised."
            )
        else:
            yield f"The prediction set holds {name} for {share(promise.promised)} of its photos."
    if calibration.catch and metadata.held_out.confident:
        yield f"In all, {share(1 - metadata.held_out.confident.value)} of answers are left to a person."
