"""Training, held-out and test images for a network from scratch, decided by content, subjects and the seed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from model.bundle.schema import DataOrigin
from model.errors import UserError
from model.images.preprocessing import Preprocessing
from training.calibration.out_of_sample import MIN_SUBJECTS
from training.data.manifest import Row, best_copy, by, counted_once, pixels_of
from training.data.training_set import TrainingSet, fingerprint, labels_of, require_per_class
from training.progress import Progress
from training.recipe import Recipe

MIN_HELD_OUT = MIN_TRAIN = 2  # subjects of a class
# Calibration needs about this many images. A small set gives up to this share of a class towards them.
WANTED_HELD_OUT, MAX_HELD_OUT = 100, 0.3
MANY_COPIES = 50  # near-copies that would count once if held out, as the frames of a video do, always train
CURVE_SHARE, MAX_CURVE_IMAGES = 5, 1000  # one unrelated image in five is kept back to fit "none of these"


@dataclass(frozen=True)
class Splits:
    train: list[Row]
    held_out: list[Row]
    unrelated: list[Row]
    unrelated_held_out: list[Row]

    def origin(self, recipe: Recipe) -> DataOrigin:
        return DataOrigin(
            fingerprint=fingerprint(recipe.seed, *vars(self).values()),
            train_images=len(self.train),
            held_out_images=len(self.held_out),
            unrelated_images=len(self.unrelated),
            groups=recipe.data.groups,
            near_copies=recipe.data.near_copies,
        )


@dataclass(frozen=True)
class Labelled:
    pixels: Tensor  # (N, S, S, 3) bytes
    labels: Tensor  # (N,)

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class TrainingData:
    """What the training loop holds in memory."""

    classes: list[str]
    train: Labelled
    held_out: Labelled
    unrelated: Tensor | None


def position(subject: Iterable[Row], seed: int) -> float:
    """Between 0 and 1. The lowest are test subjects and the next are held out, whatever else the folder holds."""
    return int(best_copy(subject).key(seed)[:8], 16) / 16**8


def split(images: TrainingSet, recipe: Recipe) -> Splits:
    seed, test_share = recipe.seed, 0 if images.found.of("test") else recipe.data.test
    subjects, supplied = _movable(images), Counter(row.label for row in counted_once(images.val))
    tested, held = set[int](), dict[int, Row]()
    for name in images.classes:
        members = sorted(subjects[name], key=lambda rows: best_copy(rows).key(seed))
        places, spare = [position(rows, seed) for rows in members], max(0, len(members) - MIN_TRAIN)
        tests = max(0, min(sum(place < test_share for place in places), spare - MIN_HELD_OUT))
        by_share = 0 if supplied[name] else sum(place < test_share + recipe.data.held_out for place in places) - tests
        few = min(int(MAX_HELD_OUT * len(members)), math.ceil(WANTED_HELD_OUT / len(images.classes)))
        kept_back = min(spare, tests + max(by_share, max(MIN_HELD_OUT, few) - supplied[name]))
        tested |= {row.number for rows in members[:tests] for row in rows}
        held |= {row.number: row for rows in members[tests:kept_back] for row in rows}
    train = [row for row in images.train if row.number not in tested and row.number not in held]
    if untrained := set(images.classes) - {row.label for row in train}:
        raise UserError(f"every subject of '{min(untrained)}' had to be held out for another class; add more subjects")
    limits = recipe.data.train_limit, recipe.data.held_out_limit
    train, held_out = (
        _limited(train, limits[0], seed),
        _limited(counted_once([*images.val, *held.values()]), limits[1], seed),
    )
    if any(limits) and min(len(train), len(held_out) // 2) < len(images.classes):
        raise UserError(f"data.train_limit or data.held_out_limit leaves too few for {len(images.classes)} classes")
    others = counted_once(images.unrelated)
    for_curve = others[: min(len(others) // CURVE_SHARE, MAX_CURVE_IMAGES)]
    taken = {row.subject for row in for_curve}
    return Splits(train, held_out, [row for row in images.unrelated if row.subject not in taken], for_curve)


def _movable(images: TrainingSet) -> dict[str, list[list[Row]]]:
    """For each class, the subjects that may be kept back. One with too few to be measured is split by picture."""
    offered = by([*images.train, *images.val], lambda row: row.label)
    by_picture = {name for name, rows in offered.items() if len({row.subject for row in rows}) < MIN_SUBJECTS}
    copies = by(images.train, lambda row: row.copy)
    stay = {copy for copy, rows in copies.items() if len(rows) > MANY_COPIES or len({row.label for row in rows}) > 1}
    pictures = Counter(rows[0].label for copy, rows in copies.items() if copy not in stay)
    given = Counter(row.label for row in counted_once(images.val))
    require_per_class(
        ((name, pictures[name] + min(MIN_HELD_OUT, given[name])) for name in images.classes), MIN_HELD_OUT + MIN_TRAIN
    )
    found = defaultdict(list)
    for rows in by(images.train, lambda row: (row.subject, row.copy if row.label in by_picture else None)).values():
        if stay.isdisjoint(row.copy for row in rows):
            for name in {row.label for row in rows}:
                found[name].append(rows)
    return found


def load_pixels(splits: Splits, classes: list[str], preprocessing: Preprocessing, progress: Progress) -> TrainingData:
    def gathered(rows: list[Row]) -> Tensor:
        pixels = torch.empty(len(rows), preprocessing.size, preprocessing.size, 3, dtype=torch.uint8)
        for target, batch in zip(pixels.split(64), pixels_of(rows, preprocessing, 64, progress), strict=True):
            target.copy_(batch)
        return pixels

    train, held_out = (Labelled(gathered(rows), labels_of(rows, classes)) for rows in (splits.train, splits.held_out))
    return TrainingData(classes, train, held_out, gathered(splits.unrelated) if splits.unrelated else None)


def _limited(rows: list[Row], limit: int | None, seed: int) -> list[Row]:
    """Shuffled, and no more than `limit`, in the classes' proportions."""
    rows = sorted(rows, key=lambda row: row.key(seed))
    if limit is None:
        return rows
    by_class = by(rows, lambda row: row.label).values()
    rank = {row.digest: place / len(members) for members in by_class for place, row in enumerate(members)}
    return _limited(sorted(rows, key=lambda row: rank[row.digest])[:limit], None, seed)
