"""Perceptual hashes, which propose that two pictures are one after resizing, compressing, a mirror or a turn."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from model.bundle.private import HASH_BYTES, Hashes
from model.images.perceptual_hash import BIT_BYTES, FREQUENCIES, SIDE, hash_bits, low_frequencies
from training.data.copies.groups import Numbers, connected, merged

MAX_BITS, MAX_COLOUR = 18, 12  # by which two matching hashes may differ
MIN_DETAIL = 1  # rounding to bytes alone gives coefficients of about 0.3
ORDERINGS, NEIGHBOURS = 32, 8
POSES = 8  # the mirrors and quarter turns of a picture
LEADING_POSES = 2  # one would do, but where two score nearly alike, compression may change which is first
MIRROR = (-1) ** np.arange(FREQUENCIES)  # a mirror changes the sign of the odd frequencies
FLIPS = np.array([np.outer(MIRROR**down, MIRROR**across) for down in (0, 1) for across in (0, 1)])
POSE_SCORE = np.sin(np.arange(FREQUENCIES**2) ** 2)  # any fixed weights without a symmetry will do


def perceptual_hashes(small: Image.Image) -> tuple[bytes, bytes] | None:
    """Hash a shrunk picture upright, and in all its poses, in an order that a mirrored or turned copy shares.

    A hash says which low frequencies are above their median, and gives the mean colour. A picture so plain that noise
    would decide has none.
    """
    upright = low_frequencies(small)
    if np.sort(np.abs(upright), axis=None)[FREQUENCIES**2 // 2] < MIN_DETAIL:
        return None
    poses = (np.stack([upright, upright.T])[:, None] * FLIPS).reshape(POSES, -1)
    hashes = np.empty((POSES, HASH_BYTES), np.uint8)
    hashes[:, :BIT_BYTES] = hash_bits(poses)
    hashes[:, BIT_BYTES:] = small.reduce(SIDE).getpixel((0, 0))
    return hashes[0].tobytes(), hashes[np.argsort(-(poses @ POSE_SCORE))].tobytes()


def stacked(hashes: Iterable[bytes]) -> Hashes:
    """Turn hashes, or runs of them, into an array with one hash in each row."""
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, HASH_BYTES)


def group_numbers(hashes: Hashes) -> Numbers:
    """Give one number to all the hashes that a chain of matches joins.

    This is locality-sensitive hashing: sorted by a random choice of their bits, matching hashes tend to land side by
    side. So each is compared with a few neighbours in each of several orders, and not with every other.
    """
    _, first, place = np.unique(hashes.view(f"V{HASH_BYTES}").ravel(), return_index=True, return_inverse=True)
    bits = np.unpackbits(hashes[first, :BIT_BYTES], axis=1)
    words = np.pad(hashes[first, :BIT_BYTES], ((0, 0), (0, -BIT_BYTES % 8))).view(np.uint64).T
    colours = hashes[first, BIT_BYTES:].astype(np.int16)
    generator = np.random.default_rng(0)
    numbers = np.arange(len(first))
    for _ in range(ORDERINGS):
        chosen = bits.take(generator.permutation(bits.shape[1])[:32], axis=1)
        order = np.packbits(chosen).view(">u4").argsort(kind="stable")
        ordered = words.take(order, axis=1)
        ends = []
        for gap in range(1, NEIGHBOURS + 1):
            near = np.flatnonzero(np.bitwise_count(ordered[:, gap:] ^ ordered[:, :-gap]).sum(0, np.uint8) <= MAX_BITS)
            ends.append([order[near], order[near + gap]])
        pairs = np.concatenate(ends, axis=1)
        pairs = pairs[:, numbers[pairs[0]] != numbers[pairs[1]]]
        pairs = pairs[:, (np.abs(colours[pairs[0]] - colours[pairs[1]]) <= MAX_COLOUR).all(1)]
        if pairs.size:
            numbers = connected(numbers[pairs.T], len(first))[numbers]
    return numbers[place]


def hash_groups(upright: Hashes, poses: Hashes) -> Numbers:
    """Give one number to all the pictures whose hashes match, upright or in their leading poses."""
    leading = poses.reshape(-1, POSES, HASH_BYTES)[:, :LEADING_POSES].reshape(-1, HASH_BYTES)
    by_upright = group_numbers(upright).repeat(LEADING_POSES)
    return merged(group_numbers(leading), by_upright)[::LEADING_POSES]


def layout_groups(hashes: Hashes) -> Numbers:
    """Give one number to all the hashes that match in any light and colour."""
    return group_numbers(np.pad(hashes[:, :BIT_BYTES], ((0, 0), (0, HASH_BYTES - BIT_BYTES))))


def among(poses: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Say which pictures, each given in all its poses, are in a group with one of the `known` hashes."""
    groups = group_numbers(np.concatenate([known, poses]))
    return np.isin(groups[len(known) :], groups[: len(known)]).reshape(-1, POSES).any(1)
