"""A frozen backbone with a memory of the patches of good parts, for finding flaws."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from model.networks.backbone import Backbone, BackboneSpec
from model.networks.network import Network
from model.networks.pretrained import LOGIT_SCALE
from model.record import Record

WORST_SHARE = 0.01  # a photo is judged by this share of its patches
DISTANCES = 3  # how many ways a `Memory` has to measure a patch


class InspectionSpec(Record):
    kind: Literal["inspection"] = "inspection"
    backbone: BackboneSpec
    depth: PositiveInt  # the blocks that are kept
    width: PositiveInt  # of a patch
    side: PositiveInt  # patches along a side of the image
    centres: PositiveInt
    normal: NonNegativeInt = 0  # the number of the class of good parts


def _worst(values: Tensor) -> torch.return_types.topk:
    return values.topk(math.ceil(WORST_SHARE * values.shape[-1]))


def mean_of_worst(values: Tensor) -> Tensor:
    """Average the highest values along the last axis, which has one for each place."""
    return _worst(values).values.mean(-1)


class Memory(nn.Module):
    """What the patches of good parts look like: cluster centres, and the mean patch at each place."""

    centres: Tensor
    place_means: Tensor

    def __init__(self, centres: Tensor, place_means: Tensor) -> None:
        super().__init__()
        self.register_buffer("centres", centres)
        self.register_buffer("place_means", place_means)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Compare patches of unit length, (N, places, width), with the memory. Return distances and an embedding.

        Let c be a patch's squared distance to the nearest centre, p that to the mean patch at its place, and v the
        variance of good patches at that place. The distances, (N, DISTANCES, places), are:

        - c, which finds a patch that looks wrong wherever it lies;
        - p / (v + the mean of v), which finds a missing or misplaced piece, whose patches look ordinary;
        - c + p, which finds a faint flaw that stands out in neither alone.

        The embedding, (N, width), is the mean of the patches with the highest c. A fault is named from it.
        """
        from_centre = 2 - 2 * (patches @ self.centres.T).amax(2)
        from_place = (patches - self.place_means).square().sum(2)
        variance = (1 - self.place_means.square().sum(1)).clamp_min(1e-6)  # since each patch has unit length
        distances = torch.stack([from_centre, from_place / (variance + variance.mean()), from_centre + from_place], 1)
        farthest = _worst(from_centre).indices[..., None].expand(-1, -1, patches.shape[2])
        return distances, patches.gather(1, farthest).mean(1)


class KnownFaults(nn.Module):
    """A linear detector of each fault's patches, and a linear classifier that names a fault from its embedding."""

    mean: Tensor  # of good patches
    whitening: Tensor  # evens out the ways in which good patches vary
    detectors: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("whitening", torch.zeros(width, width))
        self.register_buffer("detectors", torch.zeros(width, classes - 1))
        self.register_buffer("weight", torch.zeros(width, classes))
        self.register_buffer("bias", torch.zeros(classes))

    def detect(self, patches: Tensor) -> Tensor:
        """Score each patch for each fault, as (N, faults, places)."""
        return (patches @ self.detectors - self.mean @ self.detectors).mT

    def directions(self, embeddings: Tensor) -> Tensor:
        """Find the direction in which each embedding departs from good patches, after whitening."""
        return functional.normalize((embeddings - self.mean) @ self.whitening)

    def forward(self, embeddings: Tensor) -> Tensor:
        return LOGIT_SCALE * (self.directions(embeddings) @ self.weight + self.bias)


class InspectionNetwork(Network):
    """Finds flaws, and names those that are a known fault, which is a class of flaw that it was taught.

    Its logits assume that there is a flaw. The normal class's logit stands for a flaw that is no known fault.
    """

    # A signal is one of the memory's distances, or one fault's detector. Each is standardised by how the worst places
    # of held-out good photos score on it.
    good_mean: Tensor
    good_deviation: Tensor

    def __init__(self, spec: InspectionSpec, classes: int, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.classes = classes
        self.backbone = backbone or Backbone(spec.backbone, depth=spec.depth)
        self.memory = Memory(torch.zeros(spec.centres, spec.width), torch.zeros(spec.side**2, spec.width))
        self.faults = KnownFaults(spec.width, classes) if classes > 1 else None
        self.register_buffer("good_mean", torch.zeros(DISTANCES + classes - 1, 1))
        self.register_buffer("good_deviation", torch.ones(DISTANCES + classes - 1, 1))

    def patches(self, images: Tensor) -> Tensor:
        """Return the backbone's patches at unit length, (N, places, width)."""
        return functional.normalize(self.backbone.patches(images).flatten(2).mT.float(), dim=2)

    def anomaly_map(self, signals: Tensor) -> Tensor:
        """Give each place the highest of its standardised signals, which are (N, signals, places), as a map."""
        standardised = (signals - self.good_mean) / self.good_deviation
        return standardised.amax(1).view(-1, 1, self.spec.side, self.spec.side)

    def maps_of(self, patches: Tensor) -> list[Tensor]:
        """Return the anomaly map, and the embedding as a map of one place."""
        signals, embeddings = self.memory(patches)
        if self.faults:
            signals = torch.cat([signals, self.faults.detect(patches)], 1)
        return [self.anomaly_map(signals), embeddings[:, :, None, None]]

    def features(self, images: Tensor) -> list[Tensor]:
        patches = self.patches(images)
        with torch.autocast(images.device.type, enabled=False):
            return self.maps_of(patches)

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        embeddings = maps[1].flatten(1)
        return self.faults(embeddings) if self.faults else torch.zeros_like(embeddings[:, :1])

    def evidence(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """Return the anomaly map, which is the same whichever classes are compared."""
        return maps[0]


class WorstPlaces(nn.Module):
    """The OOD score of a part. It is higher the more ordinary the worst places of its anomaly map are."""

    def forward(self, maps: Sequence[Tensor], logits: Tensor) -> Tensor:
        return -mean_of_worst(maps[0].flatten(1))
