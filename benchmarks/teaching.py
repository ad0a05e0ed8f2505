"""The Teach tab: whether its accuracy is true, how much work it saves, and how soon it responds."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from playwright.sync_api import Page
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from benchmarks.apps import ROOT, App, free_port
from benchmarks.browser import chromium
from benchmarks.inputs import photo, real_data
from benchmarks.measure import Row
from benchmarks.scaling import COMMAND
from howsure.teach.folder.listing import PILE
from howsure.teach.learner import LearningEngine
from howsure.teach.methods import Classification
from howsure.teach.pile import rank_pile
from howsure.teach.questions import SCREENFUL, question_to_confirm, question_to_label
from model.performance import held_out_accuracies
from model.uncertainty import Estimate
from training.bundling import build_bundle
from training.data.cache import Cache, cache_key
from training.data.decoding import identify
from training.data.labels.names import MODEL_CHOSEN
from training.data.manifest import Manifest, by, labels_of
from training.data.manifest import Row as ManifestRow
from training.data.sources import list_files
from training.data.training_set import for_audit, for_training, load_training_set
from training.pretrained.embeddings import cache_kind
from training.progress import Progress
from training.recipe import pretrained_recipe

INDEPENDENT = ("flowers", "trashnet", "land")
DRAWS, RANDOM_LABELS = 8, 20  # the second is for each class
CHECKED_AT, REFIT_EVERY = (60, 150, 300), 30  # labels
# Whether a person goes to Confirm, and whether they tick look-alikes, for each question of a cycle.
HABITS = {
    "Confirm only": [(True, False)],
    "Close calls only": [(False, False)],
    "Look-alikes": [(False, True)],
    "A mix": [(True, False), (False, False), (False, False), (False, True)],
}
LABELS, LABELLED, WAITING, ARRIVING = 12, 5000, 20_000, 150
CPU = torch.device("cpu")
# From a key to the next photo, decoded, and to the accuracy that counts the one just labelled.
TIME_A_LABEL = """async () => {
    const photo = () => document.querySelector("#teach .mount img");
    const accuracy = () => document.querySelector("#standing .accuracy");
    const state = () => accuracy().ariaBusy + accuracy().textContent;
    await new Promise((resolve) => setTimeout(resolve, 300)); // the page ignores a quicker answer
    const before = photo(), earlier = state(), started = performance.now();
    const when = async (done) => {
        while (!done()) await new Promise((resolve) => setTimeout(resolve, 2));
        return performance.now() - started;
    };
    document.querySelector("#teach [aria-keyshortcuts=Enter], #teach [aria-keyshortcuts='1']").click();
    const shown = await when(() => photo() !== before && photo().complete);
    await when(() => state() !== earlier);
    return [shown, await when(() => accuracy().ariaBusy === "false")];
}"""


class SimulatedPerson:
    """Someone who knows every answer, and is asked by the code behind the Teach tab. No file is moved.

    A third of the photos are kept out of the folder, to tell the true accuracy.
    """

    def __init__(
        self, manifest: Manifest, method: Classification, seed: int, start: int, pile: int | None = None
    ) -> None:
        """Begin with `start` labels a class, and with all the other photos or `pile` of them waiting."""
        rows = manifest.of("train")
        rows = [rows[number] for number in np.random.default_rng(seed).permutation(len(rows))]
        self.manifest, self.method = manifest, method
        self.test, rest = rows[: len(rows) // 3], rows[len(rows) // 3 :]
        self.labelled = [row for own in by(rest, lambda row: row.label).values() for row in own[:start]]
        self.waiting = {row.file.name: row for row in [row for row in rest if row not in self.labelled][:pile]}
        self.unticked: set[str] = set()
        self.actions = self.ticks = 0
        self.refit()

    def refit(self) -> None:
        classes = sorted({row.label for row in self.labelled})
        fit = self.method.fit(for_training(replace(self.manifest, classes=classes, rows=tuple(self.labelled)), 0))
        self.bundle = build_bundle(fit, self.method.recipe.answers)[0] if fit else None
        self.rank()

    def rank(self) -> None:
        waiting = {path: row.digest for path, row in self.waiting.items()}
        self.ranking = rank_pile(waiting, self.labelled, self.bundle, self.method)

    def answer(self, confirms: bool, ticks: bool, most: int = SCREENFUL) -> None:
        """Answer one question, in Confirm if it has one, and label at most so many photos."""
        state = self.ranking, sum(row.is_model_chosen for row in self.labelled), self.waiting.__contains__
        question = (confirms and question_to_confirm(*state, self.unticked)) or question_to_label(*state)
        assert question
        if question.photo:
            label = self.waiting[question.photo].label
            ticked = [path for path in question.offered if ticks and self.waiting[path].label == label]
            self.ticks += min(len(ticked), 1 + len(question.offered) - len(ticked))  # "Tick all" is one click
            ticked.insert(0, question.photo)
        else:
            label = self.ranking.suggestions[question.offered[0]].likeliest[0]
            ticked = [path for path in question.offered if self.waiting[path].label == label]
            self.unticked |= set(question.offered) - set(ticked)
        self.actions += 1
        for path in ticked[:most]:
            row = self.waiting.pop(path)
            if self.ranking.is_model_chosen(path):
                row = row._replace(file=row.file._replace(parts=(label, MODEL_CHOSEN, path)))
            self.labelled.append(row)

    def true_accuracy(self, balanced: bool) -> float:
        assert self.bundle
        answers = self.method.scores([row.digest for row in self.test], self.bundle).logits.argmax(1)
        names = [self.bundle.metadata.classes[number] for number in answers.tolist()]
        measure = balanced_accuracy_score if balanced else accuracy_score
        return float(measure([row.label for row in self.test], names))


def _embedded(name: str) -> tuple[Manifest, Classification]:
    """Load all the photos of a small set, and embed those that the cache does not have."""
    method = Classification(pretrained_recipe(), LearningEngine(CPU), CPU, Progress())
    manifest = load_training_set(str(real_data() / "few" / name), None, method.recipe, Progress(), for_audit)
    method.embed([(row.file, row.digest) for row in manifest.of("train")])
    return manifest, method


def honest_accuracy() -> Iterator[Row]:
    """Compare the reported accuracy with the true one, for each habit of labelling."""
    sets = [_embedded(name) for name in INDEPENDENT]
    for habit, turns in HABITS.items():
        found = [
            pair
            for manifest, method in sets
            for seed in range(DRAWS)
            for pair in _reported_and_true(SimulatedPerson(manifest, method, seed, start=3), turns)
        ]
        gap = statistics.mean(abs(reported.value - true) for reported, true in found)
        covered = statistics.mean(reported.low <= true <= reported.high for reported, true in found)
        means = (statistics.mean(column) for column in zip(*((100 * r.value, 100 * t) for r, t in found), strict=True))
        yield Row(f"{habit}: the mean reported accuracy", next(means), "The true one", next(means), "%")
        yield Row(f"{habit}: the mean gap between them", 100 * gap, "Allowed", 6, "points")
        yield Row(f"{habit}: intervals that cover the truth", 100 * covered, "Needed", 90, f"% of {len(found)}")


def _reported_and_true(person: SimulatedPerson, turns: list[tuple[bool, bool]]) -> Iterator[tuple[Estimate, float]]:
    """Label by a habit, and yield the accuracy that the page leads with and the true one at each checkpoint."""
    habit = cycle(turns)
    for goal in range(REFIT_EVERY, max(CHECKED_AT) + 1, REFIT_EVERY):
        while len(person.labelled) < goal:
            person.answer(*next(habit), most=min(count for count in CHECKED_AT if count >= goal) - len(person.labelled))
        if goal in CHECKED_AT or any(confirms for confirms, _ in turns):
            person.refit()
        else:  # only Confirm depends on the model
            person.rank()
        if goal in CHECKED_AT:
            assert person.bundle
            first, *others = held_out_accuracies(person.bundle.metadata)
            assert first.estimate
            yield first.estimate, person.true_accuracy(balanced=bool(others))


def sorting() -> Iterator[Row]:
    """Count what it takes to sort 100 flowers, with no class at the start."""
    manifest, method = _embedded("flowers")
    people = [SimulatedPerson(manifest, method, seed, start=0, pile=100) for seed in range(DRAWS)]
    for person in people:
        while person.waiting:
            person.answer(confirms=False, ticks=True)
            person.rank()
    actions = [person.actions for person in people]
    yield Row("Sorting 100 flowers, on average", statistics.mean(actions), "At most", max(actions), "actions")
    yield Row("The ticks besides", statistics.mean(person.ticks for person in people), "Photos", 100, "clicks")


def order() -> Iterator[Row]:
    """Find how many labels the pile's order needs, with no ticks, to be as accurate as a random order."""
    for name in INDEPENDENT:
        manifest, method = _embedded(name)
        classes = len(manifest.classes)
        people = [SimulatedPerson(manifest, method, seed, start=1) for seed in range(DRAWS)]
        goal = statistics.mean(
            _quick_accuracy(person, [*person.labelled, *person.waiting.values()][: RANDOM_LABELS * classes])
            for person in people
        )
        while statistics.mean(_quick_accuracy(person, person.labelled) for person in people) < goal:
            for person in people:
                for _ in range(classes):
                    person.answer(confirms=False, ticks=False)
                person.rank()
        needed = len(people[0].labelled) / classes
        yield Row(f"The pile's order reaches {goal:.1%} on {name}", needed, "Random", RANDOM_LABELS, "labels a class")


