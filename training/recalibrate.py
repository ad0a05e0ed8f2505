"""A bundle's temperature, sets and "none of these", fitted again on other images. The network stays as it is."""

import dataclasses
from pathlib import Path

import numpy as np
import torch

from model.bundle.storage import Bundle, SeenImages, save_bundle
from model.errors import UserError
from training.calibration.calibrate import calibrate
from training.calibration.held_out import held_out_record
from training.calibration.none_of_these import Outliers
from training.calibration.out_of_sample import MIN_SUBJECTS
from training.data.manifest import Manifest, Reason, by, counted_once, hashes_of, hashes_to_keep
from training.data.near_copies import among
from training.data.splits import position
from training.data.training_set import LISTED_CLASSES, by_class_number
from training.evaluation.seen_images import manifest_for, seen_among
from training.fit_result import UncalibratedModel, subject_counts
from training.out_folder import claimed, interrupted_run
from training.overrides import Overrides
from training.progress import Progress
from training.recipe import calibration_settings_of
from training.scoring import score_rows

MIN_IMAGES = 10


def recalibrate(
    bundle: Bundle,
    source: str,
    out: Path,
    device: torch.device,
    progress: Progress,
    *,
    unrelated: str | None = None,
    settings: Overrides | None = None,
) -> Bundle:
    """Without unrelated images, the curve is fitted against the outliers that the bundle recorded."""
    old, classes, (data, answers) = (
        bundle.metadata,
        bundle.metadata.classes,
        calibration_settings_of(bundle.metadata, settings or {}),
    )
    catch, preprocessing = (
        by_class_number(answers, classes),
        old.preprocessing.model_copy(update={"views": answers.views}),
    )
    with claimed(out):
        interrupted_run(out, None)
        found = manifest_for(old, source, unrelated, data, progress)
        splits = ["train", "val"] if found.of("train", "val") else ["test"]
        kept = _usable(found, splits, bundle)
        for note in kept.notes():
            progress.note(note)
        rows, others = counted_once(kept.of(*splits)), counted_once(kept.of("unrelated"))
        if len(rows) < MIN_IMAGES:
            raise UserError(
                f"{source} has {len(rows)} labelled images that the model did not train on, and calibration needs "
                f"{MIN_IMAGES}. A test split beside a train split is never used"
            )
        if unrelated and not others:
            raise UserError(f"{unrelated} has no readable image that the model did not train on")
        _require_every_class(subject_counts(rows, classes).tolist(), classes, source)
        progress.note(f"{len(rows):,} labelled and {len(others):,} unrelated images that the model did not train on")
        model = UncalibratedModel.of(bundle, data)._replace(preprocessing=preprocessing)
        scored, strange = (score_rows(model, part, device, progress) for part in (rows, others))
        out_of_sample, counts, curve = (
            scored.out_of_sample(classes),
            subject_counts(scored.rows, classes),
            old.calibration.none_of_these,
        )
        _require_every_class(counts.tolist(), classes, source)  # look-alikes are known only now
        outliers = Outliers(curve.far, curve.outlier_quantiles, curve.outlier_count)
        outliers = Outliers.of(curve.far, strange.scores.familiarity.numpy()) if others else outliers
        calibration = calibrate(out_of_sample, counts, outliers, answers, catch)
        origin = {
            "recipe": old.origin.recipe | {"answers": answers.model_dump(mode="json")},
            "data": old.origin.data.model_copy(update={"held_out_images": len(rows)}),
            "recalibrated": True,
        }
        changes = {
            "preprocessing": preprocessing,
            "calibration": calibration,
            "held_out": held_out_record(out_of_sample, counts, calibration),
            "test": None,  # the figure to lead with is now that of the photos that it is meant for
            "val": None,
            "origin": old.origin.model_copy(update=origin),
        }
        used = np.unique(
            np.concatenate([bundle.seen.calibrated, hashes_to_keep(kept.of(*splits, "unrelated"))]), axis=0
        )
        bundle = dataclasses.replace(
            bundle, metadata=old.model_copy(update=changes), seen=SeenImages(bundle.seen.trained, used)
        )
        save_bundle(bundle, out)
    return bundle


def _require_every_class(counts: list[int], classes: list[str], source: str) -> None:
    if lacking := [f"'{name}' has {n}" for name, n in zip(classes, counts, strict=True) if n < MIN_SUBJECTS]:
        more = f" and {len(lacking) - LISTED_CLASSES} more" * (len(lacking) > LISTED_CLASSES)
        raise UserError(
            f"calibration needs {MIN_SUBJECTS} subjects of every class that the model did not train on, and in "
            f"{source} {', '.join(lacking[:LISTED_CLASSES])}{more}. "
            "Photos that look alike are one subject, unless data.subject=none"
        )


def _usable(found: Manifest, splits: list[str], bundle: Bundle) -> Manifest:
    """Less what the network trained on, and less the test images of the folder that it trained on."""
    kept, origin = found.without_conflicts(*splits).apart(["unrelated"], splits), bundle.metadata.origin
    trained, exposed = (
        seen_among(kept.of(*part), bundle.metadata, bundle.seen.trained) for part in (splits, ["unrelated"])
    )
    kept = kept.without(Reason.SEEN, trained + exposed)
    if splits != ["test"] and found.of("test"):
        return kept.apart(splits, ["test"])
    share, rows = origin.recipe.get("data", {}).get("test", 0) if trained else 0, kept.of(*splits)
    earlier = {
        row.subject for row, used in zip(rows, among(hashes_of(rows), bundle.seen.calibrated), strict=True) if used
    }
    fresh = by((row for row in rows if row.subject not in earlier), lambda row: row.subject).values()
    return kept.without(Reason.SEEN, (row for rows in fresh if position(rows, origin.seed) < share for row in rows))
