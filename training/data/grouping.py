"""Grouping a source's images into copies, near-duplicates and subjects, from their hashes and pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.bundle.private import Thumbnails
from training.data.copies.groups import Numbers, merged
from training.data.copies.hashes import hash_groups, layout_groups, stacked
from training.data.copies.scenes import Scene, find_scenes
from training.data.copies.thumbnails import copy_numbers, find_matches, repeat_numbers
from training.data.decoding import Identity, read_thumbnails
from training.data.entries import Entry
from training.progress import Progress


class Grouping(NamedTuple):
    """Each image's values for the fields of a manifest's row that have these names."""

    copy: Numbers
    group: Numbers
    subject: Numbers
    scene: Numbers


def group_images(
    images: Sequence[tuple[Entry, Identity]], near_copies: bool, progress: Progress
) -> tuple[Grouping, bool]:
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
        scene = np.full(len(images), Scene.NONE)
        one_scene = False
    first: dict[str, int] = {}
    named = [first.setdefault(entry.subject, k) if entry.subject else k for k, (entry, _) in enumerate(images)]
    return Grouping(copy, merged(group, named), merged(subject, named), scene), one_scene


def _group_pictures(pictures: Sequence[tuple[Entry, Identity]], progress: Progress) -> tuple[Grouping, bool]:
    """Group pictures of which no two are identical. Only those that a hash proposes are compared."""

    def read(chosen: Numbers) -> Thumbnails:
        return read_thumbnails([(pictures[k][0].file, pictures[k][1]) for k in chosen], progress)

    entries = [entry for entry, _ in pictures]
    labels = np.unique([entry.label for entry in entries], return_inverse=True)[1]
    upright = stacked(identity.perceptual for _, identity in pictures)
    hashed = hash_groups(upright, stacked(identity.poses for _, identity in pictures))
    proposed = np.flatnonzero(np.bincount(hashed)[hashed] > 1)
    thumbnails = read(proposed)
    matches = find_matches(thumbnails, hashed[proposed])
    copies, turned, repeats = np.tile(-1 - np.arange(len(pictures)), (3, 1))
    copies[proposed] = copy_numbers(thumbnails, matches, turned=False)
    turned[proposed] = copy_numbers(thumbnails, matches, turned=True)
    repeats[proposed] = repeat_numbers(thumbnails, matches, labels[proposed])

    # Each labelled picture has one say in what is a scene, however many copies it has.
    labelled = np.flatnonzero([entry.split != "unrelated" for entry in entries])
    voters = np.sort(labelled[np.unique(turned[labelled], return_index=True)[1]])
    one_class = len({entry.label for entry in entries if entry.split == "train"}) == 1
    layouts = merged(hashed, layout_groups(upright))
    votes, one_scene = find_scenes(labels[voters], layouts[voters], lambda k: read(voters[k])["rgb"], one_class)
    by_layout = np.zeros(layouts.max() + 1, np.intp)
    np.maximum.at(by_layout, layouts[voters], votes)
    scenes = by_layout[layouts]

    alone = -1 - np.arange(len(pictures))
    groups = merged(copies, turned, np.where(scenes == Scene.NONE, hashed, alone))
    subjects = merged(groups, repeats, np.where(scenes == Scene.OWN, layouts, alone))
    return Grouping(merged(copies), groups, subjects, scenes), one_scene
