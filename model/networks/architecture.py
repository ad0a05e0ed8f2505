"""From the description in a recipe or a bundle to modules with random weights."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from torch import nn

from model.networks.convnet import ConvNet
from model.networks.inspection import InspectionNetwork, InspectionSpec, WorstPlaces
from model.networks.network import Network
from model.networks.ood_score import NearestClass, OODNetwork
from model.networks.pretrained import Head, PretrainedNetwork, PretrainedSpec
from model.networks.se_resnet import ResNetSpec, SEResNet
from model.networks.stack import Stack, StackSpec


def _with_kind(table: Any) -> Any:
    return {"kind": "resnet"} | table if isinstance(table, dict) else table


ConvNetSpec = Annotated[ResNetSpec | StackSpec, Field(discriminator="kind"), BeforeValidator(_with_kind)]
Architecture = Annotated[
    ResNetSpec | StackSpec | PretrainedSpec | InspectionSpec, Field(discriminator="kind"), BeforeValidator(_with_kind)
]


def build_convnet(spec: ConvNetSpec, classes: int, size: int) -> ConvNet:
    return SEResNet(spec, classes) if isinstance(spec, ResNetSpec) else Stack(spec, classes, size)


def build(architecture: Architecture, classes: int, size: int) -> tuple[Network, nn.Module]:
    """Build a network and its OOD score."""
    if isinstance(architecture, InspectionSpec):
        return InspectionNetwork(architecture, classes), WorstPlaces()
    if isinstance(architecture, PretrainedSpec):
        head = Head(sum(architecture.widths), classes)
        return PretrainedNetwork(architecture, head), NearestClass(architecture, classes)
    network = build_convnet(architecture, classes, size)
    return network, OODNetwork(network.widths, classes)
