"""Training, held-out and test images for a network from scratch, decided by content, subjects and the seed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from model.bundle.schema import MIN_SUBJECTS, DataOrigin
from model.errors import UserError
from model.text import quoted
from training.data.manifest import Manifest, Row, best_copy, by, counted_once
from training.data.training_set import fingerprint, require_per_class
from training.recipe import Recipe

MIN_TRAIN = 2  # the fewest subjects of a class that train
MIN_HELD_OUT = 2  # and the fewest that are held out
WANTED_HELD_OUT = 100  # calibration needs about this many images
MAX_HELD_OUT = 0.3  # a small set gives up to this share of a class towards them
CURVE_SHARE = 5  # one unrelated image in five is kept back to fit "none of these"
MAX_CURVE_IMAGES = 1000


@dataclass(frozen=True)
class Splits:
    """The rows that train a network, and those that are kept back to calibrate it."""

    train: list[Row]
    held_out: list[Row]
    unrelated: list[Row]
    unrelated_held_out: list[Row]

    def origin(self, recipe: Recipe) -> DataOrigin:
        """Describe the splits for the model's metadata."""
        return DataOrigin(
            fingerprint=fingerprint(recipe.seed, *vars(self).values()),
            train_images=len(self.train),
            held_out_images=len(self.held_out),
            unrelated_images=len(self.unrelated),
            groups=recipe.data.groups,
            near_copies=recipe.data.near_copies,
        )


def position(subject: Iterable[Row], seed: int) -> float:
    """Place a subject between 0 and 1 by its content. The lowest are for testing, and the next are held out."""
    return int(best_copy(subject).key(seed)[:8], 16) / 16**8


def split(manifest: Manifest, recipe: Recipe) -> Splits:
    """Divide the training rows by subject. Those for testing are in no split, so `evaluate` finds them new."""
    test_share = 0 if manifest.of("test") else recipe.data.test
    in_val = Counter(row.label for row in counted_once(manifest.of("val")))
    offered = by(manifest.of("train", "val"), lambda row: row.label)
    # A class with too few subjects to be measured is divided by picture.
    by_picture = {name for name, rows in offered.items() if len({row.subject for row in rows}) < MIN_SUBJECTS}
    subjects = _movable_subjects(manifest, by_picture, in_val)
    tested: set[int] = set()
    held: dict[int, Row] = {}
    for name in manifest.classes:
        members = sorted(subjects[name], key=lambda rows: best_copy(rows).key(recipe.seed))
        positions = [position(rows, recipe.seed) for rows in members]
        spare = max(0, len(members) - MIN_TRAIN)
        tests = max(0, min(sum(value < test_share for value in positions), spare - MIN_HELD_OUT))
        if name in by_picture:  # its subjects all train, so none of its pictures is a fair test
            tests = 0
        # Hold out the recipe's share, unless there is a `val/`, but in any case enough to calibrate.
        by_share = sum(value < test_share + recipe.data.held_out for value in positions) - tests
        enough = min(int(MAX_HELD_OUT * len(members)), math.ceil(WANTED_HELD_OUT / len(manifest.classes)))
        lacking = max(MIN_HELD_OUT, enough) - in_val[name]
        kept_back = min(spare, tests + max(0 if in_val[name] else by_share, lacking))
        tested |= {row.number for rows in members[:tests] for row in rows}
        held |= {row.number: row for rows in members[tests:kept_back] for row in rows}
    train = [row for row in manifest.of("train") if row.number not in tested and row.number not in held]
    if untrained := set(manifest.classes) - {row.label for row in train}:
        name = quoted(min(untrained))
        raise UserError(f"every subject of {name} had to be held out for another class; add more subjects")
    train = _limited(train, recipe.data.train_limit, recipe.seed)
    held_out = _limited(counted_once([*manifest.of("val"), *held.values()]), recipe.data.held_out_limit, recipe.seed)
    is_limited = recipe.data.train_limit or recipe.data.held_out_limit
    if is_limited and min(len(train), len(held_out) // 2) < len(manifest.classes):
        raise UserError(f"data.train_limit or data.held_out_limit leaves too few for {len(manifest.classes)} classes")
    others = counted_once(manifest.of("unrelated"))
    for_curve = others[: min(len(others) // CURVE_SHARE, MAX_CURVE_IMAGES)]
    taken = {row.subject for row in for_curve}
    return Splits(train, held_out, [row for row in manifest.of("unrelated") if row.subject not in taken], for_curve)


def _movable_subjects(manifest: Manifest, by_picture: set[str], in_val: Counter[str]) -> dict[str, list[list[Row]]]:
    """List each class's subjects that may be kept back, or its pictures if it has too few subjects to be measured."""
    train = manifest.of("train")
    copies = by(train, lambda row: row.copy)
    in_doubt = {copy for copy, rows in copies.items() if len({row.label for row in rows}) > 1}  # these always train
    pictures = Counter(rows[0].label for copy, rows in copies.items() if copy not in in_doubt)
    usable = {name: pictures[name] + min(MIN_HELD_OUT, in_val[name]) for name in manifest.classes}
    require_per_class(usable.items(), MIN_HELD_OUT + MIN_TRAIN)
    movable = defaultdict(list)
    for rows in by(train, lambda row: (row.subject, row.copy if row.label in by_picture else None)).values():
        if in_doubt.isdisjoint(row.copy for row in rows):
            for name in {row.label for row in rows}:
                movable[name].append(rows)
    return movable


def _limited(rows: list[Row], limit: int | None, seed: int) -> list[Row]:
    """Shuffle the rows, and keep no more than `limit`, in the classes' proportions."""
    rows = sorted(rows, key=lambda row: row.key(seed))
    if limit is None:
        return rows
    by_class = by(rows, lambda row: row.label).values()
    rank = {row.digest: index / len(members) for members in by_class for index, row in enumerate(members)}
    chosen = sorted(rows, key=lambda row: rank[row.digest])[:limit]
    return sorted(chosen, key=lambda row: row.key(seed))
