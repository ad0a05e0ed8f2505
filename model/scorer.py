"""The one way from pixels to scores: the network over all views, tuned for inference."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from model.cpu.packed import can_pack
from model.cpu.threads import worker_count, workers
from model.device import computing_in
from model.freezing import frozen_copy, serving_dtype
from model.networks.backbone import Backbone, backbone_of
from model.networks.network import Network
from model.networks.test_time_augmentation import as_images, take_views

# These bound memory, whatever the image size and the number of views. A CPU is no faster with more, and up to here the
# shipped network's maps stay under `allocator.REUSED_BYTES`.
PIXELS_A_PASS = {"cpu": 36 * 32 * 32, "mps": 192 * 32 * 32, "cuda": 3072 * 32 * 32}
BACKBONE_PIXELS_A_PASS = 2 * 224 * 224  # on a CPU. Two images share the cost of reading the weights from memory.
Result = TypeVar("Result")
# Networks that share a backbone share its frozen copy too, so that a newly fitted head is ready at once.
_FROZEN_BACKBONES = WeakKeyDictionary[Backbone, dict[tuple[object, ...], Backbone]]()


class Scores(NamedTuple):
    logits: Tensor  # (N, classes), before the temperature
    familiarity: Tensor  # (N,): the out-of-distribution (OOD) score, which is higher for a more familiar image

    @classmethod
    def joined(cls, parts: Iterable["Scores"]) -> "Scores":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def where(self, chosen: Tensor) -> "Scores":
        return Scores(self.logits[chosen], self.familiarity[chosen])

    def as_one_view(self) -> "Scores":
        """Add an axis of views."""
        return Scores(self.logits[:, None], self.familiarity[:, None])

    def averaged(self) -> "Scores":
        """Average over the second axis, which is that of the views."""
        return Scores(self.logits.mean(1), self.familiarity.mean(1))


class Runner(nn.Module):
    """A copy of a network that is fixed for inference on one device. A `portable` one uses only standard operations."""

    def __init__(
        self,
        network: Network,
        views: int,
        device: torch.device,
        dtype: torch.dtype | None = None,
        portable: bool = False,
    ) -> None:
        super().__init__()
        backbone = backbone_of(network)
        self.has_backbone = backbone is not None
        self.views = views
        self.device = device
        self.dtype = dtype or serving_dtype(network, device)
        self.workers = worker_count() if device.type == "cpu" else 1
        settings = device, self.dtype, can_pack(device, self.dtype) and not portable
        if backbone:
            copies = _FROZEN_BACKBONES.setdefault(backbone, {})
            copies[settings] = copies.get(settings) or frozen_copy(backbone, *settings)
            self.network: Network = copy.deepcopy(network, {id(backbone): copies[settings]}).eval().to(device)
        else:
            self.network = frozen_copy(network, *settings)

    def batch_size(self, side: int) -> int:
        """Return the number of images that keeps the device busy."""
        return self.workers * self._pass_size(side)

    def stream_size(self, side: int) -> int:
        """Return how many images to take at a time from a long run. Larger chunks leave the workers idle less often."""
        return 4 * self.batch_size(side)

    def _pass_size(self, side: int) -> int:
        """Return the number of images that go through the network together."""
        pixels = PIXELS_A_PASS[self.device.type]
        if self.device.type == "cpu" and self.has_backbone:
            if self.dtype != torch.float32:
                return 1  # or its rounding would make an answer depend on its batch
            pixels = BACKBONE_PIXELS_A_PASS
        return max(1, pixels // (self.views * side * side))

    def features(self, images: Tensor) -> list[Tensor]:
        with computing_in(self.dtype, self.device):
            return self.network.features(images.contiguous(memory_format=torch.channels_last))

    def in_passes(self, work: Callable[[Tensor], Result], pixels: Tensor) -> list[Result]:
        """Run `work` on any number of (S, S, 3) byte images, which it gets on the device a bounded part at a time."""

        @torch.inference_mode()
        def run(part: Tensor) -> Result:
            return work(as_images(part.to(self.device)))

        if self.workers == 1 or len(pixels) < self.workers:
            return list(map(run, pixels.split(self._pass_size(pixels.shape[1]))))
        rounds = math.ceil(len(pixels) / self.batch_size(pixels.shape[1]))
        return list(workers().map(run, pixels.tensor_split(min(len(pixels), rounds * self.workers))))


class Scorer(Runner):
    """A runner that gives logits and OOD scores."""

    def __init__(
        self,
        network: Network,
        ood_score: nn.Module,
        views: int,
        device: torch.device,
        dtype: torch.dtype | None = None,
        portable: bool = False,
    ) -> None:
        super().__init__(network, views, device, dtype, portable)
        self.ood_score = copy.deepcopy(ood_score).eval().requires_grad_(False).to(device)

    def forward(self, images: Tensor) -> tuple[Scores, list[Tensor]]:
        """Score each view of (N, 3, S, S) images in [0, 1]. Also return the features, as (N * views, C, h, w)."""
        maps = self.features(take_views(images, self.views).flatten(0, 1))
        logits = self.network.head(maps)
        by_image = (-1, self.views)
        return Scores(logits.unflatten(0, by_image), self.ood_score(maps, logits).unflatten(0, by_image)), maps

    def score_views(self, pixels: Tensor) -> Scores:
        """Score each view of each image, and return the scores on the CPU."""
        return Scores.joined(self.in_passes(lambda images: Scores(*(part.cpu() for part in self(images)[0])), pixels))

    def score(self, pixels: Tensor) -> Scores:
        """Score each image as the mean over its views."""
        return self.score_views(pixels).averaged()
