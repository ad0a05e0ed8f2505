"""What differs between the recipes that can be taught: how photos are embedded, and how a model is fitted to them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from howsure.engine import Engine
from model.bundle.storage import Bundle
from model.networks.ood_score import NearestClass
from model.networks.pretrained import Head
from model.scorer import Scores
from training.data.manifest import Manifest, Row, labels_of
from training.data.sources import File
from training.distributed import Process
from training.fit_result import FitResult
from training.pretrained.embeddings import embed_files, synthetic_embeddings
from training.pretrained.head import fit_on_rows, scores_of
from training.pretrained.look_alikes import with_look_alikes
from training.pretrained.train_head import backbone_for, fit_on_embeddings
from training.progress import Progress
from training.recipe import PretrainedRecipe


class Method:
    """The `pretrained` recipe. It keeps each picture's embedding by its digest, so a refit needs no device."""

    def __init__(self, recipe: PretrainedRecipe, engine: Engine, device: torch.device, progress: Progress) -> None:
        self.extractor, self.recipe = backbone_for(recipe, progress)
        self.engine = engine
        self.device = device
        self.embeddings: dict[bytes, Tensor] = {}

    def embed(self, images: Sequence[tuple[File, bytes]]) -> None:
        """Embed the files whose pictures are new. All work on the device takes its turn on the engine's thread."""
        if new := [(file, digest) for file, digest in images if digest not in self.embeddings]:
            found = self.engine.in_turn(lambda: self._embed_on_device(new)).result()
            self.embeddings.update(zip((digest for _, digest in new), found, strict=True))

    def _embed_on_device(self, images: Sequence[tuple[File, bytes]]) -> Tensor:
        return embed_files(images, self.extractor, self.recipe.preprocessing, Process(self.device), Progress())

    def fit(self, manifest: Manifest) -> FitResult | None:
        """Fit a model as `train` does, or return None if there are not the photos for one yet."""
        if len(manifest.classes) < 2:
            return None

        def embeddings_of(rows: Sequence[Row]) -> Tensor:
            return self.stacked([row.digest for row in rows])

        synthetic = self.engine.in_turn(
            lambda: synthetic_embeddings(self.extractor, self.recipe.preprocessing, self.device, Progress())
        )
        embeddings = embeddings_of(manifest.of("train"))
        if self.recipe.data.finds_look_alikes:
            manifest = with_look_alikes(manifest, manifest.of("train"), embeddings, self.extractor.spec)
        return fit_on_embeddings(manifest, self.recipe, self.extractor, embeddings, synthetic.result(), embeddings_of)

    def scores(self, digests: Sequence[bytes], bundle: Bundle) -> Scores:
        assert isinstance(bundle.network.classify, Head) and isinstance(bundle.ood_score, NearestClass)
        return scores_of(self.stacked(digests), bundle.network.classify, bundle.ood_score)

    def guide(self, rows: Sequence[Row]) -> Head | None:
        """Fit a head on these rows alone, to pick close calls with. It takes two classes."""
        if len(classes := sorted({row.label for row in rows})) < 2:
            return None
        embeddings, numbers = self.stacked([row.digest for row in rows]), torch.arange(len(rows))
        return fit_on_rows(self.extractor.spec, embeddings, labels_of(rows, classes), torch.ones(len(rows)), numbers)[0]

    def direction(self, digest: bytes) -> Tensor:
        """Describe what kind of thing a picture shows, for finding its look-alikes before there is any model."""
        return self.embeddings[digest][-self.extractor.spec.last_width :]

    def stacked(self, digests: Sequence[bytes]) -> Tensor:
        return torch.stack([self.embeddings[digest] for digest in digests])
