"""Training an inspection model: remember the good parts, and score every photo by a memory that lacks its subject."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest

import torch
from torch import Tensor

from model.device import computing_in
from model.errors import UserError
from model.freezing import serving_dtype
from model.networks.backbone import Backbone
from model.networks.inspection import InspectionNetwork, InspectionSpec, WorstPlaces
from model.scorer import Runner, Scores
from model.text import quoted
from training.data.manifest import Manifest, Row, by, labels_of, pixels_of, subjects_of
from training.data.training_set import normal_class
from training.distributed import Process
from training.fit_result import FitResult, Scored
from training.inspection.fitting import fit_and_cross_validate
from training.inspection.look_alikes import merge_look_alikes
from training.inspection.memory import CENTRES_A_FOLD, FOLDS
from training.pretrained.train_head import backbone_for, origin_of
from training.progress import Progress
from training.recipe import InspectionRecipe

KEPT_DEPTH = 2 / 3  # of the backbone. Later blocks know more of what a thing is, and less of how it looks.
MAX_KEPT = 200  # good photos, and as many faulty ones, so that training needs no more memory for more photos
MIN_GOOD_PHOTOS = 3
PatchSource = Callable[[Sequence[Row]], Iterable[Tensor]]  # gives each row's patches in turn, as (places, width)


def train_memory(
    manifest: Manifest, recipe: InspectionRecipe, process: Process, progress: Progress
) -> FitResult | None:
    """Train on the manifest's training images. Under torchrun, only the main process works, and others return None."""
    if not process.is_main:
        return None
    started = time.perf_counter()
    extractor, recipe = cut_backbone_for(recipe, progress)
    hardware = Process(process.device).describe(serving_dtype(extractor, process.device))
    progress.note(f"The pretrained network is named {recipe.backbone}, and the hardware is: {hardware}")
    runner = Runner(extractor, 1, process.device)

    def patches(rows: Sequence[Row]) -> Iterator[Tensor]:
        with progress.task("Looking at the images", len(rows)) as advance:
            for pixels in pixels_of(rows, recipe.preprocessing, runner.stream_size(recipe.image_size), progress):
                yield from patches_of(runner, pixels)
                advance(len(pixels))

    fit = fit_on_patches(manifest, recipe, extractor, patches)
    cost = {"seconds": round(time.perf_counter() - started, 1), "hardware": hardware}
    return dataclasses.replace(fit, origin=fit.origin.model_copy(update=cost))


def cut_backbone_for(recipe: InspectionRecipe, progress: Progress) -> tuple[InspectionNetwork, InspectionRecipe]:
    """Load the backbone's early blocks into a network with an empty memory, and round the recipe's image size."""
    whole, rounded = backbone_for(recipe, progress)
    size = rounded.image_size
    backbone = Backbone(whole.spec.backbone, whole.backbone.model, math.ceil(KEPT_DEPTH * whole.backbone.depth))
    with torch.no_grad():
        _, width, side, _ = backbone.patches(torch.zeros(1, 3, size, size)).shape
    spec = InspectionSpec(
        backbone=whole.spec.backbone, depth=backbone.depth, width=width, side=side, centres=FOLDS * CENTRES_A_FOLD
    )
    return InspectionNetwork(spec, 1, backbone), recipe.model_copy(update={"image_size": size})


def patches_of(runner: Runner, pixels: Tensor) -> Tensor:
    """Pass (N, S, S, 3) bytes through the backbone, at the precision that will be served, to float16 patches."""
    network = runner.network
    assert isinstance(network, InspectionNetwork)

    def run(images: Tensor) -> Tensor:
        with computing_in(runner.dtype, runner.device):
            return network.patches(images).half().cpu()

    return torch.cat(runner.in_passes(run, pixels))


def scores_of_patches(network: InspectionNetwork, photos: Iterable[Tensor]) -> Scores:
    """Score photos one at a time, from the patches of each. There may be no photo."""
    ood_score = WorstPlaces()
    found = [Scores(torch.zeros(0, network.classes), torch.zeros(0))]
    for photo in photos:
        maps = network.maps_of(photo[None].float())
        logits = network.head(maps)
        found.append(Scores(logits, ood_score(maps, logits)))
    return Scores.joined(found)


def fit_on_patches(
    manifest: Manifest, recipe: InspectionRecipe, extractor: InspectionNetwork, patches: PatchSource
) -> FitResult:
    """Fit a network to the training rows. It uses no file or device, and asks `patches` only once for each row."""
    classes = manifest.classes
    normal = normal_class(classes, recipe.data)
    good = [row for row in manifest.of("train") if row.label == normal]
    if len(good) < MIN_GOOD_PHOTOS:
        raise UserError(
            f"inspection needs {MIN_GOOD_PHOTOS} photos of good parts, and {quoted(normal)} has {len(good)}"
        )
    kept, others = _kept_and_others(manifest.of("train"), normal)
    rows = kept + others
    spec = extractor.spec.model_copy(update={"normal": classes.index(normal)})
    network = InspectionNetwork(spec, len(classes), extractor.backbone)
    photos = iter(patches(rows))
    kept_patches = list(islice(photos, len(kept)))
    labels = labels_of(rows, classes)
    if recipe.data.finds_look_alikes:
        subjects = merge_look_alikes(kept_patches, labels, subjects_of(rows)).tolist()
        manifest = manifest.with_subjects(rows, subjects)
        rows = [row._replace(subject=subject) for row, subject in zip(rows, subjects, strict=True)]
    held_out = fit_and_cross_validate(network, labels, subjects_of(rows), kept_patches, photos, recipe.seed)

    def score(others: Sequence[Row]) -> Scored:
        scores = scores_of_patches(network, patches(others) if others else ())
        return Scored(list(others), scores.as_one_view())

    return FitResult(
        manifest=manifest,
        architecture=network.spec,
        preprocessing=recipe.preprocessing,
        network=network,
        ood_score=WorstPlaces(),
        origin=origin_of(manifest, recipe, spec.backbone, sum(map(torch.numel, network.state_dict().values()))),
        score=score,
        trained=rows,
        held_out=Scored(rows, held_out.as_one_view()),
        out_of_fold=True,
        outliers=[],
        synthetic_score=0,  # only other recipes calibrate against outliers
    )


def _kept_and_others(rows: Sequence[Row], normal: str) -> tuple[list[Row], list[Row]]:
    """Choose the rows whose patches are kept for fitting, from as many subjects as can be. The rest are only scored."""
    classes = by(rows, lambda row: row.label)
    kept: list[Row] = []
    others: list[Row] = []
    for label, members in classes.items():
        limit = MAX_KEPT if label == normal else max(FOLDS, MAX_KEPT // (len(classes) - 1))
        subjects = by(members, lambda row: row.subject).values()
        in_turns = [row for turn in zip_longest(*subjects) for row in turn if row]
        kept += in_turns[:limit]
        others += in_turns[limit:]
    return kept, others
