"""The running app beside a stock Gradio demo."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.apps import running
from benchmarks.inputs import photo, pretrained_bundle
from benchmarks.measure import Row, median_seconds
from model.bundle.private import SeenImages
from model.bundle.storage import Bundle, load_bundle, save_bundle
from model.networks.architecture import build

CLIENTS = 32
AS_SENT = (896, 672)  # a phone's photo after the page has shrunk it


def clients() -> Iterator[Row]:
    """Measure the throughput for many clients at once, and the latency of Gradio's queue for one."""
    small = [photo((224, 168), seed) for seed in range(640)]
    with running("app") as ours, running("benchmarks.stock_app") as stock:
        rate, stock_rate = np.median([(_rate(ours.post, small), _rate(stock.event, small)) for _ in range(3)], axis=0)
        queued, stock_queued = median_seconds(lambda: ours.event(small[0]), lambda: stock.event(small[0]), rounds=15)
    yield Row(f"{CLIENTS} clients with small photos", rate, "Stock app", stock_rate, "requests a second")
    yield Row("One small photo as `gradio_client` sends it", queued * 1000, "Stock app", stock_queued * 1000, "ms")


def _rate(call: Callable[[bytes], object], photos: list[bytes]) -> float:
    """Return the photos answered each second when many clients call at once."""
    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as callers:
        list(callers.map(call, photos))
    return len(photos) / (time.perf_counter() - started)


def pretrained_page() -> Iterator[Row]:
    """Time the page's full answer from a model with a backbone."""
    sent = photo(AS_SENT)
    with tempfile.TemporaryDirectory() as temp:
        model = pretrained_bundle(Path(temp))
        with running("app", model) as ours, running("benchmarks.stock_app", model) as stock:
            page, theirs = median_seconds(lambda: ours.post(sent, "/page/answer"), lambda: stock.event(sent), rounds=15)
    yield Row("The page's answer with its map, `pretrained`", page * 1000, "Stock app, no map", theirs * 1000, "ms")


def many_classes() -> Iterator[Row]:
    """Time the page's answer with 1,000 classes, on the shipped architecture, whose speed shows their cost most."""
    sent = photo(AS_SENT)
    shipped = load_bundle().metadata
    count = 1000
    held_out = shipped.held_out.model_copy(
        update={
            "confusion": np.eye(count, dtype=int).tolist(),
            "subjects": [1] * count,
            "recalls": [],
            "balanced": None,
        }
    )
    classes = [f"class {k}" for k in range(count)]
    metadata = shipped.model_copy(
        update={"classes": classes, "class_images": [1] * count, "held_out": held_out, "drift": None}
    )
    with tempfile.TemporaryDirectory() as temp:
        save_bundle(Bundle(metadata, *build(metadata.architecture, count, 32), SeenImages()), Path(temp))
        with running("app", Path(temp)) as wide, running("app") as narrow:
            many, few = median_seconds(
                lambda: wide.post(sent, "/page/answer"), lambda: narrow.post(sent, "/page/answer"), rounds=15
            )
    yield Row("The page's answer with 1,000 classes", many * 1000, "With 10", few * 1000, "ms")
