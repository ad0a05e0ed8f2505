"""Whether the page's map marks what the model really uses: `python -m benchmarks.faithfulness TEST_FOLDER`."""

import copy
import dataclasses
import random
import sys
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from model.bundle.storage import Bundle, load_bundle
from model.classifier import Classifier
from model.cpu.allocator import keep_freed_memory
from model.images.finding import find_images
from model.images.reader import read_image
from model.networks.class_activation_map import class_activation_maps
from model.networks.test_time_augmentation import as_images

PLACES = 3  # random ones an image, so that the ratio depends less on the draw
SCRAMBLED = 100  # images whose map is also made with random weights


class Faithfulness(NamedTuple):
    margin: float  # the mean gap in logits between the top class and the runner-up
    marked_cut: float  # how much of it goes when the most marked fifth is hidden
    random_cut: float  # and when the same shape is hidden at a random place
    correlation_with_random_weights: float


def sample_pixels(folder: Path, bundle: Bundle, count: int) -> Tensor:
    files = random.Random(0).sample(list(find_images(folder)), count)
    return torch.from_numpy(np.stack([bundle.metadata.preprocessing.pixels(read_image(file)) for file in files]))


def faithfulness(bundle: Bundle, pixels: Tensor) -> Faithfulness:
    torch.manual_seed(0)
    classifier, side = Classifier(bundle, torch.device("cpu"), torch.float32), pixels.shape[1]
    logits, evidence = _evidence(classifier, pixels)
    pairs = logits.topk(2).indices

    def for_pair(by_class: Tensor) -> Tensor:
        rows = torch.arange(len(by_class))
        return by_class[rows, pairs[rows, 0]] - by_class[rows, pairs[rows, 1]]

    def cut_by(hidden: Tensor) -> float:
        mean_colour = pixels.float().mean((1, 2), keepdim=True).byte()
        after = classifier.scorer.score(torch.where(hidden[..., None], mean_colour, pixels)).logits
        return (for_pair(logits) - for_pair(after)).mean().item()

    maps = functional.interpolate(for_pair(evidence)[:, None], side, mode="bilinear")[:, 0]
    marked = maps > maps.flatten(1).quantile(0.8, dim=1)[:, None, None]
    moved = [torch.stack([m.roll(torch.randint(side, (2,)).tolist(), (0, 1)) for m in marked]) for _ in range(PLACES)]

    network = copy.deepcopy(bundle.network)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.data = torch.randn_like(layer.weight) * layer.weight.std()
    _, scrambled = _evidence(
        Classifier(dataclasses.replace(bundle, network=network), classifier.device), pixels[:SCRAMBLED]
    )
    real, other = (
        m.flatten(1) - m.mean((1, 2))[:, None] for m in (for_pair(evidence[:SCRAMBLED]), for_pair(scrambled))
    )
    correlation = functional.cosine_similarity(real, other).mean().item()
    return Faithfulness(for_pair(logits).mean().item(), cut_by(marked), fmean(map(cut_by, moved)), correlation)


@torch.no_grad()
def _evidence(classifier: Classifier, pixels: Tensor) -> tuple[Tensor, Tensor]:
    scorer, logits, maps = classifier.scorer, [], []
    for batch in pixels.split(scorer.batch_size(pixels.shape[1])):
        batch_logits, _, stages = scorer(as_images(batch))
        logits.append(batch_logits)
        maps += [class_activation_maps(scorer.network, image) for image in zip(*stages, strict=True)]
    return torch.cat(logits), torch.from_numpy(np.stack(maps))


if __name__ == "__main__":
    keep_freed_memory()
    shipped = load_bundle()
    print(faithfulness(shipped, sample_pixels(Path(sys.argv[1]), shipped, 500)))
