"""Training a head on a pretrained backbone: embed the images, find their subjects, then fit and cross-validate."""

import dataclasses
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from model.bundle.schema import DataOrigin, Origin
from model.freezing import serving_dtype
from model.networks.backbone import BackboneSpec
from model.networks.pretrained import PretrainedNetwork
from model.scorer import Scores
from model.uncertainty import Estimate
from training.calibration.out_of_sample import measurable, share_of
from training.data.manifest import Manifest, Row, by, counted_once, labels_of, subjects_of
from training.data.training_set import fingerprint
from training.distributed import Process
from training.fit_result import FitResult, Scored
from training.pretrained.backbones import load_backbone
from training.pretrained.embeddings import embed_rows, synthetic_embeddings
from training.pretrained.head import fit_head, scores_of
from training.pretrained.look_alikes import with_look_alikes
from training.progress import Progress
from training.recipe import PretrainedRecipe


def train_head(manifest: Manifest, recipe: PretrainedRecipe, process: Process, progress: Progress) -> FitResult | None:
    """Train a head on the manifest's training images. Every process but the main one only embeds, and returns None."""
    started = time.perf_counter()
    rows = manifest.of("train")
    process.agree((recipe, _fingerprint(rows, recipe.seed)), "recipe and images")
    extractor, recipe = backbone_for(recipe, progress)
    hardware = process.describe(serving_dtype(extractor, process.device))
    progress.note(f"The pretrained network is named {recipe.backbone}, and the hardware is: {hardware}")
    embeddings = embed_rows(rows, extractor, recipe.preprocessing, process, progress)
    if not process.is_main:
        return None

    def embed(others: Sequence[Row]) -> Tensor:
        return embed_rows(others, extractor, recipe.preprocessing, Process(process.device), progress)

    if recipe.data.finds_look_alikes:
        manifest = with_look_alikes(manifest, rows, embeddings, extractor.spec)
        for others in filter(None, [manifest.of("val"), manifest.of("test")]):
            manifest = with_look_alikes(manifest, others, embed(others), extractor.spec)
    synthetic = synthetic_embeddings(extractor, recipe.preprocessing, process.device, progress)
    with progress.task("Fitting the model", 1):
        fit = fit_on_embeddings(manifest, recipe, extractor, embeddings, synthetic, embed)
    cost = {"seconds": round(time.perf_counter() - started, 1), "hardware": hardware}
    return dataclasses.replace(fit, origin=fit.origin.model_copy(update=cost))


def backbone_for(recipe: PretrainedRecipe, progress: Progress) -> tuple[PretrainedNetwork, PretrainedRecipe]:
    """Load the backbone, and round the recipe's image size to whole patches."""
    network, size = load_backbone(recipe.backbone, recipe.image_size)
    if size != recipe.image_size:
        progress.note(f"image_size {recipe.image_size} does not suit this backbone's patches, so it is {size}")
    return network, recipe.model_copy(update={"image_size": size})


def fit_on_embeddings(
    manifest: Manifest,
    recipe: PretrainedRecipe,
    extractor: PretrainedNetwork,
    embeddings: Tensor,
    synthetic: Tensor,
    embed: Callable[[Sequence[Row]], Tensor],
) -> FitResult:
    """Fit a head to the `embeddings` of the training rows, whose subjects are final.

    It reads no file and uses no device. `embed` gives the embeddings of any other rows that are scored later.
    """
    rows = manifest.of("train")
    copies = torch.tensor([row.copy for row in rows])
    fitted = fit_head(extractor.spec, embeddings, labels_of(rows, manifest.classes), copies, subjects_of(rows))
    network = PretrainedNetwork(fitted.spec, fitted.head, extractor.backbone)

    def score(others: Sequence[Row]) -> Scored:
        found = scores_of(embed(others) if others else embeddings[:0], fitted.head, fitted.ood_score)
        return Scored(list(others), found.as_one_view())

    same_subjects = None
    if fitted.same_subjects is not None:
        same_subjects = _accuracy_by_picture(manifest, fitted.scores._replace(logits=fitted.same_subjects))
    parameters = sum(parameter.numel() for parameter in network.parameters()) + fitted.head.weight.numel()
    return FitResult(
        manifest=manifest,
        architecture=fitted.spec,
        preprocessing=recipe.preprocessing,
        network=network,
        ood_score=fitted.ood_score,
        origin=origin_of(manifest, recipe, fitted.spec.backbone, parameters),
        score=score,
        trained=rows,
        held_out=Scored(rows, fitted.scores.as_one_view()),
        out_of_fold=True,
        outliers=counted_once(manifest.of("unrelated")),
        synthetic_score=scores_of(synthetic, fitted.head, fitted.ood_score).familiarity.max().item(),
        same_subjects=same_subjects,
    )


def origin_of(manifest: Manifest, recipe: PretrainedRecipe, backbone: BackboneSpec, parameters: int) -> Origin:
    """Record how a model on a backbone was made. Whoever timed the work fills in the seconds and the hardware."""
    rows = manifest.of("train")
    return Origin(
        # A backbone's folder is a local path, and bundles get published.
        recipe=recipe.model_dump(mode="json") | {"backbone": backbone.credit.partition(",")[0]},
        seed=recipe.seed,
        data=DataOrigin(
            fingerprint=_fingerprint(rows, recipe.seed),
            train_images=len(rows),
            held_out_images=len(counted_once(rows)),
            unrelated_images=len(manifest.of("unrelated")),
            groups=recipe.data.groups,
            near_copies=recipe.data.near_copies,
        ),
        curve=[],
        seconds=0,
        parameters=parameters,
        hardware="",
    )


def _accuracy_by_picture(manifest: Manifest, scores: Scores) -> Estimate | None:
    """Measure the accuracy of the training rows' `scores`, counting each picture as independent of the others."""
    rows = [row._replace(subject=row.copy) for row in manifest.of("train")]
    sample = Scored(rows, scores.as_one_view()).fair_sample().out_of_sample(manifest.classes)
    sample = sample.where(measurable(sample.labels.bincount())[sample.labels])
    return share_of(sample.scores.logits.argmax(1) == sample.labels, sample.subjects) if len(sample.labels) else None


def _fingerprint(rows: Sequence[Row], seed: int) -> str:
    """Hash all that decides a fit: the pictures, their labels, their subjects, and which of them may measure it."""
    fair = [row for row in rows if not row.is_model_chosen]
    return fingerprint(seed, *by(rows, lambda row: row.subject).values(), fair)
