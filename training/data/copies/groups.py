"""Groups of items, held as an array of ids. Items that have the same id are one group."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Numbers = NDArray[np.intp]


def connected(links: ArrayLike, count: int) -> Numbers:
    """Return a group id for each of `count` items, where each of `links` is a pair of items in one group."""
    ends = np.asarray(links, np.intp).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count)), False)[1]


def merged(*groupings: ArrayLike) -> Numbers:
    """Return a group id for each item, joining the items that share an id in any of `groupings`."""
    links = []
    for ids in groupings:
        _, first_member, group = np.unique(ids, return_index=True, return_inverse=True)
        links.append(np.stack([np.arange(len(group)), first_member[group]], axis=1))
    return connected(np.concatenate(links), len(links[0]))


def members_of(ids: Numbers, at_least: int = 1) -> list[Numbers]:
    """List the items of each group that has `at_least` so many, in their order."""
    order = np.argsort(ids, kind="stable")
    _, starts, sizes = np.unique(ids[order], return_index=True, return_counts=True)
    is_large = sizes >= at_least
    return [order[start : start + size] for start, size in zip(starts[is_large], sizes[is_large], strict=True)]
