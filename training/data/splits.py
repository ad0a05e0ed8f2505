"""Training, held-out and test images for a network from scratch, decided by content, subjects and the seed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from model.bundle.schema import DataOrigin
from model.errors import UserError
from training.calibration.out_of_sample import MIN_SUBJECTS
from training.data.manifest import Manifest, Row, best_copy, by, counted_once
from training.data.training_set import fingerprint, require_per_class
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


def position(subject: Iterable[Row], seed: int) -> float:
    """Between 0 and 1. The lowest are test subjects and the next are held out, whatever else the folder holds."""
    return int(best_copy(subject).key(seed)[:8], 16) / 16**8


def split(manifest: Manifest, recipe: Recipe) -> Splits:
    seed, test_share = recipe.seed, 0 if manifest.of("test") else recipe.data.test
    subjects, supplied = _movable(manifest), Counter(row.label for row in counted_once(manifest.of("val")))
    tested, held = set[int](), dict[int, Row]()
    for name in manifest.classes:
        members = sorted(subjects[name], key=lambda rows: best_copy(rows).key(seed))
        places, spare = [position(rows, seed) for rows in members], max(0, len(members) - MIN_TRAIN)
        tests = max(0, min(sum(place < test_share for place in places), spare - MIN_HELD_OUT))
        by_share = 0 if supplied[name] else sum(place < test_share + recipe.data.held_out for place in places) - tests
        few = min(int(MAX_HELD_OUT * len(members)), math.ceil(WANTED_HELD_OUT / len(manifest.classes)))
        kept_back = min(spare, tests + max(by_share, max(MIN_HELD_OUT, few) - supplied[name]))
        tested |= {row.number for rows in members[:tests] for row in rows}
        held |= {row.number: row for rows in members[tests:kept_back] for row in rows}
    train = [row for row in manifest.of("train") if row.number not in tested and row.number not in held]
    if untrained := set(manifest.classes) - {row.label for row in train}:
        raise UserError(f"every subject of '{min(untrained)}' had to be held out for another class; add more subjects")
    limits = recipe.data.train_limit, recipe.data.held_out_limit
    train, held_out = (
        _limited(train, limits[0], seed),
        _limited(counted_once([*manifest.of("val"), *held.values()]), limits[1], seed),
    )
    if any(limits) and min(len(train), len(held_out) // 2) < len(manifest.classes):
        raise UserError(f"data.train_limit or data.held_out_limit leaves too few for {len(manifest.classes)} classes")
    others = counted_once(manifest.of("unrelated"))
    for_curve = others[: min(len(others) // CURVE_SHARE, MAX_CURVE_IMAGES)]
    taken = {row.subject for row in for_curve}
    return Splits(train, held_out, [row for row in manifest.of("unrelated") if row.subject not in taken], for_curve)


def _movable(manifest: Manifest) -> dict[str, list[list[Row]]]:
    """For each class, the subjects that may be kept back. One with too few to be measured is split by picture."""
    offered = by(manifest.of("train", "val"), lambda row: row.label)
    by_picture = {name for name, rows in offered.items() if len({row.subject for row in rows}) < MIN_SUBJECTS}
    copies = by(manifest.of("train"), lambda row: row.copy)
    stay = {copy for copy, rows in copies.items() if len(rows) > MANY_COPIES or len({row.label for row in rows}) > 1}
    pictures = Counter(rows[0].label for copy, rows in copies.items() if copy not in stay)
    given = Counter(row.label for row in counted_once(manifest.of("val")))
    require_per_class(
        ((name, pictures[name] + min(MIN_HELD_OUT, given[name])) for name in manifest.classes), MIN_HELD_OUT + MIN_TRAIN
    )
    found = defaultdict(list)
    for rows in by(
        manifest.of("train"), lambda row: (row.subject, row.copy if row.label in by_picture else None)
    ).values():
        if stay.isdisjoint(row.copy for row in rows):
            for name in {row.label for row in rows}:
                found[name].append(rows)
    return found


def _limited(rows: list[Row], limit: int | None, seed: int) -> list[Row]:
    """Shuffled, and no more than `limit`, in the classes' proportions."""
    rows = sorted(rows, key=lambda row: row.key(seed))
    if limit is None:
        return rows
    by_class = by(rows, lambda row: row.label).values()
    rank = {row.digest: place / len(members) for members in by_class for place, row in enumerate(members)}
    return _limited(sorted(rows, key=lambda row: rank[row.digest])[:limit], None, seed)
