"""This process's place in a run that torchrun may have spread over several."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from model.device import describe
from model.errors import UserError


@dataclass(frozen=True)
class Process:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        """Say whether this is the first process, which alone reports and writes."""
        return self.rank == 0

    def synchronised(self, network: nn.Module) -> nn.Module:
        """Wrap a network so that its gradients are averaged over the processes."""
        return nn.parallel.DistributedDataParallel(network) if self.count > 1 else network

    def summed(self, values: Tensor) -> Tensor:
        """Add every other process's values to these, in place."""
        if self.count > 1:
            distributed.all_reduce(values)
        return values

    def gathered(self, value: Any) -> list[Any]:
        """Collect every process's value, by rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def agree(self, value: object, what: str) -> None:
        """Refuse to go on unless every process has the same value."""
        if any(other != value for other in self.gathered(value)):
            raise UserError(f"the processes do not see the same {what}")

    def describe(self, dtype: torch.dtype) -> str:
        """Name the hardware and the precision."""
        hardware = describe(self.device, dtype)
        return f"{hardware}, {self.count} processes" if self.count > 1 else hardware


@contextmanager
def joined(device: torch.device) -> Iterator[Process]:
    """Join the group of processes that torchrun started, if it started several."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Process(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # Imported later, as by timm, this would keep the group for good in its default arguments. The group's threads
    # would then outlive Python, and can abort a process that has finished, for which torchrun kills the others.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Process(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
