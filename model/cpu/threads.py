"""Threads that divide the cores between them, each running its own pass through the network.

A pass is hundreds of short operations. Spread over all cores, each one ends with a wait for the slowest core, which
may be busy decoding. Whole passes side by side never wait.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

MAX_WORKERS = 4  # each holds the memory of a pass


@cache
def worker_count() -> int:
    """Choose the largest number of workers that divides the cores evenly."""
    cores = torch.get_num_threads()
    return max(count for count in range(1, MAX_WORKERS + 1) if cores % count == 0)


@cache
def workers() -> ThreadPoolExecutor:
    """Start the pool of workers, each with its share of the cores."""
    cores = torch.get_num_threads()
    count = worker_count()
    pool = ThreadPoolExecutor(count, "worker")
    all_started = threading.Barrier(count)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # or the thread's first operation would reset it to the default
        torch.set_num_threads(max(1, cores // count))
        all_started.wait()

    list(pool.map(take_share, range(count)))
    # The setting is each thread's own, but the last one made is the default for new threads.
    torch.set_num_threads(cores)
    return pool
