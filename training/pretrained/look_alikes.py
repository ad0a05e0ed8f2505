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
from training.data.copies.groups import Numbers, connected, merged
from training.data.copies.scenes import SceneKind
from training.data.manifest import Manifest, Row, hashes_of, labels_of, subjects_of
from training.pretrained.standardising import float_rows, moments, standardising_scale

BLOCK = 1024
MIN_COSINE = 0.4  # the least cosine that links two images
CLOSE_COSINE = 0.7  # a link with a lower cosine than this is loose, and may not make a large subject
MAX_LOOSE = 30  # images. In a large class, loose links would chain all that are of one type.
NEIGHBOURS = 4  # the most loose links that an image gets within one block of images
CHANCE_LINKS = 0.25  # the number of links that chance alone should give an image
SCENE_MARGIN = 0.2  # in a shared scene, how far look-alikes must beat an image's usual best match in another class
# Limits on an image's squared distance to its class's mean, over that to the nearest other class's mean:
ONE_SCENE = 1 / 3  # a class is one scene if its median is under this
IN_SCENE = 1 / 2  # and then an image is of that scene if it is under this
SAME_LAYOUT = 0.2  # the mean correlation between the hashes of one scene's frames; for other photos it is near 0
Features = Callable[[Tensor], Tensor]  # from row numbers to a vector for each


def with_look_alikes(manifest: Manifest, rows: Sequence[Row], embeddings: Tensor, spec: PretrainedSpec) -> Manifest:
    """Return the manifest with the subjects of `rows` merged where their embeddings look alike."""
    layouts = torch.from_numpy(np.unpackbits(hashes_of(rows)[:, :BIT_BYTES], axis=1))
    shared = torch.tensor([row.scene == SceneKind.SHARED for row in rows])
    subjects = find_subjects(spec, embeddings, labels_of(rows, manifest.classes), subjects_of(rows), layouts, shared)
    return manifest.with_subjects(rows, subjects.tolist())


