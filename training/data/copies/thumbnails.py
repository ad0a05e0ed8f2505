"""Comparing the pixels of pictures whose hashes match. Two pictures are the same if no small region differs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from model.bundle.private import Thumbnails
from model.images.perceptual_hash import SIDE
from training.data.copies.groups import Numbers, connected, members_of

MAX_DIFFERENCE = 8  # two thumbnails of one picture differ by at most this many grey levels in any cell
MAX_MEAN_DIFFERENCE = 2  # and by at most this many on average, since a copy keeps the light as it was
# Brightness and two colour differences. Colour counts half, since JPEG keeps less of it.
CHANNELS = np.array([[0.299, 0.587, 0.114], [-0.085, -0.165, 0.25], [0.25, -0.21, -0.04]], np.float32).T
COARSE_SIDE = 8  # the fewest cells a side at which thumbnails are compared
PIXELS_A_CELL = 4  # after resizing or compressing, a cell needs this many pixels a side to be steady
MAX_RESAVE_RMS = 0.3  # saving again with the same settings changes a thumbnail less than this, and sensor noise more
MAX_RANGE = 10  # no pixel varies by more levels than this among the repeated frames of one subject
NEIGHBOURS = 4  # how many others each picture of a large group is compared with
COMPONENTS = 10  # the length of the descriptor by which those are found
PCA_SAMPLE = 512  # how many pictures its principal components are fitted on
BLOCK = 256  # how many thumbnails are converted to floats at a time
INVERSE_POSE = [0, 1, 2, 3, 4, 6, 5, 7]  # the pose that undoes each of `_poses`


class Match(NamedTuple):
    """Two pictures between which no region differs."""

    difference: float  # root mean square
    first: int
    second: int
    pose: int  # the mirror or turn of the second that fits the first; 0 is upright


def find_matches(thumbnails: Thumbnails, groups: Numbers) -> list[Match]:
    """Find the matching pairs within each group, mirrors and quarter turns included. The closest come first."""
    pairs = [np.zeros((0, 2), np.intp)]
    pairs += [members[_candidates(thumbnails, members)] for members in members_of(groups, at_least=2)]
    first, second = np.concatenate(pairs).T
    saved_alike = thumbnails["encoding"][first] == thumbnails["encoding"][second]
    # Pictures that were saved in different ways are compared only as finely as the smaller one allows.
    steady_side = np.minimum(thumbnails["side"][first], thumbnails["side"][second]) // PIXELS_A_CELL
    sides = np.where(saved_alike, SIDE, 2 ** np.log2(steady_side.clip(COARSE_SIDE, SIDE)).astype(int))
    matches: list[Match] = []
    for members in members_of(sides):
        for block in np.split(members, range(BLOCK, len(members), BLOCK)):
            matches += _confirm(thumbnails["rgb"], first[block], second[block], sides[block[0]])
    return sorted(matches)


def copy_ids(thumbnails: Thumbnails, matches: list[Match], *, turned: bool) -> Numbers:
    """Return a group id for each picture, shared with its copies, and with `turned` its mirrors and quarter turns.

    Two frames of a still scene match as closely as a copy does. But a camera saves its frames alike, and a copy that
    differs at all was saved in another way. Of the pictures that were saved in one way, only the closest is a copy.
    """
    encodings = thumbnails["encoding"].tolist()
    filled: set[tuple[int, int, int]] = set()  # each picture has one slot for a copy in each encoding and pose
    links = []
    for difference, first, second, pose in matches:
        is_new_frame = encodings[first] == encodings[second] and not pose and difference > MAX_RESAVE_RMS
        if is_new_frame or (pose and not turned):
            continue
        slots = {(first, encodings[second], pose), (second, encodings[first], INVERSE_POSE[pose])}
        if filled.isdisjoint(slots):
            filled |= slots
            links.append((first, second))
    return connected(links, len(thumbnails))


def repeated_frame_ids(thumbnails: Thumbnails, matches: list[Match], labels: Numbers) -> Numbers:
    """Return a group id for each picture, shared by the frames of a class that show one thing in one place and light.

    A class's matched frames begin as one cluster. While some pixel varies much within a cluster, its frames are divided
    into those where that pixel is darker and those where it is lighter. So a still scene stays whole, and one that
    changes slowly does not chain into a single subject.
    """
    ids = np.arange(len(thumbnails))
    matched = np.unique(np.array([(match.first, match.second) for match in matches], np.intp))
    clusters = [matched[members] for members in members_of(labels[matched], at_least=2)]
    while clusters:
        members = clusters.pop()
        pixels = thumbnails["rgb"][members].reshape(len(members), -1)
        levels = pixels[:, np.ptp(pixels, axis=0).argmax()]  # of the pixel that varies most
        if np.ptp(levels) <= MAX_RANGE:
            ids[members] = members[0]
            continue
        # Divide at the largest gap in the middle half of the range, which most likely lies between two things.
        margin = np.ptp(levels) // 4
        middle = np.unique(levels.clip(levels.min() + margin, levels.max() - margin))
        is_darker = levels <= middle[np.diff(middle).argmax()]
        clusters += [half for half in (members[is_darker], members[~is_darker]) if len(half) > 1]
    return ids


def _candidates(thumbnails: Thumbnails, members: Numbers) -> Numbers:
    """Shortlist the pairs in a group that are likely to match, by a descriptor that ignores mirrors and turns.

    The descriptor is the principal components of the mean of a picture's eight poses. A small group gives all pairs.
    """
    if len(members) <= 2 * NEIGHBOURS + 1:
        return np.argwhere(np.tri(len(members), k=-1))
    blocks = (_cells(thumbnails["rgb"][some], SIDE // 2) for some in np.array_split(members, 1 + len(members) // BLOCK))
    quarter = SIDE // 4  # the mean of the poses repeats itself beyond this
    folded = np.concatenate([sum(pose[..., :quarter, :quarter] for pose in _poses(block)) for block in blocks])
    folded = (folded - folded.mean(0)).reshape(len(members), -1)
    sample = folded[:: 1 + len(members) // PCA_SAMPLE]
    points = folded @ np.linalg.eigh(sample.T @ sample).eigenvectors[:, -COMPONENTS:]
    nearest = KDTree(points).query(points, 1 + NEIGHBOURS, eps=1)[1]
    pairs = np.stack([np.arange(len(members)).repeat(1 + NEIGHBOURS), nearest.ravel()], axis=1)
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)


def _confirm(rgb: NDArray[np.uint8], first: Numbers, second: Numbers, side: int) -> Iterator[Match]:
    """Yield the pairs that match at `side` cells a side, each in the pose that fits best."""
    one = _cells(rgb[first], side)
    other = _cells(rgb[second], side)
    step = max(1, side // (2 * COARSE_SIDE))
    errors = np.array([np.abs(one[:, 0, ::step] - pose[:, ::step]).sum((1, 2)) for pose in _poses(other[:, 0])])
    errors[1:] *= 2  # a symmetrical picture is taken to be upright
    best = errors.argmin(0)
    for pose, posed in enumerate(_poses(other)):
        chosen = np.flatnonzero(best == pose)
        differences = one[chosen] - posed[chosen]
        is_same = np.abs(differences).max((1, 2, 3)) <= MAX_DIFFERENCE
        is_same &= np.abs(differences[:, 0].mean((1, 2))) <= MAX_MEAN_DIFFERENCE
        rms = np.sqrt(np.square(differences[is_same, 0]).mean((1, 2)))
        for difference, pair in zip(rms.tolist(), chosen[is_same], strict=True):
            yield Match(difference, int(first[pair]), int(second[pair]), pose)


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
