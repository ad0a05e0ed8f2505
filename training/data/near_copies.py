"""Finding the same picture after resizing, compressing, a change of format, a mirror or a turn. Not after a crop."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from model.bundle.private import HASH_BYTES, Hashes
from model.images.perceptual_hash import BIT_BYTES, FREQUENCIES, SIDE, hash_bits, low_frequencies, shrunk

MAX_BITS, MAX_COLOUR = 18, 12  # by which two copies may differ
MIN_DETAIL = 1  # rounding to bytes alone gives coefficients of about 0.3
ORDERINGS, NEIGHBOURS = 32, 8
TURNS = 2  # hashes of each picture that stand for all eight of its mirrors and quarter turns
MIRROR = (-1) ** np.arange(FREQUENCIES)  # a mirror changes the sign of the odd frequencies
FLIPS = np.array([np.outer(MIRROR**down, MIRROR**across) for down in (0, 1) for across in (0, 1)])
POSE = np.sin(np.arange(FREQUENCIES**2) ** 2)  # any fixed weights without a symmetry will do
Numbers = NDArray[np.intp]


def perceptual_hash(picture: Image.Image) -> bytes | None:
    """Which low frequencies are above their median. None for a picture so plain that noise would decide."""
    hashes = perceptual_hashes(picture)
    return hashes[0] if hashes else None


def perceptual_hashes(picture: Image.Image) -> list[bytes]:
    """That hash, then those of the `TURNS` poses that score highest, which a mirrored or turned copy has too.

    One pose would do, but where two score nearly alike, compression may change which is first.
    """
    small = shrunk(picture)
    plain, middle = low_frequencies(small), FREQUENCIES**2 // 2
    if np.sort(np.abs(plain), axis=None)[middle] < MIN_DETAIL:
        return []
    poses = (np.stack([plain, plain.T])[:, None] * FLIPS).reshape(8, -1)
    chosen = poses[[0, *np.argsort(-(poses @ POSE))[:TURNS]]]
    bits, colour = hash_bits(chosen), small.reduce(SIDE).tobytes()
    return [row.tobytes() + colour for row in bits]


def near_pairs(hashes: Hashes) -> tuple[Numbers, Numbers]:
    """Locality-sensitive hashing: sorted by a random choice of their bits, copies tend to land side by side.

    So each hash is compared with a few neighbours in each of several orders, and not with every other.
    """
    distinct, first, place = np.unique(hashes.view(f"V{HASH_BYTES}").ravel(), return_index=True, return_inverse=True)
    unique, generator = hashes[first], np.random.default_rng(0)
    bits, colours = np.unpackbits(unique[:, :BIT_BYTES], axis=1), unique[:, BIT_BYTES:].astype(np.int16)
    words = np.pad(unique[:, :BIT_BYTES], ((0, 0), (0, -BIT_BYTES % 8))).view(np.uint64).T
    pairs = [(np.arange(len(hashes)), first[place])]
    for _ in range(ORDERINGS):
        chosen = bits.take(generator.permutation(bits.shape[1])[:32], axis=1)
        order = np.packbits(chosen).view(">u4").argsort(kind="stable")
        ordered = words.take(order, axis=1)
        for gap in range(1, min(NEIGHBOURS + 1, len(distinct))):
            near = np.flatnonzero(np.bitwise_count(ordered[:, gap:] ^ ordered[:, :-gap]).sum(0, np.uint8) <= MAX_BITS)
            one, other = order[near], order[near + gap]
            alike = (np.abs(colours[one] - colours[other]) <= MAX_COLOUR).all(1)
            pairs.append((first[one[alike]], first[other[alike]]))
    return np.concatenate([one for one, _ in pairs]), np.concatenate([other for _, other in pairs])


def group_numbers(hashes: Hashes) -> Numbers:
    """The same number for all hashes that a chain of near-copies joins."""
    if not len(hashes):
        return np.zeros(0, np.intp)
    return connected(*near_pairs(hashes), len(hashes))


def connected(first: Numbers, second: Numbers, count: int) -> Numbers:
    """The same number for all of `count` items that a chain of these links joins."""
    return connected_components(coo_array((np.ones(len(first), bool), (first, second)), (count, count)), False)[1]


def turned_numbers(poses: Hashes) -> Numbers:
    """The same number for a picture and its mirrors and quarter turns, from `TURNS` hashes of each in a row."""
    _, first, place = np.unique(group_numbers(poses), return_index=True, return_inverse=True)
    return connected(np.arange(len(poses)) // TURNS, first[place] // TURNS, len(poses) // TURNS)


def among(hashes: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Which of `hashes` are in a group with one of `known`."""
    groups = group_numbers(np.concatenate([known, hashes]))
    return np.isin(groups[len(known) :], groups[: len(known)])
