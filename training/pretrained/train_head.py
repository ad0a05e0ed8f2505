"""From a training set to a head on a pretrained backbone. Every image trains, and is scored out of fold."""

import dataclasses
import time
from collections.abc import Sequence

from torch import Tensor

from model.bundle.schema import DataOrigin, Origin
from model.freezing import serving_dtype
from model.networks.pretrained import PretrainedNetwork
from model.text import counted
from training.calibration.out_of_sample import measurable
from training.data.manifest import Row, by, counted_once
from training.data.training_set import TrainingSet, fingerprint, labels_of
from training.distributed import Process
from training.fit_result import FitResult, Scored, UncalibratedModel
from training.pretrained.backbones import load_backbone
from training.pretrained.embeddings import embeddings_of, synthetic_embeddings
from training.pretrained.head import fit_head, scores_of
from training.pretrained.look_alikes import Kinship
from training.progress import Progress
from training.recipe import DataSettings, PretrainedRecipe

METHOD = 1  # raise it when the same embeddings would give another head or other folds


def train_head(images: TrainingSet, recipe: PretrainedRecipe, process: Process, progress: Progress) -> FitResult | None:
    """None in all processes but the main one."""
    started = time.perf_counter()
    process.agree((recipe, identity_of(images.train, recipe.seed, recipe.data)), "recipe and images")
    network, recipe = backbone_for(recipe, progress)
    hardware = process.describe(serving_dtype(network, process.device))
    progress.note(f"{counted(len(images.train), 'image')} on the backbone {recipe.backbone}; {hardware}")
    embeddings = embeddings_of(images.train, network, recipe.preprocessing, process, progress)
    if not process.is_main:
        return None
    far = synthetic_embeddings(network, recipe.preprocessing, process.device, progress)
    with progress.task("Fitting the head", 1):
        fit = fit_on_embeddings(images, recipe, network, embeddings, far)
    cost = {"seconds": round(time.perf_counter() - started, 1), "hardware": hardware}
    return dataclasses.replace(fit, origin=fit.origin.model_copy(update=cost))


def backbone_for(recipe: PretrainedRecipe, progress: Progress) -> tuple[PretrainedNetwork, PretrainedRecipe]:
    """And the recipe with the image size that it really takes."""
    network, size = load_backbone(recipe.backbone, recipe.image_size)
    if size != recipe.image_size:
        progress.note(f"image_size {recipe.image_size} does not suit this backbone's patches, so it is {size}")
    return network, recipe.model_copy(update={"image_size": size})


def fit_on_embeddings(
    images: TrainingSet, recipe: PretrainedRecipe, extractor: PretrainedNetwork, embeddings: Tensor, far: Tensor
) -> FitResult:
    """From the embeddings of `images.train` and those of `far_embeddings`. It reads no file."""
    rows, classes, look_alikes = images.train, images.classes, recipe.data.finds_look_alikes
    fitted = fit_head(extractor.spec, embeddings, labels_of(rows, classes), Kinship.of(rows), look_alikes)
    rows = [row._replace(subject=subject) for row, subject in zip(rows, fitted.subjects.tolist(), strict=True)]
    network, same_subjects = PretrainedNetwork(fitted.spec, fitted.head, extractor.backbone), None
    if fitted.same_subjects is not None:
        by_copy = [row._replace(subject=row.copy) for row in rows]
        same = (
            Scored(by_copy, fitted.scores._replace(logits=fitted.same_subjects).as_one_view())
            .counted_once()
            .out_of_sample(classes)
        )
        same = same.where(measurable(same.labels.bincount())[same.labels])
        same_subjects = same.top1() if len(same.labels) else None
    origin = Origin(
        # A backbone's folder is a local path, and bundles get published.
        recipe=recipe.model_dump(mode="json") | {"backbone": fitted.spec.backbone.credit.partition(",")[0]},
        seed=recipe.seed,
        data=DataOrigin(
            fingerprint=identity_of(images.train, recipe.seed, recipe.data),
            train_images=len(rows),
            held_out_images=len(counted_once(rows)),
            unrelated_images=len(images.unrelated),
            groups=recipe.data.groups,
            near_copies=recipe.data.near_copies,
        ),
        curve=[],
        seconds=0,
        parameters=sum(parameter.numel() for parameter in network.parameters()) + fitted.head.weight.numel(),
        hardware="",
        method=METHOD,
    )
    return FitResult(
        model=UncalibratedModel(network, fitted.ood_score, recipe.preprocessing, classes, look_alikes),
        architecture=fitted.spec,
        origin=origin,
        rows=rows,
        trained=rows,
        held_out=Scored(rows, fitted.scores.as_one_view()),
        val=images.val,
        unrelated=counted_once(images.unrelated),
        far=scores_of(far, fitted.head, fitted.ood_score).familiarity.max().item(),
        same_subjects=same_subjects,
    )


def identity_of(rows: Sequence[Row], seed: int, data: DataSettings) -> str:
    """Of all that decides the folds: the pictures, their labels and their subjects."""
    return fingerprint(seed, *by(rows, lambda row: row.subject).values(), *[[]] * data.finds_look_alikes)
