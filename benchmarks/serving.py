"""The running app beside a stock Gradio demo."""

import io
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from benchmarks.apps import ROOT, running
from benchmarks.measure import Row, median_seconds
from model.classifier import Classifier
from model.images.reader import read_image

CLIENTS = 32


def photo(size: tuple[int, int], seed: int = 0) -> bytes:
    """A JPEG with a camera's grain. Each seed shows another part of an example."""
    generator = np.random.default_rng(seed)
    examples = sorted((ROOT / "howsure" / "examples").glob("*.jpg"))
    left, top = generator.integers(120, size=2).tolist()
    picture = Image.open(examples[seed % len(examples)]).resize(size, box=(left, top, left + 240, top + 180))
    grainy = np.asarray(picture) + generator.integers(-8, 9, (size[1], size[0], 1), dtype=np.int16)
    file = io.BytesIO()
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=88)
    return file.getvalue()


def beside_stock() -> Iterator[Row]:
    large, small = photo((4000, 3000)), [photo((224, 168), seed) for seed in range(640)]
    with running("app") as ours, running("benchmarks.stock_app") as stock:
        page, stock_page, api, pillow = median_seconds(
            lambda: ours.event(large),
            lambda: stock.event(large),
            lambda: ours.post(large),
            lambda: Image.open(io.BytesIO(large)).resize((32, 32)),
            rounds=9,
        )
        what = f"A 12-megapixel JPEG of {len(large) / 1e6:.1f} MB"
        yield Row(f"{what} through the page's event", page * 1000, "Stock app", stock_page * 1000, "ms")
        yield Row("The same through `/v1/predict`", api * 1000, "Pillow's decode and resize", pillow * 1000, "ms")
        (rate, p99), (stock_rate, stock_p99) = _under_load(ours.post, small), _under_load(stock.event, small)
        yield Row(f"{CLIENTS} clients with small photos", rate, "Stock app", stock_rate, "requests a second")
        yield Row("The same, p99", p99 * 1000, "Stock app", stock_p99 * 1000, "ms")


def _under_load(call: Callable[[bytes], object], photos: list[bytes]) -> tuple[float, float]:
    def timed(content: bytes) -> float:
        started = time.perf_counter()
        call(content)
        return time.perf_counter() - started

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        waits = list(clients.map(timed, photos))
    return len(photos) / (time.perf_counter() - started), float(np.percentile(waits, 99))


def start_up() -> Iterator[Row]:
    imports = "import gradio, torch, psutil; print(psutil.Process().memory_info().rss / 1e6, flush=True)"
    small, rounds = photo((224, 168)), []
    for _ in range(3):
        started = time.perf_counter()
        with running("app") as app:
            app.post(small)
            seconds = time.perf_counter() - started
            app.event(small)
            megabytes = app.megabytes()
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, "-c", imports], stdout=subprocess.PIPE) as bare:
            assert bare.stdout
            rounds.append((seconds, megabytes, float(bare.stdout.readline()), time.perf_counter() - started))
    seconds, megabytes, bare_megabytes, bare_seconds = np.median(rounds, axis=0).tolist()
    yield Row("Start to first answer", seconds, "Importing torch and Gradio", bare_seconds, "s")
    yield Row("Memory when serving", megabytes, "Importing torch and Gradio", bare_megabytes, "MB")


def soak() -> Iterator[Row]:
    """2,000 requests. It stops at any error status, at another image's answer, or at a file left behind."""
    photos, classifier = [photo((224, 168), seed) for seed in range(100)], Classifier.load()
    pixels = [classifier.metadata.preprocessing.pixels(read_image(io.BytesIO(content))) for content in photos]
    expected = [[entry.probability for entry in answer.top] for answer in classifier.predict_pixels(pixels)]
    with running("app") as app, ThreadPoolExecutor(CLIENTS) as clients:
        megabytes = []
        for _ in range(2):
            found = [[entry["probability"] for entry in answer["top"]] for answer in clients.map(app.post, photos * 10)]
            np.testing.assert_allclose(found, expected * 10, atol=0.02)
            megabytes.append(app.megabytes())
        assert not [path for path in app.temp.rglob("*") if path.is_file()]
    yield Row("Memory after 2,000 requests, all answered rightly", megabytes[1], "After 1,000", megabytes[0], "MB")
