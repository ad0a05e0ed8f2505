"""Which waiting photos to ask about first. These are pure functions of embeddings and a head."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

SPREAD = 200  # the first so many are kept apart; the head is refitted long before they are labelled
ALIKE = 0.3  # the cosine between standardised embeddings


def margins(logits: Tensor) -> Tensor:
    first, second = logits.topk(2).values.T
    return first - second


def teaching_order(margin: Tensor, features: Callable[[Sequence[int]], Tensor]) -> list[int]:
    """The smallest margin first, but a photo that looks like one before it waits. `features` takes row numbers."""
    order = margin.argsort(stable=True).tolist()
    if not order:
        return []
    directions = functional.normalize(features(order[:SPREAD]))
    alike, put_off = directions @ directions.T > ALIKE, torch.zeros(len(directions), dtype=torch.bool)
    for place in range(len(directions)):
        if not put_off[place]:
            put_off[place + 1 :] |= alike[place, place + 1 :]
    return [order[place] for place in put_off.argsort(stable=True).tolist()] + order[SPREAD:]
