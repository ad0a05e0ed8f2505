"""Which waiting photos to ask about, and in what order.

Photos that a model picks are easier or harder than most, so they cannot measure it. A random share of the pile is
therefore kept out of its choices, and is asked about at intervals.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from howsure.teach.methods import Method
from model.bundle.storage import Bundle
from model.networks.pretrained import Head
from model.prediction import Verdict, judge
from training.data.manifest import Row

BLOCK = 256  # pictures are scored so many at a time
LIKELIEST = 4  # classes are offered for a photo, if they have no number key
GUIDE_PHOTOS = 1000  # are enough to pick close calls with, and are quick to fit
SPREAD = 200  # the first so many are kept apart; the model is refitted long before they are labelled
ALIKE = 0.3  # the cosine between standardised embeddings


class Suggestion(NamedTuple):
    likeliest: list[str]  # classes, in order
    probability: float  # of the first
    verdict: Verdict


@dataclass(frozen=True)
class Ranking:
    """The waiting photos that have been embedded, by their paths."""

    random: dict[str, int] = field(default_factory=dict)  # the random share, with each one's place in it
    others: list[str] = field(default_factory=list)  # in the order that teaches most
    suggestions: dict[str, Suggestion] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)  # of all of them, one for each row of `directions`
    directions: Tensor = field(default_factory=lambda: torch.zeros(0, 1))  # unit vectors, near for look-alikes

    def is_model_chosen(self, path: str) -> bool:
        """Say whether a label for this photo is no fair sample. Until any photo is ranked, all are asked at random."""
        return bool(self.paths) and path not in self.random

    def due(self, model_chosen: int) -> list[str]:
        """List the random photos to ask about now, given how many of the model's choices have been labelled."""
        return [path for path, place in self.random.items() if place < random_photos_needed(model_chosen)]

    def look_alikes(self, path: str) -> list[str]:
        """List the photos outside the random share, with the nearest to this one first.

        A random photo has none: with its nearest neighbours labelled, it would be easier than a new photo is.
        """
        if path in self.random or path not in self.paths:
            return []
        likeness = self.directions @ self.directions[self.paths.index(path)]
        nearest = (self.paths[row] for row in likeness.topk(min(SPREAD, len(likeness))).indices.tolist())
        return [other for other in nearest if other != path and other not in self.random]


def random_photos_needed(photos: int) -> int:
    """Say how many random photos it takes to measure a model of so many: 30 for 100, and 300 for 10,000."""
    return math.ceil(3 * math.sqrt(photos))


def random_share_size(photos: int) -> int:
    """Say how many of a folder's photos are set aside. A small one spares fewer, such as 20 of 100, or 9 of 30."""
    return min(random_photos_needed(photos), round(photos**0.65))


def rank_pile(waiting: dict[str, bytes], labelled: Sequence[Row], bundle: Bundle | None, method: Method) -> Ranking:
    """Divide the pile into the random share and the others, given the digest of each waiting photo.

    The random share is the lowest digests of the whole folder, so a label changes no other photo's place in it.
    """
    if not waiting:
        return Ranking()
    digests = {*waiting.values(), *(row.digest for row in labelled)}
    places = {digest: place for place, digest in enumerate(sorted(digests)[: random_share_size(len(digests))])}
    paths = sorted(waiting, key=waiting.__getitem__)
    random = {path: places[waiting[path]] for path in paths if waiting[path] in places}
    others = [path for path in paths if path not in random]
    # Close calls lie where the model has few photos. If the photos that measure it helped to pick them, each of those
    # would be left out of a region that was then never filled, and the accuracy would come out too low.
    if others and (guide := method.guide([row for row in labelled if row.is_model_chosen][:GUIDE_PHOTOS])):
        order = _closest_calls_first([waiting[path] for path in others], guide, method)
        others = [others[number] for number in order]
    found = _suggest([waiting[path] for path in paths], bundle, method) if bundle else ()
    directions = torch.stack([method.direction(waiting[path]) for path in paths]).float()
    return Ranking(random, others, dict(zip(paths, found, strict=False)), paths, functional.normalize(directions))


def _suggest(digests: list[bytes], bundle: Bundle, method: Method) -> Iterator[Suggestion]:
    classes = bundle.metadata.classes
    for block in _blocks(digests):
        judged = judge(method.scores(block, bundle), bundle.metadata.calibration)
        chances, numbers = (part.tolist() for part in judged.probabilities.topk(min(len(classes), LIKELIEST)))
        for likeliest, (chance, *_), verdict in zip(numbers, chances, judged.verdicts, strict=True):
            yield Suggestion([classes[number] for number in likeliest], chance, verdict)


def _closest_calls_first(digests: list[bytes], guide: Head, method: Method) -> list[int]:
    first, second = torch.cat([guide(method.stacked(block)) for block in _blocks(digests)]).topk(2).values.T
    order = (first - second).argsort(stable=True).tolist()
    features = guide.standardise(method.stacked([digests[number] for number in order[:SPREAD]]))
    return [order[row] for row in spread_out(features)] + order[SPREAD:]


def _blocks(digests: list[bytes]) -> Iterator[list[bytes]]:
    return (digests[start : start + BLOCK] for start in range(0, len(digests), BLOCK))


def spread_out(features: Tensor) -> list[int]:
    """Reorder row numbers so that a photo which looks like one before it comes last."""
    directions = functional.normalize(features)
    alike = directions @ directions.T > ALIKE
    put_off = torch.zeros(len(directions), dtype=torch.bool)
    for row in range(len(directions)):
        if not put_off[row]:
            put_off[row + 1 :] |= alike[row, row + 1 :]
    return put_off.argsort(stable=True).tolist()
