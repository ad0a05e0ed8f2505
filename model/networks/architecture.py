"""From the description in a recipe or a bundle to a network with random weights."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from model.networks.network import Network
from model.networks.se_resnet import ResNetSpec, SEResNet
from model.networks.stack import Stack, StackSpec


def _with_kind(table: Any) -> Any:
    return {"kind": "resnet"} | table if isinstance(table, dict) else table


Architecture = Annotated[ResNetSpec | StackSpec, Field(discriminator="kind"), BeforeValidator(_with_kind)]


def build_network(architecture: Architecture, classes: int, size: int) -> Network:
    if isinstance(architecture, ResNetSpec):
        return SEResNet(architecture, classes)
    return Stack(architecture, classes, size)
