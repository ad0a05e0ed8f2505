"""Training, held-out and test images, decided by their content and the seed alone."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from model.bundle.schema import DataOrigin
from model.errors import UserError
from model.images.preprocessing import Preprocessing
from training.data.decoding import Decoded, decode
from training.data.sources import Listing, list_source, list_unrelated, match_key
from training.progress import Progress
from training.recipe import Recipe

MIN_HELD_OUT = 2  # in a class: one for the temperature and one for the cutoffs
MIN_TRAIN = 2
MARKERS = 32


class Example(NamedTuple):
    key: str  # a hash of the picture and the seed; sorting by it shuffles
    label: str
    source: Decoded
    row: int

    @property
    def name(self) -> str:
        return self.source.listing.name(self.row)


@dataclass(frozen=True)
class Split:
    pixels: Tensor  # (N, S, S, 3) bytes
    labels: Tensor  # (N,)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "Split":
        return Split(self.pixels[rows], self.labels[rows])


@dataclass(frozen=True)
class TrainingData:
    """It has no test images, so nothing in training can choose by them."""

    classes: list[str]
    train: Split
    held_out: Split
    unrelated: Tensor | None
    origin: DataOrigin


def examples(decoded: Decoded, seed: int) -> list[Example]:
    salt, labels = seed.to_bytes(8, "big"), decoded.listing.labels
    keys = {row: hashlib.blake2b(d, digest_size=12, salt=salt).hexdigest() for row, d in decoded.digests.items()}
    return sorted((Example(key, labels[row], decoded, row) for row, key in keys.items()), key=lambda e: e[:2])


def gather(chosen: Sequence[Example], side: int) -> Tensor:
    pixels = torch.empty(len(chosen), side, side, 3, dtype=torch.uint8)
    for target, example in zip(pixels.numpy(), chosen, strict=True):
        target[:] = example.source.pixels[example.row]
    return pixels


def as_split(chosen: Sequence[Example], classes: Sequence[str], side: int) -> Split:
    index = {name: number for number, name in enumerate(classes)}
    return Split(gather(chosen, side), torch.tensor([index[example.label] for example in chosen]))


def relabelled(found: Iterable[Example], classes: Sequence[str], where: str, progress: Progress) -> list[Example]:
    """Match labels to `classes` by name, and name the ones that have no match."""
    names = {match_key(name): name for name in classes} | {name: name for name in classes}
    kept = []
    for label, members in _by_class(found).items():
        if name := names.get(label) or names.get(match_key(label)):
            kept += [example._replace(label=name) for example in members]
        else:
            progress.note(f"class '{label}' is only in {where}, so the model does not know it; left out")
    return sorted(kept, key=lambda example: example.key)


def distinct(found: Iterable[Example], progress: Progress) -> list[Example]:
    """One copy of each image, and none of an image that has two labels."""
    copies = defaultdict(list)
    for example in found:
        copies[example.key].append(example)
    kept = []
    for same in copies.values():
        if len({example.label for example in same}) == 1:
            kept.append(same[0])
        else:
            progress.note(f"{' and '.join(e.name for e in same)}: the same image under two labels; left out")
    return kept


def load_training_data(source: str, unrelated: str | None, recipe: Recipe, progress: Progress) -> TrainingData:
    listings = list_source(source, progress)
    if not listings.keys() & {"train", "all"}:
        raise UserError(f"{source} has no train folder")
    strangers = list_unrelated(unrelated, recipe.unrelated.leave_out) if unrelated else None

    def read(listing: Listing | None) -> list[Example]:
        return (
            read_examples(listing.grouped(recipe.data.groups), recipe.preprocessing, recipe.seed, progress)
            if listing
            else []
        )

    pool = distinct(read(listings.get("train") or listings["all"]), progress)
    classes = sorted({example.label for example in pool})
    if len(classes) < 2:
        raise UserError(f"{source} needs at least two class folders with images, and has {len(classes)}")
    test = relabelled(read(listings.get("test")), classes, "the test folder", progress)
    given = relabelled(read(listings.get("val")), classes, "the validation folder", progress)
    given = _without(distinct(given, progress), test, progress)
    pool = _without(pool, [*test, *given], progress)
    train, held_out, cutoffs = _divide(pool, given, classes, recipe, take_test=not test)
    train, held_out = _limited(train, recipe.data.train_limit), _limited(held_out, recipe.data.held_out_limit)
    if min(len(train), len(held_out) // 2) < len(classes):
        raise UserError(f"data.train_limit or data.held_out_limit leaves too few images for {len(classes)} classes")
    others = _without(distinct(read(strangers), progress), [*pool, *test, *given], progress)
    if unrelated and not others:
        raise UserError(f"no usable unrelated images in {unrelated}")
    parts = [[example[:2] for example in part] for part in (train, held_out, others)]
    origin = DataOrigin(
        fingerprint=hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest(),
        train_images=len(train),
        held_out_images=len(held_out),
        unrelated_images=len(others),
        groups=recipe.data.groups,
        markers=[example.key for example in train[:: max(1, len(train) // MARKERS)]],
        test_cutoffs=cutoffs,
    )
    side = recipe.image_size
    return TrainingData(
        classes,
        as_split(train, classes, side),
        as_split(held_out, classes, side),
        gather(others, side) if others else None,
        origin,
    )


def read_examples(listing: Listing, preprocessing: Preprocessing, seed: int, progress: Progress) -> list[Example]:
    return examples(decode(listing, preprocessing, progress), seed)


def _by_class(found: Iterable[Example]) -> Mapping[str, list[Example]]:
    members = defaultdict(list)
    for example in found:
        members[example.label].append(example)
    return members


def _without(found: list[Example], others: list[Example], progress: Progress) -> list[Example]:
    taken = {example.key: example for example in others}
    for example in found:
        if example.key in taken:
            progress.note(f"{example.name}: the same image as {taken[example.key].name}; left out")
    return [example for example in found if example.key not in taken]


def _divide(
    pool: list[Example], given: list[Example], classes: list[str], recipe: Recipe, take_test: bool
) -> tuple[list[Example], list[Example], dict[str, str]]:
    """Within each class, the lowest keys are test images and the next are held out, unless the folder gave its own."""
    train, held_out, cutoffs, small = [], list(given), {}, []
    pooled, supplied = _by_class(pool), _by_class(given)
    for name in classes:
        members = pooled[name]
        tested = max(1, round(recipe.data.test * len(members))) if take_test else 0
        wanted = max(MIN_HELD_OUT, 0 if supplied[name] else round(recipe.data.held_out * len(members)))
        held = tested + max(0, wanted - len(supplied[name]))
        if len(members) < held + MIN_TRAIN:
            small.append(f"'{name}' has {len(members)} and needs {held + MIN_TRAIN}")
        elif tested:
            cutoffs[name] = members[tested - 1].key
        held_out += members[tested:held]
        train += members[held:]
    if small:
        raise UserError(f"too few distinct images to split: class {', '.join(small)}; add images or remove the class")
    return sorted(train, key=lambda e: e.key), sorted(held_out, key=lambda e: e.key), cutoffs


def _limited(found: list[Example], limit: int | None) -> list[Example]:
    """The first `limit` images, keeping the classes' proportions."""
    if limit is None:
        return found
    rank = {e.key: place / len(members) for members in _by_class(found).values() for place, e in enumerate(members)}
    return sorted(sorted(found, key=lambda e: rank[e.key])[:limit], key=lambda e: e.key)
