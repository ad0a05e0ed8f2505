"""The page in Chromium. `python -m benchmarks.browser SECONDS [MODEL]` runs the live camera for as long as is asked."""

import csv
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.apps import running
from benchmarks.inputs import PHONE, grainy_jpeg, photo_folder, pretrained_bundle, real_data
from benchmarks.measure import Row
from model.classifier import Classifier
from model.images.finding import find_images

BYTES_A_SECOND = 10e6 / 8
BATCH = 60  # photos in the gallery
COMPARED = 100  # photos whose answers are compared with those of `predict`
TEST_CAMERA = ["--use-fake-device-for-media-stream=device-count=2,fps=30", "--use-fake-ui-for-media-stream"]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
SAMPLES = 20  # readings of the memory
COUNT_FRAMES = """() => {
    Object.assign(window, {answered: 0, since: performance.now()});
    new PerformanceObserver((list) => {
        for (const call of list.getEntries()) answered += call.name.endsWith("/frame") && call.responseStatus === 200;
    }).observe({type: "resource"});
}"""


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium())


def _opened(browser: Browser, url: str) -> Page:
    """Load the page, and then slow its connection to 10 Mbit/s."""
    page = browser.new_page()
    page.goto(url)
    page.wait_for_selector("input[type=file]", state="attached")
    page.wait_for_timeout(1000)
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    speeds = {"uploadThroughput": BYTES_A_SECOND, "downloadThroughput": BYTES_A_SECOND}
    session.send("Network.emulateNetworkConditions", {"offline": False, "latency": 0} | speeds)
    return page


def _seconds(page: Page, chooser: str, files: list[Path], done: str) -> float:
    """Choose files, and time how long it takes until the script expression `done` is true."""
    started = time.perf_counter()
    page.locator(chooser).first.set_input_files(files)
    page.wait_for_function(done, timeout=120_000, polling=10)
    return time.perf_counter() - started


def _batch_seconds(page: Page, files: list[Path]) -> float:
    page.get_by_role("tab", name="Many files").click()
    page.wait_for_selector("#many")
    return _seconds(page, "#many input", files, f"document.querySelectorAll('.tile img').length == {len(files)}")


def slow_line() -> Iterator[Row]:
    """Time a phone's photos from choosing them to their verdicts, on a slow connection."""
    with tempfile.TemporaryDirectory() as temp, chromium() as browser:
        files = photo_folder(Path(temp, "photos"), PHONE, BATCH)
        with running("app") as ours, running("benchmarks.stock_app") as stock:
            medians = []
            for app, answer in ((ours, ".verdict[role=status]"), (stock, ".confidence-set")):
                times = []
                for file in files[:7]:
                    with _opened(browser, app.url) as page:
                        times.append(_seconds(page, "input[type=file]", [file], f"document.querySelector('{answer}')"))
                medians.append(1000 * statistics.median(times))
            batch = _batch_seconds(_opened(browser, ours.url), files)
        size = sum(file.stat().st_size for file in files)
    what = f"From choosing a 12-megapixel photo of {size / BATCH / 1e6:.1f} MB to its verdict, at 10 Mbit/s"
    yield Row(what, medians[0], "Stock app", medians[1], "ms")
    yield Row(f"{BATCH} of those in the gallery", batch, "Uploading the originals", size / BYTES_A_SECOND, "s")


def agreement() -> Iterator[Row]:
    """Count how often shrinking in the browser changes the answer, on real photos enlarged to 3,000 pixels."""
    originals = [Image.open(found.path) for found in list(find_images(real_data() / "photos-test"))[::6][:COMPARED]]
    with tempfile.TemporaryDirectory() as temp, chromium() as browser, running("app") as app:
        files = [Path(temp, f"{number}.jpg") for number in range(COMPARED)]
        for seed, (file, small) in enumerate(zip(files, originals, strict=True)):
            scale = 3000 / max(small.size)
            file.write_bytes(grainy_jpeg(small, (round(small.width * scale), round(small.height * scale)), seed))
        page = _opened(browser, app.url)
        _batch_seconds(page, files)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download CSV").click()
        rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        pairs = list(zip(rows, Classifier.load().predict_many(files), strict=True))
    same = sum(row["verdict"] == answer.verdict for row, answer in pairs)
    close = sum(abs(float(row["probability_1"]) - answer.top[0].probability) <= 0.02 for row, answer in pairs)
    yield Row("Large photos that get `predict`'s verdict on the page", same, "All", COMPARED, "photos")
    yield Row("And its top probability to within 0.02", close, "All", COMPARED, "photos")


def live(seconds: float = 60) -> Iterator[Row]:
    """Measure the live camera's frame rate and memory, with the shipped model and with a backbone."""
    yield from _live(None, "the shipped model", seconds)
    with tempfile.TemporaryDirectory() as temp:
        yield from _live(pretrained_bundle(Path(temp)), "`pretrained`", seconds)


def _live(model: Path | None, name: str, seconds: float) -> Iterator[Row]:
    """Measure one model. Memory rises and falls with garbage collection, so medians of two quarters are compared."""
    with running("app", model) as app:
        server = psutil.Process().children()
        with _unwatched_chromium() as (chromium, address):
            with _attached(address) as page:
                page.goto(app.url)
                page.get_by_role("button", name="Live").click()
                page.wait_for_selector(".live-bars li")
                page.evaluate(COUNT_FRAMES)
            sizes = []
            for _ in range(SAMPLES):
                time.sleep(seconds / SAMPLES)
                sizes.append([_megabytes(server), _megabytes([chromium, *chromium.children(recursive=True)])])
            with _attached(address) as page:
                rate = page.evaluate("1000 * answered / (performance.now() - since)")
    yield Row(f"Live answers with {name}", rate, "The camera", 30, "frames a second")
    quarter = SAMPLES // 4
    for who, found in zip(("The server", "Chromium"), zip(*sizes, strict=True), strict=True):
        early = statistics.median(found[quarter : 2 * quarter])
        late = statistics.median(found[-quarter:])
        yield Row(f"{who}'s memory at the end of {seconds:g} s of that", late, "In the second quarter", early, "MB")


@contextmanager
def _unwatched_chromium() -> Iterator[tuple[psutil.Process, str]]:
    """Start Chromium without Playwright, whose inspector would keep every request in memory."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = ["--headless", "--no-sandbox", "--window-size=1280,800", ONLY_LOOPBACK]
        options += ["--disable-dev-shm-usage", "--remote-debugging-port=0", f"--user-data-dir={profile}", *TEST_CAMERA]
        port_file = Path(profile, "DevToolsActivePort")
        with psutil.Popen(
            [find_chromium(), *options, "about:blank"], stderr=subprocess.DEVNULL, start_new_session=True
        ) as process:
            try:
                while process.poll() is None and not (port_file.exists() and port_file.read_text()):
                    time.sleep(0.05)
                yield process, f"http://127.0.0.1:{port_file.read_text().split()[0]}"
            finally:
                process.terminate()


@contextmanager
def _attached(address: str) -> Iterator[Page]:
    with sync_playwright() as playwright:
        yield playwright.chromium.connect_over_cdp(address).contexts[0].pages[0]


def _megabytes(processes: list[psutil.Process]) -> float:
    return sum(process.memory_info().rss for process in processes if process.is_running()) / 1e6


if __name__ == "__main__":
    duration = float(sys.argv[1])
    results = _live(Path(sys.argv[2]).resolve(), sys.argv[2], duration) if len(sys.argv) > 2 else live(duration)
    print(*results, sep="\n")
