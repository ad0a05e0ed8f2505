"""A bundle's temperature, sets and "none of these", fitted again on other images. The network stays as it is."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from model.bundle.schema import Metadata
from model.bundle.storage import Bundle, Seen, save_bundle
from model.classifier import Classifier
from model.errors import UserError
from training.calibration.fitting import calibrate, held_out_figures
from training.calibration.none_of_these import Outliers
from training.data.manifest import Manifest, Row, counted_once, hashes_to_keep
from training.data.splits import position
from training.data.training_set import labels_of
from training.evaluation.scoring import score_rows
from training.evaluation.unseen_images import manifest_for, seen_in, trained_on
from training.progress import Progress
from training.recipe import changed_answers
from training.run import claimed, interrupted_run

MIN_IMAGES = 10


def recalibrate(
    bundle: Bundle,
    source: str,
    out: Path,
    unrelated: str | None,
    overrides: Sequence[str],
    device: torch.device,
    progress: Progress,
) -> Metadata:
    """Without unrelated images, the curve is fitted against the outliers that the bundle recorded."""
    old = bundle.metadata
    answers = changed_answers(old, overrides)
    preprocessing = old.preprocessing.model_copy(update={"views": answers.views})
    with claimed(out):
        interrupted_run(out, None)
        manifest = manifest_for(old, source, unrelated, progress)
        labelled = manifest.without_conflicts(manifest.of("train", "val") or manifest.of("test"))
        usable = _usable(manifest, labelled, bundle)
        rows = counted_once(usable)
        if len(rows) < MIN_IMAGES:
            raise UserError(
                f"{source} has {len(rows)} labelled images that the model did not train on, and calibration needs "
                f"{MIN_IMAGES}. A test split beside a train split is never used"
            )
        strangers = manifest.apart_from(manifest.of("unrelated"), labelled)
        others = counted_once(_usable(manifest, strangers, bundle))
        if unrelated and not others:
            raise UserError(f"{unrelated} has no readable image that the model did not train on")
        progress.note(f"{len(rows):,} labelled and {len(others):,} unrelated images that the model did not train on")
        served = dataclasses.replace(bundle, metadata=old.model_copy(update={"preprocessing": preprocessing}))
        scorer = Classifier(served, device).scorer
        scores, strange = (
            score_rows(scorer, part, preprocessing, "Scoring", progress).averaged() for part in (rows, others)
        )
        curve, labels = old.calibration.none_of_these, labels_of(rows, old.classes)
        outliers = Outliers(curve.far, curve.outlier_quantiles, curve.outlier_count)
        outliers = Outliers.of(curve.far, strange.familiarity.numpy()) if others else outliers
        counts = labels_of(counted_once(labelled), old.classes).bincount(minlength=len(old.classes))
        calibration = calibrate(scores, labels, counts, outliers, answers)
        origin = {
            "recipe": old.origin.recipe | {"answers": answers.model_dump(mode="json")},
            "data": old.origin.data.model_copy(update={"held_out_images": len(rows)}),
        }
        changes = {
            "calibration": calibration,
            "held_out": held_out_figures(scores, labels, calibration),
            "origin": old.origin.model_copy(update=origin),
        }
        used = np.unique(np.concatenate([bundle.seen.calibrated, hashes_to_keep(usable + others)]), axis=0)
        metadata = served.metadata.model_copy(update=changes)
        save_bundle(dataclasses.replace(bundle, metadata=metadata, seen=Seen(bundle.seen.trained, used)), out)
    return metadata


def _usable(manifest: Manifest, rows: list[Row], bundle: Bundle) -> list[Row]:
    """Less what the network trained on, and less the test images of the folder that it trained on."""
    trained, origin = trained_on(bundle, rows), bundle.metadata.origin
    kept = manifest.without_seen(rows, trained)
    if kept and rows[0].split == "train" and manifest.of("test"):
        return manifest.apart_from(kept, manifest.of("test"))
    if kept and rows[0].split != "unrelated" and trained.any():
        share = origin.recipe.get("data", {}).get("test", 0)
        earlier = seen_in(kept, bundle.seen.calibrated)
        return [row for row, before in zip(kept, earlier, strict=True) if before or position(row, origin.seed) >= share]
    return kept
