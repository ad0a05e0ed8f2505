"""Comparing the pixels of pictures whose hashes match. Two pictures are the same if no small region differs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from model.bundle.private import Thumbnails
from model.images.perceptual_hash import SIDE
from training.data.copies.groups import Numbers, connected, members_of

MAX_DIFFERENCE = 8  # grey levels, in any cell of two thumbnails of one picture
MAX_MEAN_DIFFERENCE = 2  # and over all the cells, since a copy keeps the light as it was
# Brightness and two colour differences. Colour counts half, since JPEG keeps less of it.
CHANNELS = np.array([[0.299, 0.587, 0.114], [-0.085, -0.165, 0.25], [0.25, -0.21, -0.04]], np.float32).T
COARSE_SIDE, PIXELS_A_CELL = 8, 4  # after resizing or compressing, a cell needs this many pixels a side to be steady
SAVED_AGAIN = 0.3  # the root mean square difference that saving with the same settings makes; sensor noise makes more
MAX_RANGE = 10  # grey levels, over all the repeated frames of one subject
NEIGHBOURS, COMPONENTS, SAMPLE, BLOCK = 4, 10, 512, 256
INVERSE_POSE = [0, 1, 2, 3, 4, 6, 5, 7]


class Match(NamedTuple):
    """Two pictures between which no region differs."""

    difference: float  # root mean square
    first: int
    second: int
    pose: int  # of the second


def find_matches(thumbnails: Thumbnails, groups: Numbers) -> list[Match]:
    """Find the matching pairs within each group, mirrors and quarter turns included. The closest come first."""
    pairs = [np.zeros((0, 2), np.intp)]
    pairs += [members[_candidates(thumbnails, members)] for members in members_of(groups, at_least=2)]
    first, second = np.concatenate(pairs).T
    saved_alike = thumbnails["encoding"][first] == thumbnails["encoding"][second]
    supported = np.minimum(thumbnails["side"][first], thumbnails["side"][second]) // PIXELS_A_CELL
    sides = np.where(saved_alike, SIDE, 2 ** np.log2(supported.clip(COARSE_SIDE, SIDE)).astype(int))
    matches: list[Match] = []
    for members in members_of(sides):
        for part in np.split(members, range(BLOCK, len(members), BLOCK)):
            matches += _confirm(thumbnails["rgb"], first[part], second[part], sides[part[0]])
    return sorted(matches)


def copy_numbers(thumbnails: Thumbnails, matches: list[Match], *, turned: bool) -> Numbers:
    """Give one number to each picture and its copies, and with `turned` to its mirrors and quarter turns too.

    Two frames of a still scene match as closely as a copy does. But a camera saves its frames alike, and a copy that
    differs at all was saved in another way. Of the pictures that were saved in one way, only the closest is a copy.
    """
    encodings = thumbnails["encoding"].tolist()
    taken: set[tuple[int, int, int]] = set()
    links = []
    for difference, first, second, pose in matches:
        roles = {(first, encodings[second], pose), (second, encodings[first], INVERSE_POSE[pose])}
        is_new_frame = encodings[first] == encodings[second] and not pose and difference > SAVED_AGAIN
        if not is_new_frame and taken.isdisjoint(roles) and (turned or not pose):
            taken |= roles
            links.append((first, second))
    return connected(links, len(thumbnails))


def repeat_numbers(thumbnails: Thumbnails, matches: list[Match], labels: Numbers) -> Numbers:
    """Give one number to the frames of a class that show the same thing in the same place and light.

    A class's frames that have a match are cut in two at the pixel that varies most, again and again, until no pixel
    varies much. So a still scene stays whole, and one that changes slowly does not chain into a single subject.
    """
    numbers = np.arange(len(thumbnails))
    matched = np.unique(np.array([(match.first, match.second) for match in matches], np.intp))
    parts = [matched[members] for members in members_of(labels[matched], at_least=2)]
    while parts:
        members = parts.pop()
        values = thumbnails["rgb"][members].reshape(len(members), -1)
        widest = values[:, np.ptp(values, axis=0).argmax()]
        if np.ptp(widest) <= MAX_RANGE:
            numbers[members] = members[0]
            continue
        margin = np.ptp(widest) // 4
        middle = np.unique(widest.clip(widest.min() + margin, widest.max() - margin))
        is_low = widest <= middle[np.diff(middle).argmax()]  # the largest gap lies between two different things
        parts += [part for part in (members[is_low], members[~is_low]) if len(part) > 1]
    return numbers


def _candidates(thumbnails: Thumbnails, members: Numbers) -> Numbers:
    """Pair each member with its few nearest, by principal components of the mean of its eight poses."""
    if len(members) <= 2 * NEIGHBOURS + 1:
        return np.argwhere(np.tri(len(members), k=-1))
    blocks = (_cells(thumbnails["rgb"][part], SIDE // 2) for part in np.array_split(members, 1 + len(members) // BLOCK))
    quarter = SIDE // 4  # the mean of the poses repeats itself beyond this
    folded = np.concatenate([sum(pose[..., :quarter, :quarter] for pose in _poses(block)) for block in blocks])
    folded = (folded - folded.mean(0)).reshape(len(members), -1)
    sample = folded[:: 1 + len(members) // SAMPLE]
    points = folded @ np.linalg.eigh(sample.T @ sample).eigenvectors[:, -COMPONENTS:]
    nearest = KDTree(points).query(points, 1 + NEIGHBOURS, eps=1)[1]
    pairs = np.stack([np.arange(len(members)).repeat(1 + NEIGHBOURS), nearest.ravel()], axis=1)
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)


def _confirm(rgb: NDArray[np.uint8], first: Numbers, second: Numbers, side: int) -> Iterator[Match]:
    """Compare pairs at `side` cells a side, each in the pose that fits best."""
    one, other = _cells(rgb[first], side), _cells(rgb[second], side)
    step = max(1, side // (2 * COARSE_SIDE))
    errors = np.array([np.abs(one[:, 0, ::step] - pose[:, ::step]).sum((1, 2)) for pose in _poses(other[:, 0])])
    errors[1:] *= 2  # a symmetrical picture is taken to be upright
    best = errors.argmin(0)
    for pose, posed in enumerate(_poses(other)):
        chosen = np.flatnonzero(best == pose)
        differences = one[chosen] - posed[chosen]
        is_same = np.abs(differences).max((1, 2, 3)) <= MAX_DIFFERENCE
        is_same &= np.abs(differences[:, 0].mean((1, 2))) <= MAX_MEAN_DIFFERENCE
        sizes = np.sqrt(np.square(differences[is_same, 0]).mean((1, 2)))
        for size, pair in zip(sizes.tolist(), chosen[is_same], strict=True):
            yield Match(size, int(first[pair]), int(second[pair]), pose)


def _cells(rgb: NDArray[np.uint8], side: int) -> NDArray[np.float32]:
    """Convert (N, SIDE, SIDE, 3) bytes to (N, 3, side, side) means of brightness and colour."""
    cells = (CHANNELS.T @ rgb.reshape(len(rgb), -1, 3).swapaxes(1, 2)).reshape(-1, 3, SIDE, SIDE)
    while cells.shape[-1] > side:
        cells = (cells[..., ::2, ::2] + cells[..., ::2, 1::2] + cells[..., 1::2, ::2] + cells[..., 1::2, 1::2]) / 4
    return cells


def _poses(cells: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return the eight mirrors and quarter turns of the last two axes, the upright one first."""
    flips = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    return [turned[..., ::down, ::across] for turned in (cells, cells.swapaxes(-1, -2)) for down, across in flips]
