"""Fitting the OOD score: training images against images that belong to no class."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from model.networks.ood_score import OODNetwork, summarise
from model.networks.test_time_augmentation import as_images
from model.scorer import Runner
from training.calibration.synthetic_outliers import synthetic_outliers
from training.progress import Progress
from training.recipe import Augmentation
from training.scratch.augmentation import augment
from training.scratch.training_data import TrainingData

MAX_EXAMPLES = 16_000  # of each side
REPEATS = 3  # a small set is drawn this many times over, each time changed anew
STEPS, BATCH = 1500, 256
FRESH = 128
# Both sides get the same changes, so that the score cannot rest on sharpness, colour or framing.
CHANGES = Augmentation(shift=0.06, zoom=0.7, colour=0.25, grey=0.05, blur=0.6)


def fit_ood_network(
    runner: Runner, widths: Sequence[int], data: TrainingData, progress: Progress
) -> tuple[OODNetwork, float]:
    """Train the small network that tells training images from outliers.

    The outliers are synthetic, or mostly real where unrelated images were given. The median score of fresh synthetic
    outliers is returned too.
    """
    count = min(MAX_EXAMPLES, REPEATS * len(data.train))
    real = 0 if data.unrelated is None else min(count * 7 // 8, 10 * len(data.unrelated))
    with progress.task("Learning what is unfamiliar", 2 * count) as advance:
        known = _summaries(runner, data.train.pixels, count, advance)
        outliers = _summaries(runner, data.train.pixels, count - real, advance, synthetic_outliers)
        if data.unrelated is not None:
            outliers = torch.cat([outliers, _summaries(runner, data.unrelated, real, advance)])
    network = fit_to_separate(OODNetwork(widths, len(data.classes)), known, outliers)
    fresh = _summaries(runner, data.held_out.pixels, FRESH, lambda _: None, synthetic_outliers)
    return network, network.of_summaries(fresh).median().item()


def fit_to_separate(network: OODNetwork, known: Tensor, outliers: Tensor) -> OODNetwork:
    """Train `network` to score the summaries of known images high, and those of outliers low."""
    summaries = torch.cat([known, outliers])
    targets = (torch.arange(len(summaries)) < len(known)).float()
    network.centre.copy_(summaries.mean(0))
    network.spread.copy_(summaries.std(0) + 1e-3)
    steps = min(STEPS, len(summaries))
    optimizer = torch.optim.AdamW(network.parameters(), 0.002, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for rows in torch.randint(len(summaries), (steps, BATCH)):
        functional.binary_cross_entropy_with_logits(network.of_summaries(summaries[rows]), targets[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return network.eval()


@torch.no_grad()
def _summaries(
    runner: Runner,
    pixels: Tensor,
    count: int,
    advance: Callable[[int], None],
    change: Callable[[Tensor], Tensor] = lambda images: images,
) -> Tensor:
    """Augment `count` images, after an optional `change`, and summarise the network's features for each."""
    found = []
    for rows in (torch.arange(count) % len(pixels)).split(runner.batch_size(pixels.shape[1])):
        maps = runner.features(augment(change(as_images(pixels[rows])).to(runner.device), CHANGES))
        found.append(summarise(maps, runner.network.head(maps)).cpu())
        advance(len(rows))
    return torch.cat(found)
