"""Grouping a source's images into copies, near-duplicates and subjects, from their hashes and pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.bundle.private import Thumbnails
from training.data.copies.groups import Numbers, merged
from training.data.copies.hashes import hash_groups, layout_groups, stacked
from training.data.copies.scenes import SceneKind, find_scenes
from training.data.copies.thumbnails import copy_numbers, find_matches, repeat_numbers
from training.data.decoding import Identity, read_thumbnails
from training.data.entries import Entry
from training.progress import Progress

Images = Sequence[tuple[Entry, Identity]]


class Grouping(NamedTuple):
    """Each image's values for the fields of a manifest's row that have these names."""

    copy: Numbers
    group: Numbers
    subject: Numbers
    scene: Numbers


def group_images(images: Images, near_copies: bool, progress: Progress) -> tuple[Grouping, bool]:
    """Group the images, and say whether all their classes show one scene. Names and order play no part."""
    keys = [(identity.digest, identity.encoding, entry.label) for entry, identity in images]
    pictures = {keys[k][0]: images[k] for k in sorted(range(len(images)), key=keys.__getitem__)}
    number = {digest: index for index, digest in enumerate(pictures)}
    place = np.array([number[identity.digest] for _, identity in images], np.intp)
    if near_copies and images:
        by_picture, one_scene = _group_pictures(list(pictures.values()), progress)
        copy, group, subject, scene = (numbers[place] for numbers in by_picture)
    else:
        copy = group = subject = place
        scene = np.full(len(images), SceneKind.NONE)
        one_scene = False
    first: dict[str, int] = {}
    named = [first.setdefault(entry.subject, k) if entry.subject else k for k, (entry, _) in enumerate(images)]
    return Grouping(copy, merged(group, named), merged(subject, named), scene), one_scene


def _group_pictures(pictures: Images, progress: Progress) -> tuple[Grouping, bool]:
    """Group pictures of which no two are identical. Only those that a hash proposes are compared."""
    labels = np.unique([entry.label for entry, _ in pictures], return_inverse=True)[1]
    upright = stacked(identity.perceptual for _, identity in pictures)
    hashed = hash_groups(upright, stacked(identity.poses for _, identity in pictures))
    proposed = np.flatnonzero(np.bincount(hashed)[hashed] > 1)
    thumbnails = _thumbnails(pictures, proposed, progress)
    matches = find_matches(thumbnails, hashed[proposed])
    alone = -1 - np.arange(len(pictures))  # a number for each picture that no other has
    copies, turned, repeats = np.tile(alone, (3, 1))
    copies[proposed] = copy_numbers(thumbnails, matches, turned=False)
    turned[proposed] = copy_numbers(thumbnails, matches, turned=True)
    repeats[proposed] = repeat_numbers(thumbnails, matches, labels[proposed])
    layouts = merged(hashed, layout_groups(upright))
    scenes, one_scene = _scenes(pictures, labels, layouts, turned, progress)
    groups = merged(copies, turned, np.where(scenes == SceneKind.NONE, hashed, alone))
    subjects = merged(groups, repeats, np.where(scenes == SceneKind.OWN, layouts, alone))
    return Grouping(merged(copies), groups, subjects, scenes), one_scene


def _scenes(
    pictures: Images, labels: Numbers, layouts: Numbers, copies: Numbers, progress: Progress
) -> tuple[Numbers, bool]:
    """Find the scenes among one copy of each labelled picture, and extend them to all that have the same layout."""
    labelled = np.flatnonzero([entry.split != "unrelated" for entry, _ in pictures])
    chosen = np.sort(labelled[np.unique(copies[labelled], return_index=True)[1]])
    one_class = len({entry.label for entry, _ in pictures if entry.split == "train"}) == 1
    found, one_scene = find_scenes(
        labels[chosen], layouts[chosen], lambda some: _thumbnails(pictures, chosen[some], progress)["rgb"], one_class
    )
    by_layout = np.zeros(layouts.max() + 1, np.intp)
    np.maximum.at(by_layout, layouts[chosen], found)
    return by_layout[layouts], one_scene


def _thumbnails(pictures: Images, chosen: Numbers, progress: Progress) -> Thumbnails:
    return read_thumbnails([(pictures[k][0].file, pictures[k][1]) for k in chosen], progress)
