"""Our loop beside the usual one: a DataLoader with per-image transforms, in float32."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode
from torchvision import transforms

from benchmarks.inference import with_direct_convolutions
from benchmarks.measure import Row, median_seconds
from model.bundle.storage import load_bundle
from model.cpu.allocator import keep_freed_memory
from model.device import fast_dtype
from model.networks.architecture import build_network
from training.data.splits import Split, TrainingData
from training.distributed import Process
from training.progress import Progress
from training.recipe import load_recipe
from training.scratch.checkpoint import RunState
from training.scratch.loop import fit_network

IMAGES, EPOCHS = 2048, 3  # the first steps are slow for both, while their memory grows


class PerImage(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, split: Split) -> None:
        self.split = split
        steps = [transforms.RandomCrop(32, 2), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        return self.transform(Image.fromarray(self.split.pixels[row].numpy())), self.split.labels[row]


def training() -> Iterator[Row]:
    """The `quick` network on full-size images. The peer goes first, since our allocator setting cannot be undone."""
    recipe, cpu = load_recipe("quick", [f"epochs={EPOCHS}", "augmentation.small_until=0"]), torch.device("cpu")
    split = Split(torch.randint(256, (IMAGES, 32, 32, 3), dtype=torch.uint8), torch.randint(10, (IMAGES,)))
    network = with_direct_convolutions(build_network(recipe.network, 10, 32))
    optimizer, usual = torch.optim.AdamW(network.parameters()), []
    for _ in range(EPOCHS):
        started = time.perf_counter()
        for images, labels in DataLoader(PerImage(split), recipe.batch_size, shuffle=True):
            functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
            optimizer.zero_grad()
        usual.append(IMAGES / (time.perf_counter() - started))

    keep_freed_memory()
    data = TrainingData(list("0123456789"), split, split[:8], None, load_bundle().metadata.origin.data)
    with tempfile.TemporaryDirectory() as folder:
        state = RunState(recipe=recipe, fingerprint="", curve=[])
        _, curve = fit_network(state, data, Path(folder) / "checkpoint", Process(cpu), Progress())
    ours = statistics.median(epoch.images_per_second for epoch in curve)
    yield Row("Training", ours, "DataLoader, float32", statistics.median(usual), "images a second")

    with FlopCounterMode(display=False) as counter:
        network(torch.rand(2, 3, 32, 32)).sum().backward()
    matrix = torch.randn(2048, 2048, dtype=fast_dtype(cpu))
    (seconds,) = median_seconds(lambda: matrix @ matrix, rounds=3)
    useful, peak = ours * counter.get_total_flops() / 2, 2 * len(matrix) ** 3 / seconds
    peer = f"A large {str(matrix.dtype).removeprefix('torch.')} matrix product"
    yield Row("Training, counted as direct convolutions", useful / 1e9, peer, peak / 1e9, "GFLOP/s")
