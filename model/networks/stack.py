"""Plain convolutional networks with no shortcuts, written as one string: baselines for the SE-ResNet."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from model.networks.convnet import ConvNet, ConvNorm
from model.record import Record

Rate = Annotated[float, Field(ge=0, lt=1)]


class StackSpec(Record):
    kind: Literal["stack"]
    # `c64` is a 3x3 convolution with 64 channels, and `pool` halves the map.
    layers: str = Field(pattern=r"^\s*((c[1-9]\d*\s+)+pool(\s+|$))+$")
    dense: list[PositiveInt] = []
    batch_norm_every: int = Field(default=1, ge=0)
    dropout: list[Rate] = Field(default=[0, 0], min_length=2, max_length=2)  # at the first place and at the last
    dropout_after: Literal["convolution", "pool"] = "pool"


class Stack(ConvNet):
    def __init__(self, spec: StackSpec, classes: int, size: int) -> None:
        super().__init__()
        groups = [[int(word[1:]) for word in group.split()] for group in spec.layers.split("pool")[:-1]]
        places = len(groups) if spec.dropout_after == "pool" else sum(map(len, groups))
        rates = iter(torch.linspace(spec.dropout[0], spec.dropout[1], places).tolist())
        self.widths = tuple(group[-1] for group in groups)
        self.stages = nn.ModuleList()
        channels = 3
        depth = 0
        for group in groups:
            stage = nn.Sequential()
            for width in group:
                normed = spec.batch_norm_every > 0 and depth % spec.batch_norm_every == 0
                stage.extend([ConvNorm(channels, width, normed), nn.ReLU()])
                if spec.dropout_after == "convolution":
                    stage.append(nn.Dropout(next(rates)))
                channels = width
                depth += 1
            stage.append(nn.MaxPool2d(2, ceil_mode=True))
            if spec.dropout_after == "pool":
                stage.append(nn.Dropout(next(rates)))
            self.stages.append(stage)
        self.classify = nn.Sequential(nn.Flatten())
        inputs = channels * math.ceil(size / 2 ** len(groups)) ** 2
        for width in spec.dense:
            self.classify.extend([nn.Linear(inputs, width), nn.ReLU()])
            inputs = width
        self.classify.append(nn.Linear(inputs, classes))

    def features(self, images: Tensor) -> list[Tensor]:
        maps = [(images - 0.5) * 4]  # about unit variance
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def head(self, maps: Sequence[Tensor]) -> Tensor:
        return self.classify(maps[-1].float())

    def contributions(self, maps: Sequence[Tensor], contrast: Tensor) -> Tensor:
        """Work out the gradient by hand: multiply the head's matrices, less the units that its ReLUs shut off."""
        last = maps[-1].float()
        outputs = list(accumulate(self.classify, lambda values, layer: layer(values), initial=last))[1:]
        gradients = contrast.expand(len(last), -1)
        for layer, output in reversed(list(zip(self.classify, outputs, strict=True))):
            if isinstance(layer, nn.Linear):
                gradients = gradients @ layer.weight
            elif isinstance(layer, nn.ReLU):
                gradients = gradients * (output > 0)
        return (gradients.view(last.shape) * last).sum(1, keepdim=True)
