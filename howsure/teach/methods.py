"""What differs between the recipes that can be taught: how photos are embedded, and how a model is fitted to them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from howsure.engine import Engine
from model.bundle.storage import Bundle
from model.networks.inspection import InspectionNetwork
from model.networks.ood_score import NearestClass
from model.networks.pretrained import Head
from model.scorer import Runner, Scores
from training.data.decoding import pixel_batches
from training.data.labels.names import match_key
from training.data.manifest import Manifest, Row, labels_of
from training.data.sources import File
from training.distributed import Process
from training.fit_result import FitResult
from training.inspection.train_memory import (
    MIN_GOOD_PHOTOS,
    cut_backbone_for,
    fit_on_patches,
    patches_of,
    scores_of_patches,
)
from training.pretrained.embeddings import embed_files, synthetic_embeddings
from training.pretrained.head import fit_on_rows, scores_of
from training.pretrained.look_alikes import with_look_alikes
from training.pretrained.train_head import backbone_for, fit_on_embeddings
from training.progress import Progress
from training.recipe import InspectionRecipe, PretrainedRecipe

Images = Sequence[tuple[File, bytes]]  # each with its picture's digest


class Method(ABC):
    """A recipe's steps. It keeps each picture's embedding by its digest, so that a refit needs no device."""

    recipe: PretrainedRecipe

    def __init__(self, engine: Engine, device: torch.device) -> None:
        self.engine = engine
        self.device = device
        self.embeddings: dict[bytes, Tensor] = {}

    def embed(self, images: Images) -> None:
        """Embed the files whose pictures are new. All work on the device takes its turn on the engine's thread."""
        if new := [(file, digest) for file, digest in images if digest not in self.embeddings]:
            found = self.engine.in_turn(partial(self._embed_on_device, new)).result()
            self.embeddings.update(zip((digest for _, digest in new), found, strict=True))

    def stacked(self, digests: Sequence[bytes]) -> Tensor:
        return torch.stack([self.embeddings[digest] for digest in digests])

    def guide(self, rows: Sequence[Row]) -> Head | None:
        """Fit a head on these rows alone, to pick close calls with. Without one, the pile is in random order."""
        return None

    @abstractmethod
    def _embed_on_device(self, images: Images) -> Tensor: ...

    @abstractmethod
    def fit(self, manifest: Manifest, normal: str | None = None) -> FitResult | None:
        """Fit a model as `train` does, or return None while photos are lacking. `normal` is the class of good parts."""

    @abstractmethod
    def scores(self, digests: Sequence[bytes], bundle: Bundle) -> Scores: ...

    @abstractmethod
    def direction(self, digest: bytes) -> Tensor:
        """Describe a picture by one vector, for finding its look-alikes before there is any model."""


class Classification(Method):
    def __init__(self, recipe: PretrainedRecipe, engine: Engine, device: torch.device, progress: Progress) -> None:
        super().__init__(engine, device)
        self.extractor, self.recipe = backbone_for(recipe, progress)
        self._synthetic = engine.in_turn(
            partial(synthetic_embeddings, self.extractor, self.recipe.preprocessing, device, Progress())
        )

    def _embed_on_device(self, images: Images) -> Tensor:
        return embed_files(images, self.extractor, self.recipe.preprocessing, Process(self.device), Progress())

    def _of_rows(self, rows: Sequence[Row]) -> Tensor:
        return self.stacked([row.digest for row in rows])

    def fit(self, manifest: Manifest, normal: str | None = None) -> FitResult | None:
        if len(manifest.classes) < 2:
            return None
        embeddings = self._of_rows(manifest.of("train"))
        if self.recipe.data.finds_look_alikes:
            manifest = with_look_alikes(manifest, manifest.of("train"), embeddings, self.extractor.spec)
        synthetic = self._synthetic.result()
        return fit_on_embeddings(manifest, self.recipe, self.extractor, embeddings, synthetic, self._of_rows)

    def guide(self, rows: Sequence[Row]) -> Head | None:
        if len(classes := sorted({row.label for row in rows})) < 2:
            return None
        labels, weights = labels_of(rows, classes), torch.ones(len(rows))
        return fit_on_rows(self.extractor.spec, self._of_rows(rows), labels, weights, torch.arange(len(rows)))[0]

    def scores(self, digests: Sequence[bytes], bundle: Bundle) -> Scores:
        assert isinstance(bundle.network.classify, Head) and isinstance(bundle.ood_score, NearestClass)
        return scores_of(self.stacked(digests), bundle.network.classify, bundle.ood_score)

    def direction(self, digest: bytes) -> Tensor:
        return self.embeddings[digest][-self.extractor.spec.last_width :]


class Inspection(Method):
    """A picture's embedding is all its patches."""

    recipe: InspectionRecipe

    def __init__(self, recipe: InspectionRecipe, engine: Engine, device: torch.device, progress: Progress) -> None:
        super().__init__(engine, device)
        self.extractor, self.recipe = cut_backbone_for(recipe, progress)

    def _embed_on_device(self, images: Images) -> Tensor:
        runner = Runner(self.extractor, 1, self.device)
        batches = pixel_batches(images, self.recipe.preprocessing, 1, Progress())
        return torch.cat([patches_of(runner, pixels) for pixels in batches])

    def fit(self, manifest: Manifest, normal: str | None = None) -> FitResult | None:
        if sum(match_key(row.label) == match_key(normal or "") for row in manifest.of("train")) < MIN_GOOD_PHOTOS:
            return None
        recipe = self.recipe.model_copy(update={"data": self.recipe.data.model_copy(update={"normal": normal})})
        return fit_on_patches(manifest, recipe, self.extractor, lambda rows: (self.embeddings[r.digest] for r in rows))

    def scores(self, digests: Sequence[bytes], bundle: Bundle) -> Scores:
        assert isinstance(bundle.network, InspectionNetwork)
        return scores_of_patches(bundle.network, (self.embeddings[digest] for digest in digests))

    def direction(self, digest: bytes) -> Tensor:
        return self.embeddings[digest].mean(0)
