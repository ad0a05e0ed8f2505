"""Muon for the convolutions, Adam for the rest, and the schedule of their rates."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from training import recipe

MOMENTUM = 0.85


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step is made orthogonal (Jordan et al., 2024), for convolutions before a BatchNorm.

    Filters are held at unit length on average, so the rate is the share by which a step moves them.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float) -> None:
        super().__init__(parameters, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].mul_(MOMENTUM).add_(weight.grad)
                direction = weight.grad.add(velocity, alpha=MOMENTUM).permute(0, 2, 3, 1)  # as it lies in memory
                step = orthogonalise(direction.flatten(1)).view(direction.shape).permute(0, 3, 1, 2)
                weight.mul_(math.sqrt(len(weight)) / weight.norm()).sub_(step, alpha=group["lr"])


def orthogonalise(matrix: Tensor, steps: int = 4) -> Tensor:
    """Push every singular value towards 1 by Newton-Schulz iteration, with Muon's coefficients.

    A filter bank is some nine times as wide as it is tall, so the iteration runs on its small Gram matrix.
    """
    a, b, c = 3.4445, -4.7750, 2.0315
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    total = identity = torch.eye(len(gram), device=gram.device)
    for step in range(steps):
        factor = torch.addmm(a * identity + b * gram, gram, gram, alpha=c)
        total = factor @ total if step else factor
        if step < steps - 1:
            gram = factor @ gram @ factor
    return total @ matrix


def build_optimizers(network: nn.Module, settings: recipe.Optimizer) -> list[torch.optim.Optimizer]:
    """Make the optimizers that share out the network's parameters."""
    parameters = list(network.parameters())
    optimizers: list[torch.optim.Optimizer] = []
    if settings.kind == "muon":
        optimizers.append(Muon([p for p in parameters if p.ndim == 4], settings.muon_rate))
        parameters = [p for p in parameters if p.ndim != 4]
    adam = torch.optim.Adam if settings.kind == "adam" else torch.optim.AdamW
    return [*optimizers, adam(parameters, settings.rate, weight_decay=settings.weight_decay, foreach=True)]


def learning_rate_factor(step: int, main: int, total: int, settings: recipe.Recipe) -> float:
    """Give the share of the full learning rate for a step. After `main` steps, the schedule runs again, lower."""
    if step < main:
        return _scheduled(step, main, settings.optimizer)
    return settings.polish.rate * _scheduled(step - main, total - main, settings.optimizer)


def _scheduled(step: int, steps: int, settings: recipe.Optimizer) -> float:
    """Give the share of the learning rate at a step of one run of the schedule, with its warm-up."""
    progress = step / steps
    decay = {"linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2, "constant": 1}
    return min(1, (step + 1) / (settings.warmup * steps + 1)) * decay[settings.schedule]
