"""Perceptual hashes, which propose that two pictures are one after resizing, compressing, a mirror or a turn."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from model.bundle.private import HASH_BYTES, Hashes
from model.images.perceptual_hash import BIT_BYTES, FREQUENCIES, SIDE, hash_bits, low_frequencies
from training.data.copies.groups import Numbers, connected, merged

MAX_BITS = 18  # two hashes match if no more of their bits differ
MAX_COLOUR = 12  # and their mean colours differ by no more levels
MIN_DETAIL = 1  # rounding to bytes alone gives coefficients of about 0.3
ORDERINGS = 32  # how many times the hashes are sorted
NEIGHBOURS = 8  # how many of the following hashes each is compared with, in each order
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
    hashes[:, BIT_BYTES:] = np.asarray(small.reduce(SIDE))[0, 0]
    return hashes[0].tobytes(), hashes[np.argsort(-(poses @ POSE_SCORE))].tobytes()


def stacked(hashes: Iterable[bytes]) -> Hashes:
    """Turn hashes, or runs of them, into an array with one hash in each row."""
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, HASH_BYTES)


def group_ids(hashes: Hashes) -> Numbers:
    """Return a group id for each hash. Hashes share one if a chain of matches joins them.

    This is locality-sensitive hashing: sorted by a random choice of their bits, matching hashes tend to land side by
    side. So each is compared with a few neighbours in each of several orders, and not with every other.
    """
    _, first, inverse = np.unique(hashes.view(f"V{HASH_BYTES}").ravel(), return_index=True, return_inverse=True)
    bits = np.unpackbits(hashes[first, :BIT_BYTES], axis=1)
    words = np.pad(hashes[first, :BIT_BYTES], ((0, 0), (0, -BIT_BYTES % 8))).view(np.uint64).T
    colours = hashes[first, BIT_BYTES:].astype(np.int16)
    generator = np.random.default_rng(0)
    ids = np.arange(len(first))
    for _ in range(ORDERINGS):
        chosen = bits.take(generator.permutation(bits.shape[1])[:32], axis=1)
        order = np.packbits(chosen).view(">u4").argsort(kind="stable")
        ordered = words.take(order, axis=1)
        ends = []
        for gap in range(1, NEIGHBOURS + 1):
            near = np.flatnonzero(np.bitwise_count(ordered[:, gap:] ^ ordered[:, :-gap]).sum(0, np.uint8) <= MAX_BITS)
            ends.append([order[near], order[near + gap]])
        pairs = np.concatenate(ends, axis=1)
        pairs = pairs[:, ids[pairs[0]] != ids[pairs[1]]]
        pairs = pairs[:, (np.abs(colours[pairs[0]] - colours[pairs[1]]) <= MAX_COLOUR).all(1)]
        if pairs.size:
            ids = connected(ids[pairs.T], len(first))[ids]
    return ids[inverse]


def hash_groups(upright: Hashes, poses: Hashes) -> Numbers:
    """Return a group id for each picture, joining those whose hashes match upright or in their leading poses."""
    leading = poses.reshape(-1, POSES, HASH_BYTES)[:, :LEADING_POSES].reshape(-1, HASH_BYTES)
    by_upright = group_ids(upright).repeat(LEADING_POSES)
    return merged(group_ids(leading), by_upright)[::LEADING_POSES]


def layout_groups(hashes: Hashes) -> Numbers:
    """Return a group id for each hash, joining those that match when their colours are ignored."""
    return group_ids(np.pad(hashes[:, :BIT_BYTES], ((0, 0), (0, HASH_BYTES - BIT_BYTES))))


def among(poses: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Say which pictures, each given in all its poses, are in a group with one of the `known` hashes."""
    groups = group_ids(np.concatenate([known, poses]))
    return np.asarray(np.isin(groups[len(known) :], groups[: len(known)]).reshape(-1, POSES).any(1))
