"""Evaluating a model on its own training folder, from the cross-validated scores that it keeps."""

import torch

from model.bundle.storage import Bundle
from model.scorer import Scores
from training.data.manifest import Manifest
from training.data.training_set import for_training
from training.fit_result import Scored
from training.recipe import DataSettings, data_settings_of


def why_not_cross_validated(bundle: Bundle, found: Manifest, data: DataSettings) -> str | None:
    """Say why the model's cross-validated scores cannot stand for these images, or return None if they can."""
    metadata = bundle.metadata
    folds = bundle.cross_validation
    if metadata.origin.recalibrated:
        return "it has been calibrated again since it was trained"
    if not metadata.held_out.out_of_fold:
        return "a network from scratch is not cross-validated"
    if not folds:
        return "it keeps no cross-validated scores, as it has too few subjects or is from an earlier release"
    rows = for_training(found, metadata.origin.seed).of("train")
    present = {(row.digest, row.label) for row in rows}
    stored = {(bytes(digest), metadata.classes[k]) for digest, k in zip(folds.digests, folds.labels, strict=True)}
    same_images = stored <= present and len(rows) == metadata.origin.data.train_images
    if not same_images or data.subject != data_settings_of(metadata, {}).subject:
        return "it was cross-validated on other images, labels or subjects than these"
    return None


def cross_validated(bundle: Bundle, found: Manifest) -> tuple[Manifest, Scored]:
    """Match the stored scores to the rows of the training folder, and give those rows their stored subjects."""
    folds = bundle.cross_validation
    assert folds
    manifest = for_training(found, bundle.metadata.origin.seed).without_copies("train")
    by_digest = {row.digest: row for row in found.of("train")}
    stored = zip(folds.digests, folds.subjects.tolist(), strict=True)
    rows = [by_digest[bytes(digest)]._replace(subject=subject) for digest, subject in stored]
    return manifest, Scored(rows, Scores(torch.tensor(folds.logits), torch.tensor(folds.familiarity)).as_one_view())
