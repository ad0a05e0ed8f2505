"""The Teach tab: how soon it answers a label, how it bears a large folder, and what its order of the pile is worth."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from playwright.sync_api import Page
from torch import Tensor

from benchmarks.apps import ROOT, App, free_port
from benchmarks.browser import chromium
from benchmarks.inputs import photo, real_data
from benchmarks.measure import Row
from benchmarks.scaling import COMMAND
from howsure.teach.listing import PILE
from howsure.teach.pile import margins, teaching_order
from model.networks.pretrained import Head, PretrainedNetwork
from training.calibration.out_of_sample import subject_shares
from training.data import manifest
from training.data.cache import Cache, cache_key
from training.data.decoding import identify
from training.data.manifest import labels_of
from training.data.sources import list_files
from training.data.training_set import for_audit, load_training_set
from training.distributed import Process
from training.pretrained.embeddings import cache_kind, embed_rows
from training.pretrained.head import fit_on_rows
from training.pretrained.train_head import backbone_for
from training.progress import Progress
from training.recipe import PretrainedRecipe, pretrained_recipe

INDEPENDENT = ("flowers", "trashnet", "land")
DRAWS, RANDOM_LABELS = 8, 20  # the second is for each class
LABELS, LABELLED, WAITING, UNSEEN = 12, 5000, 20_000, 150
CPU = torch.device("cpu")
# From a key to the next photo, decoded, and to the figure that counts the one just labelled.
TIME_A_LABEL = """async () => {
    const [photo, figure] = ["#teach .mount img", "#standing .figure"].map((css) => () => document.querySelector(css));
    const state = () => figure().ariaBusy + figure().querySelector(".range + p").textContent;
    const before = photo(), told = state(), started = performance.now();
    const when = async (done) => {
        while (!done()) await new Promise((resolve) => setTimeout(resolve, 2));
        return performance.now() - started;
    };
    document.querySelector("#teach [aria-keyshortcuts=Enter], #teach [aria-keyshortcuts='1']").click();
    const shown = await when(() => photo() !== before && photo().complete);
    await when(() => state() !== told);
    return [shown, await when(() => figure().ariaBusy === "false")];
}"""


def _embedded(
    name: str, extractor: PretrainedNetwork, recipe: PretrainedRecipe
) -> tuple[list[manifest.Row], Tensor, Tensor]:
    """All of a small set's photos, shuffled, with their embeddings and labels."""
    images = load_training_set(str(real_data() / "few" / name), None, recipe, Progress(), for_audit)
    rows = images.of("train")
    return (
        rows,
        embed_rows(rows, extractor, recipe.preprocessing, Process(CPU), Progress()),
        labels_of(rows, images.classes),
    )


def order() -> Iterator[Row]:
    extractor, recipe = backbone_for(pretrained_recipe(), Progress())
    for name in INDEPENDENT:
        yield _labels_needed(name, extractor, *_embedded(name, extractor, recipe))


