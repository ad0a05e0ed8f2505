"""Training, held-out and test images for a network from scratch, decided by their content and the seed alone."""

import math
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from model.bundle.schema import DataOrigin
from model.bundle.storage import Seen
from model.errors import UserError
from model.images.preprocessing import Preprocessing
from training.data.manifest import Row, best_copy, by, counted_once, hashes_to_keep, pixels_of
from training.data.training_set import TrainingSet, fingerprint, labels_of, require_per_class
from training.progress import Progress
from training.recipe import Recipe

MIN_HELD_OUT = MIN_TRAIN = 2  # in a class
# Calibration needs about this many images. A small set gives up to this share of a class towards them.
WANTED_HELD_OUT, MAX_HELD_OUT = 100, 0.3
LARGE_GROUP = 50  # near-copies that would count once if held out, as the frames of a video do, always train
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

    def seen(self) -> Seen:
        return Seen(
            hashes_to_keep(self.train + self.unrelated), hashes_to_keep(self.held_out + self.unrelated_held_out)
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


def position(row: Row, seed: int) -> float:
    """Between 0 and 1. The lowest are test images and the next are held out, whatever else the folder holds."""
    return int(row.key(seed)[:8], 16) / 16**8


def split(images: TrainingSet, recipe: Recipe) -> Splits:
    manifest, seed = images.manifest, recipe.seed
    given = [row for row in images.rows if row.split == "val"]
    groups = by(manifest.apart_from([row for row in images.rows if row.split == "train"], given), lambda row: row.group)
    held_out, test_share = counted_once(given), 0 if manifest.of("test") else recipe.data.test
    movable = [best_copy(g) for g in groups.values() if len(g) <= LARGE_GROUP and len({r.label for r in g}) == 1]
    by_class, supplied = by(movable, lambda row: row.label), Counter(row.label for row in held_out)
    require_per_class(
        ((name, len(by_class[name]) + min(MIN_HELD_OUT, supplied[name])) for name in images.classes),
        MIN_HELD_OUT + MIN_TRAIN,
    )
    for name in images.classes:
        members = sorted(by_class[name], key=lambda row: row.key(seed))
        places, spare = [position(row, seed) for row in members], len(members) - MIN_TRAIN
        tested = max(0, min(sum(place < test_share for place in places), spare - MIN_HELD_OUT))
        by_share = 0 if supplied[name] else sum(place < test_share + recipe.data.held_out for place in places) - tested
        few = min(int(MAX_HELD_OUT * len(members)), math.ceil(WANTED_HELD_OUT / len(images.classes)))
        kept_back = min(spare, tested + max(by_share, max(MIN_HELD_OUT, few) - supplied[name]))
        held_out += members[tested:kept_back]
        for row in members[:kept_back]:
            del groups[row.group]
    train = _limited([row for group in groups.values() for row in group], recipe.data.train_limit, seed)
    held_out = _limited(held_out, recipe.data.held_out_limit, seed)
    if min(len(train), len(held_out) // 2) < len(images.classes):
        raise UserError(f"data.train_limit or data.held_out_limit leaves too few for {len(images.classes)} classes")
    others = counted_once(images.unrelated)
    for_curve = others[: min(len(others) // CURVE_SHARE, MAX_CURVE_IMAGES)]
    taken = {row.group for row in for_curve}
    return Splits(train, held_out, [row for row in images.unrelated if row.group not in taken], for_curve)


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