def _quick_accuracy(person: SimulatedPerson, rows: list[ManifestRow]) -> float:
    """Measure the true accuracy of a head that is fitted on these rows, without its cross-validation."""
    head = person.method.guide(rows)
    assert head
    answers = head(person.method.stacked([row.digest for row in person.test])).argmax(1)
    return float(accuracy_score(labels_of(person.test, person.manifest.classes), answers))


@contextmanager
def _teaching(folder: Path) -> Iterator[tuple[Page, App, float]]:
    """Start teaching a folder. Once a photo is on show, yield the page with the time of the command."""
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
    """Time a label in a small folder."""
    rows = _embedded("trashnet")[0].of("train")
    with tempfile.TemporaryDirectory() as temp:
        for number, row in enumerate(rows):
            (home := Path(temp, "photos", row.label if number < 500 else PILE)).mkdir(parents=True, exist_ok=True)
            shutil.copy(row.file.name, home / f"{number}.jpg")
        with _teaching(Path(temp, "photos")) as (page, _, _):
            page.wait_for_selector("#standing .activity:text('Up to date')")
            times = [page.evaluate(TIME_A_LABEL) for _ in range(LABELS)]
    shown, to_accuracy = map(statistics.median, zip(*times, strict=True))
    yield Row("With 500 photos, from a label to the next photo", shown, "To the new accuracy", to_accuracy, "ms")


