"""Whether the page's map marks what the model uses: `python -m benchmarks.faithfulness FOLDER IMAGES [MODEL]`."""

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
from model.classifier import Classifier, Examination
from model.cpu.allocator import reuse_small_blocks
from model.images.finding import find_images
from model.images.reader import read_image

PLACES = 3  # random ones an image, so that the ratio depends less on the draw
SCRAMBLED = 100  # images whose map is also made with random weights


class Faithfulness(NamedTuple):
    margin: float  # the mean gap in logits between the top class and the runner-up
    marked_cut: float  # how much of it goes when the most marked fifth is hidden
    random_cut: float  # and when the same shape is hidden at a random place
    correlation_with_random_weights: float


def sample_pixels(folder: Path, bundle: Bundle, count: int) -> Tensor:
    files = random.Random(0).sample(list(find_images(folder)), count)
    return torch.from_numpy(np.stack([bundle.metadata.preprocessing.pixels(read_image(file.path)) for file in files]))


def faithfulness(bundle: Bundle, pixels: Tensor) -> Faithfulness:
    """Hide what each image's map marks, and compare the effect with that of hiding a random place."""
    torch.manual_seed(0)
    classifier = Classifier(bundle, torch.device("cpu"))
    side = pixels.shape[1]
    examined = [classifier.examine(image) for image in pixels.numpy()]
    pairs = torch.tensor([found.ranking[:2] for found in examined])
    evidence = _maps(examined)

    def margin(images: Tensor) -> float:
        top, rival = classifier.scorer.score(images).logits.gather(1, pairs).T
        return (top - rival).mean().item()

    def hiding(hidden: Tensor) -> float:
        return margin(torch.where(hidden[..., None], pixels.float().mean((1, 2), keepdim=True).byte(), pixels))

    maps = functional.interpolate(evidence[:, None], side, mode="bilinear")[:, 0]
    marked = maps > maps.flatten(1).quantile(0.8, dim=1)[:, None, None]
    moved = [torch.stack([m.roll(torch.randint(side, (2,)).tolist(), (0, 1)) for m in marked]) for _ in range(PLACES)]

    network = copy.deepcopy(bundle.network)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.data = torch.randn_like(layer.weight) * layer.weight.std()
    scrambled = Classifier(dataclasses.replace(bundle, network=network), classifier.device)
    both = evidence[:SCRAMBLED], _maps([scrambled.examine(image) for image in pixels[:SCRAMBLED].numpy()])
    real, other = (m.flatten(1) - m.mean((1, 2))[:, None] for m in both)
    correlation = functional.cosine_similarity(real, other).mean().item()
    whole = margin(pixels)
    return Faithfulness(whole, whole - hiding(marked), whole - fmean(map(hiding, moved)), correlation)


def _maps(examined: list[Examination]) -> Tensor:
    return torch.from_numpy(np.stack([found.evidence for found in examined]))


if __name__ == "__main__":
    reuse_small_blocks()
    chosen = load_bundle(sys.argv[3] if len(sys.argv) > 3 else None)
    print(faithfulness(chosen, sample_pixels(Path(sys.argv[1]), chosen, int(sys.argv[2]))))