def _labels_needed(
    name: str, extractor: PretrainedNetwork, rows: list[manifest.Row], embeddings: Tensor, labels: Tensor
) -> Row:
    """A third of the photos only score. Both orders start from one photo a class, and refit after as many again."""
    classes = int(labels.max()) + 1

    def fitted(chosen: Sequence[int]) -> Head:
        """The head of `fit_head`, without the folds that only tell its figure."""
        own, copies = labels[list(chosen)], torch.tensor([rows[number].copy for number in chosen])
        weights = subject_shares(own, copies).float()
        return fit_on_rows(extractor.spec, embeddings[list(chosen)], own, weights, torch.arange(len(own)))[0]

    def accuracy(head: Head, test: list[int]) -> float:
        return float((head(embeddings[test]).argmax(1) == labels[test]).float().mean())

    def taught(labelled: list[int], pile: list[int], test: list[int]) -> Iterator[float]:
        while pile:
            yield accuracy(head := fitted(labelled), test)
            features = head.standardise(embeddings[pile])
            pile = [pile[k] for k in teaching_order(margins(head(embeddings[pile])), features.__getitem__)]
            labelled, pile = labelled + pile[:classes], pile[classes:]

    curves, by_chance = [], []
    for seed in range(DRAWS):
        drawn = np.random.default_rng(seed).permutation(len(rows)).tolist()
        test, pool = drawn[: len(rows) // 3], drawn[len(rows) // 3 :]
        start = [next(number for number in pool if labels[number] == label) for label in range(classes)]
        pile = [number for number in pool if number not in start]
        by_chance.append(accuracy(fitted((start + pile)[: RANDOM_LABELS * classes]), test))
        curves.append(taught(start, pile, test))
    goal, means = statistics.mean(by_chance), map(statistics.mean, zip(*curves, strict=True))
    needed = next(count for count, mean in enumerate(means, 1) if mean >= goal)
    return Row(
        f"The pile's order reaches {goal:.1%} on {name}", needed, "A random order", RANDOM_LABELS, "labels a class"
    )


@contextmanager
def _teaching(folder: Path) -> Iterator[tuple[Page, App, float]]:
    """Yields once a photo of the pile is on show, with the time at which the command was given."""
    port = free_port()
    command = [*COMMAND, "teach", str(folder), "--port", str(port), "--out", str(folder.with_name("saved"))]
    with chromium() as browser:
        page, app, started = browser.new_page(), App(port), time.perf_counter()
        page.set_default_timeout(300_000)
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout and server.stdout.readline()
                page.goto(app.url)
                page.click(".steps [data-view=label]")
                page.wait_for_function("document.querySelector('#teach .mount img')?.complete")
                yield page, app, started
            finally:
                server.terminate()


def labelling() -> Iterator[Row]:
    rows = _embedded("trashnet", *backbone_for(pretrained_recipe(), Progress()))[0]
    with tempfile.TemporaryDirectory() as temp:
        for number, row in enumerate(rows):
            (home := Path(temp, "photos", row.label if number < 500 else PILE)).mkdir(parents=True, exist_ok=True)
            shutil.copy(row.file.name, home / f"{number}.jpg")
        with _teaching(Path(temp, "photos")) as (page, _, _):
            page.wait_for_selector("#standing .activity:text('Up to date')")
            times = [page.evaluate(TIME_A_LABEL) for _ in range(LABELS)]
    shown, told = map(statistics.median, zip(*times, strict=True))
    yield Row("With 500 photos, from a label to the next photo", shown, "To the new figure", told, "ms")


def large_folder() -> Iterator[Row]:
    def answer_ms() -> float:
        time.sleep(0.2)
        started = time.perf_counter()
        app.post(content)
        return 1000 * (time.perf_counter() - started)

    extractor, recipe = backbone_for(pretrained_recipe(), Progress())
    content, (_, embeddings, labels) = photo((640, 480)), _embedded("trashnet", extractor, recipe)
    with tempfile.TemporaryDirectory() as temp:
        os.environ["HOWSURE_CACHE"], folder = f"{temp}/cache", Path(temp, "photos")
        _make_up(folder, range(LABELLED + WAITING))
        _fill_cache(folder, cache_kind(extractor, recipe.preprocessing, CPU), recipe, embeddings, labels)
        with _teaching(folder) as (page, app, started):
            usable = time.perf_counter() - started
            page.wait_for_selector("#standing .range")
            told = time.perf_counter() - started
            page.wait_for_selector("#standing .activity:text('Up to date')")
            idle = statistics.median(answer_ms() for _ in range(7))
            shown, refitted = page.evaluate(TIME_A_LABEL)
            _make_up(folder, range(LABELLED + WAITING, LABELLED + WAITING + UNSEEN))
            page.wait_for_selector("#standing .activity:text('Looking at photos')")
            busy = statistics.median(answer_ms() for _ in range(7))
    sizes = f"With {LABELLED:,} photos and {WAITING:,} waiting"
    yield Row(f"{sizes}, from the command to a photo to label", usable, "To the first figure", told, "s")
    yield Row(f"{sizes}, from a label to the next photo", shown, "To the new figure", refitted, "ms")
    yield Row(f"{sizes}, an answer while new ones are embedded", busy, "While none are", idle, "ms")


def _make_up(folder: Path, numbers: range) -> None:
    """Pictures of noise. A file's number gives its class."""
    generator = np.random.default_rng(numbers.start)
    for number in numbers:
        (home := folder / (f"class {'abcdef'[number % 6]}" if number < LABELLED else PILE)).mkdir(0o777, True, True)
        Image.frombytes("RGB", (32, 32), generator.bytes(32 * 32 * 3)).save(home / f"{number}.png", compress_level=0)


def _fill_cache(folder: Path, kind: str, recipe: PretrainedRecipe, real: Tensor, labels: Tensor) -> None:
    """With embeddings drawn from a normal distribution that has a real class's mean and deviation."""
    files, generator = list_files(str(folder)), torch.Generator().manual_seed(0)
    moments = [torch.std_mean(real[labels == label].float(), 0) for label in range(6)]
    with closing(Cache(Progress())) as cache:
        found = []
        for file, identity in zip(files, identify(files, recipe.preprocessing, Progress()), strict=True):
            assert not isinstance(identity, Exception)
            deviation, mean = moments[int(Path(file.name).stem) % 6]
            drawn = torch.normal(mean, deviation, generator=generator).half()
            found.append((cache_key(kind, identity.digest), drawn.numpy().tobytes()))
        cache.put(found)
