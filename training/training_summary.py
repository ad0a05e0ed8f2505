"""What `train` and `calibrate` print at the end: a table of results, cautions, and the next step."""

import numpy as np

from model.bundle.schema import Metadata
from model.networks.test_time_augmentation import VIEWS_NOTE
from model.performance import SUBJECT, Measure, cautions, measures
from model.text import counted, listed, printable, quoted, share
from training.data.audit import Audit

TRUSTED_SUBJECTS = 10  # in a class


def training_summary(metadata: Metadata, audit: Audit | None = None) -> list[str]:
    """Write the lines of the summary. `audit` is that of the run that made the model, if it has just been trained."""
    lines = [SUBJECT]
    if audit:
        subjects = counted(audit.subject_count, "subject")
        lines = [f"The {counted(sum(audit.sizes), 'photo')} seem to show {subjects}. {SUBJECT}"]
    lines += cautions(metadata)
    if audit:
        lines.append(f"Next step: {next_step(metadata, audit)}")
    lines += ["", *_table(measures(metadata), VIEWS_NOTE[metadata.preprocessing.views])]
    return [printable(line) for line in lines]


def _table(results: list[Measure], views_note: str) -> list[str]:
    """Lay the results out in columns."""
    rows = [("", "Result", "95% interval", f"Measured on{views_note}")]
    for name, estimate, basis, _ in results:
        cells = (share(estimate.value), estimate.interval()) if estimate else ("not measured", "")
        rows.append((printable(name), *cells, basis))
    first, second, third = (max(len(row[column]) for row in rows) for column in range(3))
    return [f"{name:{first}}  {value:>{second}}  {span:{third}}  {basis}".rstrip() for name, value, span, basis in rows]


def next_step(metadata: Metadata, audit: Audit) -> str:
    """Say what would help the model most."""
    if mark := metadata.calibration.inspection:
        if mark.subjects_lacking:
            return f"Add photos of {counted(mark.subjects_lacking, 'more good part')}, each a different one."
        if not any(measure.estimate for measure in measures(metadata) if measure.name == "Missed faults"):
            return "Try the model on faulty parts, since nothing shows yet how many it would miss."
        return "Try the model on parts from another day, and look at its maps with `howsure predict --maps`."
    classes = metadata.classes
    sizes = sorted(zip(metadata.held_out.subjects, audit.sizes, map(quoted, classes), strict=True))
    few = [(subjects, photos, name) for subjects, photos, name in sizes if subjects < TRUSTED_SUBJECTS]
    if few and metadata.held_out.model_chosen:
        return f"To measure it better, label more randomly picked photos of {listed(name for _, _, name in few)}."
    if one_scene := listed(name for subjects, photos, name in few if subjects == 1 < photos):
        return f"All photos of {one_scene} show one thing or scene. Add photos of other ones, or from somewhere else."
    if repetitive := listed(
        f"{name} ({photos} photos of {counted(subjects, 'subject')})"
        for subjects, photos, name in few
        if photos >= 2 * subjects
    ):
        return f"More variety would help most. Add photos of other things for {repetitive}."
    if few:
        small = listed(f"{name} ({counted(photos, 'photo')})" for _, photos, name in few)
        return f"More photos of {small} would help most, as so few cannot be trusted."
    confusion = np.array(metadata.held_out.confusion)
    mistakes = np.triu(confusion + confusion.T, 1)
    doubted = sum(finding.kind == "label" for finding in audit.findings)
    if doubted and doubted >= mistakes.sum() / 2:
        return f"Checking the {counted(doubted, 'label')} that the audit doubts would help most."
    if mistakes.any():
        pair = listed(quoted(classes[number]) for number in divmod(int(mistakes.argmax()), len(classes)))
        return f"More photos of {pair} would help most, as the model mixes those up most often."
    return "The model made no mistake here, so evaluate it on photos from another day or camera."
