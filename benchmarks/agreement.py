"""Whether the tuned path is still right: `python -m benchmarks.agreement CIFAR10_FOLDER`."""

import sys

import torch
from torch import Tensor

from benchmarks.inference import with_direct_convolutions
from model.bundle.schema import binned_error
from model.bundle.storage import load_bundle
from model.classifier import Classifier
from model.cpu.allocator import keep_freed_memory
from model.networks.test_time_augmentation import as_images, take_views
from model.prediction import calibrated
from training.evaluation.metrics import reliability_bins
from training.evaluation.unseen_images import load_testing_set
from training.progress import Progress

ALONE = 500


@torch.no_grad()
def main(source: str) -> None:
    keep_freed_memory()
    bundle = load_bundle()
    scorer, temperature = Classifier(bundle, torch.device("cpu")).scorer, bundle.metadata.calibration.temperature
    images = load_testing_set(source, bundle.metadata, Progress()).split
    eager = with_direct_convolutions(bundle.network)

    def plain_logits(pixels: Tensor) -> Tensor:
        views = take_views(as_images(pixels), scorer.views).flatten(0, 1)
        return eager(views.contiguous(memory_format=torch.channels_last)).unflatten(0, (len(pixels), -1)).mean(1)

    tuned = calibrated(scorer.score(images.pixels).logits, temperature)
    plain = calibrated(torch.cat([plain_logits(batch) for batch in images.pixels.split(16)]), temperature)
    for name, probabilities in (("Tuned", tuned), ("Eager float32", plain)):
        confidence, answers = probabilities.max(-1)
        right = (answers == images.labels).numpy()
        ece = binned_error(reliability_bins(confidence.numpy(), right))
        print(f"{name}: top-1 {right.mean():.2%}, ECE {ece:.4f} on {len(images):,} images")
    print(f"Largest gap in a probability between the two: {(tuned - plain).abs().max():.1e}")
    alone = calibrated(torch.cat([scorer.score(one).logits for one in images.pixels[:ALONE].split(1)]), temperature)
    print(f"And between an image alone and in a batch, of {len(alone)}: {(alone - tuned[:ALONE]).abs().max():.1e}")


if __name__ == "__main__":
    main(sys.argv[1])
