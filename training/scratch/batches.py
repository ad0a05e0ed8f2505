"""One epoch of augmented batches, made on the device that holds the data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.networks.test_time_augmentation import as_images
from training.distributed import Process
from training.recipe import Recipe
from training.scratch.augmentation import augment, shrink
from training.scratch.cutmix import cutmix
from training.scratch.focal_loss import smooth_labels
from training.scratch.hard_images import HardImages
from training.scratch.schedule import StepSettings, settings_at
from training.scratch.training_data import TrainingData


@dataclass(frozen=True)
class Batch:
    step: int
    settings: StepSettings
    rows: Tensor  # of the training images, which come before any unrelated ones
    images: Tensor
    targets: Tensor


class Batches:
    """Makes the batches of a whole run, from images that stay on the device."""

    def __init__(self, data: TrainingData, recipe: Recipe, process: Process) -> None:
        self.recipe = recipe
        self.process = process
        self.classes = len(data.classes)
        self.pixels = data.train.pixels.to(process.device)
        self.labels = data.train.labels.to(process.device)
        self.unrelated = None if data.unrelated is None else data.unrelated.to(process.device)
        self.hard = HardImages(len(self.labels)).to(process.device)
        # The images that are left over are spread over the batches, so that none is too small for BatchNorm.
        self.per_epoch = max(1, len(self.labels) // recipe.batch_size)
        self.total = self.per_epoch * recipe.epochs
        self.main = self.per_epoch * recipe.main_epochs  # the steps before the polish

    def focus(self, epoch: int) -> float:
        """Return the share of this epoch's images that is drawn by how hard they are."""
        return self.recipe.polish.focus if epoch >= self.recipe.main_epochs else 0

    def epoch(self, number: int) -> Iterator[Batch]:
        """Yield this process's share of each batch of an epoch. Epochs count from 0."""
        rank = self.process.rank
        focus = self.focus(number)
        generator = np.random.default_rng([self.recipe.seed, number])
        drawn = self.hard.draw(focus, generator) if focus else generator.permutation(len(self.labels))
        order = torch.from_numpy(drawn).to(self.process.device)
        torch.manual_seed(int(generator.integers(2**31)) + rank)
        for step, rows in enumerate(order.tensor_split(self.per_epoch), number * self.per_epoch):
            yield self._batch(step, rows[rank :: self.process.count], number)
        if focus:
            self.hard.end_epoch(self.process)

    def observe(self, batch: Batch, logits: Tensor) -> None:
        """Note how hard the network found each image of a batch, if this epoch draws images by hardness."""
        if self.focus(batch.step // self.per_epoch):
            count = len(batch.rows)
            self.hard.observe(batch.rows, self.labels[batch.rows], logits[:count], batch.targets[:count])

    def _batch(self, step: int, rows: Tensor, epoch: int) -> Batch:
        """Augment the images of `rows`, make their targets, and add unrelated images where the recipe asks."""
        settings = settings_at(step, self.main, self.total, self.recipe, self.unrelated is not None)

        def augmented(pixels: Tensor, mirrored: Tensor | None = None) -> Tensor:
            images = augment(as_images(pixels), settings.augmentation, mirrored)
            return shrink(images) if settings.small else images

        # An image that comes once an epoch alternates between its mirrorings, which repeats less than a coin toss.
        images = augmented(self.pixels[rows], mirrored=None if self.focus(epoch) else (rows + epoch) % 2 == 1)
        targets = smooth_labels(functional.one_hot(self.labels[rows], self.classes).float(), settings.smoothing)
        if settings.augmentation.cutmix:
            images, targets = cutmix(images, targets, settings.augmentation.cutmix)
        if self.unrelated is not None and (extra := round(len(rows) * settings.unrelated)):
            # A uniform label is outlier exposure (Hendrycks et al., arXiv 1812.04606).
            drawn = self.unrelated[torch.randint(len(self.unrelated), (extra,), device=rows.device)]
            images = torch.cat([images, augmented(drawn)])
            label = 0 if settings.unlabelled else 1 / self.classes
            targets = torch.cat([targets, targets.new_full((extra, self.classes), label)])
        return Batch(step, settings, rows, images.contiguous(memory_format=torch.channels_last), targets)