def find_subjects(
    spec: PretrainedSpec,
    embeddings: Tensor,
    labels: Tensor,
    known: Tensor,
    layouts: Tensor,
    shared: Tensor | None = None,
) -> Tensor:
    """Merge the `known` subjects where their images look alike. Each gets the lowest of the numbers that it had.

    Two images of a class look alike where they differ from its mean in the same way, more than images of different
    classes ever do. `layouts` are their hashes' bits, and `shared` marks those in a scene that the classes share.
    """
    count = len(labels)
    (centre,), variance = moments(embeddings, torch.arange(count), torch.zeros_like(labels), torch.ones(count) / count)
    scale = standardising_scale(spec, variance)

    def features(rows: Tensor) -> Tensor:
        return float_rows(embeddings, rows).sub_(centre).mul_(scale)

    labels = labels.unique(return_inverse=True)[1]
    members = labels.argsort(stable=True).split(labels.bincount().tolist())
    sums = torch.stack([torch.stack([features(part).sum(0) for part in rows.split(BLOCK)]).sum(0) for rows in members])
    means = sums / labels.bincount()[:, None]

    def directions(rows: Tensor) -> Tensor:
        return functional.normalize(features(rows).sub_(means.index_select(0, labels[rows])))

    sample = torch.arange(count)[:: 1 + count // BLOCK]
    sampled = directions(sample)
    cosines = sampled @ sampled.T
    across_classes = cosines[labels[sample, None] < labels[sample]].numpy()
    limits = np.quantile(
        across_classes if len(across_classes) else [0], [1 - CHANCE_LINKS / len(rows) for rows in members]
    )
    usual_best_across = cosines.masked_fill(labels[sample, None] == labels[sample], 0).amax(1).median().item()
    alike = torch.arange(count)
    for label, (rows, limit) in enumerate(zip(members, limits, strict=True)):
        if shared is not None and shared[rows].float().mean() > 0.5:
            # A look that the other classes have too, such as a part's colour or the light, gives no label away.
            numbers = _linked(directions, rows, max(MIN_COSINE, limit, usual_best_across + SCENE_MARGIN))
        else:
            numbers = _linked(directions, rows, max(MIN_COSINE, limit))
            numbers = merged(numbers, _own_scene(features, rows, layouts[rows], means, label))
        alike[rows] = count * label + torch.as_tensor(numbers).long()
    return merge_subjects(known, alike, labels)


def merge_subjects(known: Tensor, alike: Tensor, labels: Tensor) -> Tensor:
    """Merge the `known` subjects of images that share a number in `alike`. Each takes the lowest number that it had."""
    classes = int(labels.max()) + 1
    # A named subject with several classes, such as one person's hand, would chain all the others to it.
    subjects, place = known.unique(return_inverse=True)
    has_several_classes = ((place * classes + labels).unique() // classes).bincount()[place] > 1
    found = torch.as_tensor(merged(known, torch.where(has_several_classes, -1 - place, alike))).long()
    return subjects.new_zeros(len(known)).scatter_reduce(0, found, known, "amin", include_self=False)[found]


def _own_scene(features: Features, rows: Tensor, layouts: Tensor, means: Tensor, label: int) -> Numbers:
    """Give one number to the images of a class that is mostly one scene, and so has that scene as its mean.

    Its images lie closely around the mean. Unlike those of a class that is merely easy, they also have one layout.
    """
    numbers = np.arange(len(rows))
    if len(means) < 2 or len(rows) < 3 or _mean_correlation(layouts) <= SAME_LAYOUT:
        return numbers
    distances = torch.cat([torch.cdist(features(part), means).square() for part in rows.split(BLOCK)])
    own = distances[:, label] * len(rows) / (len(rows) - 1)
    ratio = own / distances.index_fill(1, torch.tensor(label), torch.inf).amin(1)
    return np.where(ratio < IN_SCENE, -1, numbers) if ratio.median() < ONE_SCENE else numbers


def _mean_correlation(bits: Tensor) -> float:
    """Compute the mean correlation over all pairs of rows."""
    return float(((2 * bits.float() - 1).sum(0).square().mean() - len(bits)) / (len(bits) * (len(bits) - 1)))


def _linked(directions: Features, rows: Tensor, limit: float) -> Numbers:
    """Give one number to rows that cosines above `limit` link. One block of pairs is in memory at a time.

    Close links always join. The others join, closest first, only while the group stays small.
    """
    numbers = np.arange(len(rows))
    places = np.split(np.arange(len(rows)), range(BLOCK, len(rows), BLOCK))
    blocks = [directions(rows[part]).half() for part in places]
    loose: list[tuple[float, int, int]] = []
    for a, b in combinations_with_replacement(range(len(places)), 2):
        cosines = blocks[a].float() @ blocks[b].float().T
        one = numbers[places[a]]
        other = numbers[places[b]]
        first, second = np.nonzero((cosines > max(CLOSE_COSINE, limit)).numpy() & (one[:, None] != other))
        numbers = connected(np.stack([one[first], other[second]], axis=1), len(rows))[numbers]
        joined = torch.from_numpy(numbers[places[a], None] == numbers[places[b]])
        values, nearest = (x.numpy() for x in cosines.masked_fill_(joined, -1).topk(min(NEIGHBOURS, len(other))))
        near = values > limit
        loose += zip(values[near], places[a][near.nonzero()[0]], places[b][nearest[near]], strict=True)
    groups = DisjointSet(range(len(rows)))
    sizes = np.bincount(numbers)
    for _, *ends in sorted(loose, reverse=True):
        one, other = (groups[numbers[end]] for end in ends)
        if (size := sizes[one] + sizes[other]) <= MAX_LOOSE and groups.merge(one, other):
            sizes[groups[one]] = size
    return np.array([groups[number] for number in numbers])
