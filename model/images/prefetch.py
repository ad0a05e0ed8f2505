"""Decoding on a few threads, a bounded way ahead of whoever uses the results."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from model.errors import UnreadableImage

DECODERS = min(4, os.cpu_count() or 1)
Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(
    decode: Callable[[Item], Result], items: Iterable[Item], size: int, threads: int = DECODERS
) -> Iterator[list[tuple[Item, Result | UnreadableImage]]]:
    """Yield batches of `size` items in order, each with its result or the reason that it has none."""

    def attempt(item: Item) -> tuple[Item, Result | UnreadableImage]:
        try:
            return item, decode(item)
        except UnreadableImage as error:
            return item, type(error)(*error.args)  # without the traceback, whose frames hold the picture

    def submit(batch: list[Item]) -> Iterator[tuple[Item, Result | UnreadableImage]]:
        share = math.ceil(len(batch) / threads)
        parts = (map(attempt, batch[at : at + share]) for at in range(0, len(batch), share))
        return chain.from_iterable(pool.map(list, parts))

    remaining = iter(items)
    pool = ThreadPoolExecutor(threads, "decode")
    started: deque[Iterator[tuple[Item, Result | UnreadableImage]]] = deque()
    try:
        while batch := list(islice(remaining, size)):
            started.append(submit(batch))
            if len(started) > 1:
                yield list(started.popleft())
        yield from map(list, started)
    finally:
        pool.shutdown(cancel_futures=True)
