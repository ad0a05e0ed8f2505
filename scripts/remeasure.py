"""Measure a model again on the images that calibrated it, and leave its answers as they are.

This gives an older model today's held-out record and a reference for drift:

    python scripts/remeasure.py MODEL TRAINING_FOLDER OUT
"""

import dataclasses
import sys
from collections import Counter
from pathlib import Path

import torch

from model.bundle.storage import load_bundle, save_bundle
from training.calibration.held_out import held_out_record
from training.console import ConsoleProgress
from training.data.manifest import counted_once
from training.evaluation.model_inputs import manifest_for
from training.evaluation.seen_images import calibrated_on, trained_on
from training.fit_result import subject_counts
from training.recipe import data_settings_of
from training.scoring import score_with


def main(model: str, source: str, out: str) -> None:
    bundle = load_bundle(model)
    old = bundle.metadata
    progress = ConsoleProgress()
    rows = manifest_for(old, source, None, data_settings_of(old, {}), progress).of("train", "val")
    trained = trained_on(bundle, rows)
    trained_numbers = {row.number for row in trained}
    held_out = counted_once(row for row in calibrated_on(bundle, rows) if row.number not in trained_numbers)
    scored = score_with(bundle, held_out, torch.device("cpu"), progress)
    counts = subject_counts(held_out, old.classes)
    pictures = Counter(row.label for row in counted_once(trained))
    changes = {
        "held_out": held_out_record(scored.out_of_sample(old.classes), counts, old.calibration),
        "drift": scored.drift_reference(old.classes, old.calibration),
        "class_images": [pictures[name] for name in old.classes],
    }
    save_bundle(dataclasses.replace(bundle, metadata=old.model_copy(update=changes)), Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