def large_folder() -> Iterator[Row]:
    """Time the start, a label and an answer in a large folder."""

    def answer_ms() -> float:
        time.sleep(0.2)
        started = time.perf_counter()
        app.post(content)
        return 1000 * (time.perf_counter() - started)

    content = photo((640, 480))
    manifest, method = _embedded("trashnet")
    with tempfile.TemporaryDirectory() as temp:
        os.environ["HOWSURE_CACHE"] = f"{temp}/cache"
        folder = Path(temp, "photos")
        _make_up(folder, range(LABELLED + WAITING))
        _fill_cache(folder, manifest, method)
        with _teaching(folder) as (page, app, started):
            usable = time.perf_counter() - started
            page.wait_for_selector("#standing .range")
            to_accuracy = time.perf_counter() - started
            page.wait_for_selector("#standing .activity:text('Up to date')")
            idle = statistics.median(answer_ms() for _ in range(7))
            shown, refitted = page.evaluate(TIME_A_LABEL)
            _make_up(folder, range(LABELLED + WAITING, LABELLED + WAITING + ARRIVING))
            page.wait_for_selector("#standing .activity:text('Looking at photos')")
            busy = statistics.median(answer_ms() for _ in range(7))
    sizes = f"With {LABELLED:,} photos and {WAITING:,} waiting"
    yield Row(f"{sizes}, from the command to a photo to label", usable, "To the first accuracy", to_accuracy, "s")
    yield Row(f"{sizes}, from a label to the next photo", shown, "To the new accuracy", refitted, "ms")
    yield Row(f"{sizes}, an answer while new ones are embedded", busy, "While none are", idle, "ms")


def _make_up(folder: Path, numbers: range) -> None:
    """Write pictures of noise. A file's number gives its class."""
    generator = np.random.default_rng(numbers.start)
    for number in numbers:
        (home := folder / (f"class {'abcdef'[number % 6]}" if number < LABELLED else PILE)).mkdir(0o777, True, True)
        Image.frombytes("RGB", (32, 32), generator.bytes(32 * 32 * 3)).save(home / f"{number}.png", compress_level=0)


def _fill_cache(folder: Path, manifest: Manifest, method: Classification) -> None:
    """Cache an embedding for each picture, drawn from a normal distribution with a real class's mean and deviation."""
    files = list_files(str(folder))
    generator = torch.Generator().manual_seed(0)
    kind = cache_kind(method.extractor, method.recipe.preprocessing, CPU)
    moments = [
        torch.std_mean(torch.stack([method.embeddings[row.digest] for row in rows]).float(), 0)
        for rows in by(manifest.of("train"), lambda row: row.label).values()
    ]
    with closing(Cache(Progress())) as cache:
        found = []
        for file, identity in zip(files, identify(files, method.recipe.preprocessing, Progress()), strict=True):
            assert not isinstance(identity, Exception)
            deviation, mean = moments[int(Path(file.name).stem) % 6]
            drawn = torch.normal(mean, deviation, generator=generator).half()
            found.append((cache_key(kind, identity.digest), drawn.numpy().tobytes()))
        cache.put(found)
