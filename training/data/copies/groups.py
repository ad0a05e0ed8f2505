"""Groups of items, held as one number for each item."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Numbers = NDArray[np.intp]


def connected(links: ArrayLike, count: int) -> Numbers:
    """Give one number to all of `count` items that a chain of `links`, which are pairs of items, joins."""
    ends = np.asarray(links, np.intp).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count)), False)[1]


def merged(*numberings: ArrayLike) -> Numbers:
    """Give one number to all the items that share a number in any of `numberings`, or that a chain of such joins."""
    links = []
    for numbers in numberings:
        _, first, place = np.unique(numbers, return_index=True, return_inverse=True)
        links.append(np.stack([np.arange(len(place)), first[place]], axis=1))
    return connected(np.concatenate(links), len(links[0]))


def members_of(numbers: Numbers, at_least: int = 1) -> list[Numbers]:
    """List the items of each group that has `at_least` so many, in their order."""
    order = np.argsort(numbers, kind="stable")
    _, starts, sizes = np.unique(numbers[order], return_index=True, return_counts=True)
    is_large = sizes >= at_least
    return [order[start : start + size] for start, size in zip(starts[is_large], sizes[is_large], strict=True)]
