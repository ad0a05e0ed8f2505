"""Finding subjects from embeddings: bursts, frames of a video, augmented copies and one thing shot several times."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor
from torch.nn import functional

from model.images.perceptual_hash import BIT_BYTES
from model.networks.pretrained import PretrainedSpec
from training.data.manifest import Manifest, Row, hashes_of, labels_of, merged, subjects_of
from training.data.near_copies import connected
from training.pretrained.standardising import float_rows, moments, standardising_scale

BLOCK = 1024
FLOOR, CLOSE = 0.4, 0.7  # cosines between look-alikes
MAX_LOOSE = 30  # images. In a large class, loose links would chain all that are of one type.
NEIGHBOURS = 4  # loose links from an image to a block
STRANGERS = 0.25  # how many of its class an image would be linked to by chance
ONE_SCENE, IN_SCENE = 1 / 3, 1 / 2  # squared distance to its own class's mean, over that to the nearest other's
SAME_LAYOUT = 0.2  # the mean correlation between the hashes of one scene's frames; for other photos it is near 0


def with_look_alikes(manifest: Manifest, rows: Sequence[Row], embeddings: Tensor, spec: PretrainedSpec) -> Manifest:
    """Return the manifest with the subjects of `rows` merged where their embeddings look alike."""
    layouts = torch.from_numpy(np.unpackbits(hashes_of(rows)[:, :BIT_BYTES], axis=1))
    subjects = find_subjects(spec, embeddings, labels_of(rows, manifest.classes), subjects_of(rows), layouts)
    return manifest.with_subjects(rows, subjects.tolist())


def find_subjects(spec: PretrainedSpec, embeddings: Tensor, labels: Tensor, named: Tensor, layouts: Tensor) -> Tensor:
    """The known subjects, merged where their images look alike. Each gets the lowest of the numbers that it had.

    `layouts` are hash bits. Two images of a class look alike where they differ from its mean in the same way, more
    than images of different classes ever do. A class that is mostly one scene has that scene as its mean. It is told by
    how closely its images lie around that, and from a class that is merely easy by their all having one layout.
    """
    count = len(labels)
    (centre,), variance = moments(embeddings, torch.arange(count), torch.zeros_like(labels), torch.ones(count) / count)
    scale = standardising_scale(spec, variance)

    def features(rows: Tensor) -> Tensor:
        return float_rows(embeddings, rows).sub_(centre).mul_(scale)

    labels = labels.unique(return_inverse=True)[1]
    members = labels.argsort(stable=True).split(labels.bincount().tolist())
    means = torch.stack(
        [sum(features(part).sum(0) for part in rows.split(BLOCK)) / torch.tensor(len(rows)) for rows in members]
    )

    def directions(rows: Tensor) -> Tensor:
        return functional.normalize(features(rows).sub_(means.index_select(0, labels[rows])))

    sample = torch.arange(len(labels))[:: 1 + len(labels) // BLOCK]
    seen = directions(sample)
    strangers = (seen @ seen.T)[labels[sample, None] < labels[sample]].numpy()
    limits = np.quantile(strangers if len(strangers) else [0], [1 - STRANGERS / len(rows) for rows in members])
    alike = torch.arange(len(labels))
    for label, (rows, limit) in enumerate(zip(members, limits, strict=True)):
        numbers = _linked(directions, rows, max(FLOOR, limit))
        if len(members) > 1 and len(rows) > 2 and _agreement(layouts[rows]) > SAME_LAYOUT:
            distances = torch.cat([torch.cdist(features(part), means).square() for part in rows.split(BLOCK)])
            own = distances[:, label] * len(rows) / (len(rows) - 1)
            ratio = own / distances.index_fill(1, torch.tensor(label), torch.inf).amin(1)
            if ratio.median() < ONE_SCENE:
                numbers = merged(numbers, np.where(ratio < IN_SCENE, -1, np.arange(len(rows))))
        alike[rows] = len(labels) * label + torch.as_tensor(numbers).long()
    # A named subject with several classes, such as one person's hand, would chain all the others to it.
    subjects, place = named.unique(return_inverse=True)
    spans = ((place * len(members) + labels).unique() // len(members)).bincount()[place] > 1
    found = torch.as_tensor(merged(named, torch.where(spans, -1 - place, alike))).long()
    return subjects.new_zeros(len(labels)).scatter_reduce(0, found, named, "amin", include_self=False)[found]


def _agreement(bits: Tensor) -> float:
    """The mean correlation over all pairs."""
    return float(((2 * bits.float() - 1).sum(0).square().mean() - len(bits)) / (len(bits) * (len(bits) - 1)))


def _linked(directions: Callable[[Tensor], Tensor], rows: Tensor, limit: float) -> np.ndarray:
    """A number for each group. Close links always join; others, closest first, only while the group stays small.

    One block of pairs is in memory at a time.
    """
    numbers, places = np.arange(len(rows)), np.split(np.arange(len(rows)), range(BLOCK, len(rows), BLOCK))
    loose: list[tuple[float, int, int]] = []
    blocks = [directions(rows[part]).half() for part in places]
    for a, b in combinations_with_replacement(range(len(places)), 2):
        cosines = blocks[a].float() @ blocks[b].float().T
        one, other = numbers[places[a]], numbers[places[b]]
        first, second = np.nonzero((cosines > max(CLOSE, limit)).numpy() & (one[:, None] != other))
        numbers = connected(one[first], other[second], len(rows))[numbers]
        joined = torch.from_numpy(numbers[places[a], None] == numbers[places[b]])
        values, nearest = (x.numpy() for x in cosines.masked_fill_(joined, -1).topk(min(NEIGHBOURS, len(other))))
        near = values > limit
        loose += zip(values[near], places[a][near.nonzero()[0]], places[b][nearest[near]], strict=True)
    groups, sizes = DisjointSet(range(len(rows))), np.bincount(numbers)
    for _, *ends in sorted(loose, reverse=True):
        one, other = (groups[numbers[end]] for end in ends)
        if (size := sizes[one] + sizes[other]) <= MAX_LOOSE and groups.merge(one, other):
            sizes[groups[one]] = size
    return np.array([groups[number] for number in numbers])
