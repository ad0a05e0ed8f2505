"""Decoding on a few threads, a bounded way ahead of whoever uses the results."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from model.errors import UnreadableImage

DECODERS = min(4, os.cpu_count() or 1)
Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(
    decode: Callable[[Item], Result], items: Iterable[Item], size: int, threads: int = DECODERS
) -> Iterator[list[tuple[Item, Result | UnreadableImage]]]:
    """Batches of `size` items in order, each with its result or the reason that it has none."""

    def attempt(item: Item) -> tuple[Item, Result | UnreadableImage]:
        try:
            return item, decode(item)
        except UnreadableImage as error:
            return item, type(error)(*error.args)  # without the traceback, whose frames hold the picture

    remaining, pool = iter(items), ThreadPoolExecutor(threads, "decode")
    started: deque[Future[list[tuple[Item, Result | UnreadableImage]]]] = deque()
    try:
        while batch := list(islice(remaining, size)):
            started.append(pool.submit(list, map(attempt, batch)))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
