"""One epoch of augmented batches, made on the device that holds the data."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.views import as_images
from training.augmentation import augment, shrink
from training.cutmix import cutmix
from training.focal_loss import smooth_labels
from training.processes import Process
from training.recipe import Augmentation, Recipe
from training.splits import TrainingData


class Batches:
    def __init__(self, data: TrainingData, recipe: Recipe, process: Process) -> None:
        self.recipe, self.process, self.classes = recipe, process, len(data.classes)
        self.pixels, self.labels = data.train.pixels.to(process.device), data.train.labels.to(process.device)
        self.unrelated = None if data.unrelated is None else data.unrelated.to(process.device)
        self.augmentation = recipe.augmentation if recipe.augmentation.enabled else Augmentation(flip=False, shift=0)
        # The images that are left over are spread over the batches, so that none is too small for BatchNorm.
        self.per_epoch = max(1, len(self.labels) // recipe.batch_size)
        self.total, self.main = self.per_epoch * recipe.epochs, self.per_epoch * recipe.main_epochs

    def epoch(self, number: int) -> Iterator[tuple[int, Tensor, Tensor]]:
        """This process's share of each batch of epoch 0, 1, ...: the run's step, images and soft labels."""
        rank, device = self.process.rank, self.process.device
        generator = np.random.default_rng([self.recipe.seed, number])
        order = torch.from_numpy(generator.permutation(len(self.labels))).to(device)
        torch.manual_seed(int(generator.integers(2**31)) + rank)
        for step, rows in enumerate(order.tensor_split(self.per_epoch), number * self.per_epoch):
            yield step, *self._batch(rows[rank :: self.process.count], number, min(step, self.main - 1) / self.main)

    def _batch(self, rows: Tensor, epoch: int, progress: float) -> tuple[Tensor, Tensor]:
        settings = self.augmentation

        def changed(pixels: Tensor, mirrored: Tensor | None = None) -> Tensor:
            images = augment(as_images(pixels), settings, mirrored)
            return shrink(images) if progress < settings.small_until else images

        # Each image alternates between its two mirrorings, which repeats less than a coin toss does.
        images = changed(self.pixels[rows], mirrored=(rows + epoch) % 2 == 1)
        targets = functional.one_hot(self.labels[rows], self.classes).float()
        if progress < self.recipe.loss.smoothing_until:
            targets = smooth_labels(targets, self.recipe.loss.smoothing)
        if settings.cutmix:
            images, targets = cutmix(images, targets, settings.cutmix)
        extra = round(len(rows) * self.recipe.unrelated.share) if epoch < self.recipe.main_epochs else 0
        if self.unrelated is not None and extra and progress >= self.recipe.unrelated.start:
            # Outlier exposure (Hendrycks et al., arXiv 1812.04606): an unrelated image should favour no class.
            drawn = self.unrelated[torch.randint(len(self.unrelated), (extra,), device=rows.device)]
            images = torch.cat([images, changed(drawn)])
            targets = torch.cat([targets, targets.new_full((extra, self.classes), 1 / self.classes)])
        return images.contiguous(memory_format=torch.channels_last), targets
