"""From a training set to a bundle with a pretrained backbone. Every image trains, and is scored out of fold."""

import time
from typing import NamedTuple

import torch
from torch import Tensor

from model.bundle.schema import DataOrigin, Metadata, Origin
from model.bundle.storage import Bundle, Seen
from model.device import serving_dtype
from model.networks.pretrained import PretrainedNetwork
from model.prediction import judge
from model.scorer import Scores
from training.calibration.fitting import calibrate, held_out_figures
from training.calibration.none_of_these import Outliers
from training.data.audit import Audit, audit
from training.data.manifest import Row, counted_once, distinct, hashes_to_keep
from training.data.training_set import TrainingSet, fingerprint, labels_of, require_per_class
from training.distributed import Process
from training.pretrained.backbone import load_backbone
from training.pretrained.cross_validation import Validated, cross_validate
from training.pretrained.embeddings import embeddings_of
from training.progress import Progress
from training.recipe import PretrainedRecipe

MIN_IMAGES = 3  # in a class


class OutOfFold(NamedTuple):
    rows: list[Row]  # one of each group of near-copies
    scores: Scores
    labels: Tensor


def make_pretrained(
    images: TrainingSet, recipe: PretrainedRecipe, process: Process, progress: Progress
) -> tuple[Bundle, Audit] | None:
    """None in all processes but the main one."""
    started, rows, classes, counts = time.perf_counter(), images.rows, images.classes, images.class_counts()
    require_per_class(zip(classes, counts.tolist(), strict=True), MIN_IMAGES)
    unrelated, used = counted_once(images.unrelated), {row.digest for row in rows}
    left_out = distinct(row for row in images.manifest.of("train", "val") if row.digest not in used)  # still audited
    identity = fingerprint(recipe.seed, rows, unrelated)
    process.agree((recipe, identity), "recipe and images")
    hardware = process.describe(serving_dtype(process.device))
    progress.note(f"{len(rows):,} images on the backbone {recipe.backbone}; {hardware}")
    network = load_backbone(recipe.backbone, recipe.image_size)
    embeddings = embeddings_of([*rows, *left_out, *unrelated], network, recipe.preprocessing, process, progress)
    if not process.is_main:
        return None
    own, extra, others = embeddings.split([len(rows), len(left_out), len(unrelated)])
    validated, unseen = out_of_fold(own, rows, classes, network, recipe.seed, progress)
    head, ood_score, scores = validated
    outliers = Outliers.of(0, ood_score.cosines(others.float()).amax(1).numpy())
    calibration = calibrate(unseen.scores, unseen.labels, counts, outliers, recipe.answers)
    network.spec = network.spec.model_copy(update={"random_features": len(head.phases)})
    network.classify = head
    data = DataOrigin(
        fingerprint=identity,
        train_images=len(rows),
        held_out_images=len(unseen.rows),
        unrelated_images=len(unrelated),
        groups=recipe.data.groups,
        near_copies=recipe.data.near_copies,
    )
    origin = Origin(
        # A backbone's folder is a local path, and bundles get published.
        recipe=recipe.model_dump(mode="json") | {"backbone": network.spec.backbone.credit.partition(",")[0]},
        seed=recipe.seed,
        data=data,
        curve=[],
        seconds=round(time.perf_counter() - started, 1),
        parameters=sum(parameter.numel() for parameter in network.parameters()) + head.weight.numel(),
        hardware=hardware,
    )
    metadata = Metadata(
        architecture=network.spec,
        classes=classes,
        preprocessing=recipe.preprocessing,
        calibration=calibration,
        held_out=held_out_figures(unseen.scores, unseen.labels, calibration, out_of_fold=True),
        origin=origin,
    )
    scores = Scores.joined([scores, Scores(head(extra.float()), ood_score.cosines(extra.float()).amax(1))])
    findings = audit(images.manifest, classes, [*rows, *left_out], judge(scores, calibration))
    return Bundle(metadata, network, ood_score, Seen(hashes_to_keep(rows), hashes_to_keep(unrelated))), findings


def out_of_fold(
    embeddings: Tensor, rows: list[Row], classes: list[str], network: PretrainedNetwork, seed: int, progress: Progress
) -> tuple[Validated, OutOfFold]:
    labels, groups = labels_of(rows, classes), torch.tensor([row.group for row in rows])
    validated = cross_validate(embeddings, labels, groups, network.spec.last_width, seed, progress)
    counted, place = counted_once(rows), {row.digest: number for number, row in enumerate(rows)}
    chosen = torch.tensor([place[row.digest] for row in counted])
    return validated, OutOfFold(counted, Scores(*(part[chosen] for part in validated.scores)), labels[chosen])
