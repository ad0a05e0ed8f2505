"""Giving each image the `copy`, `group`, `subject` and `scene` that `manifest.Row` explains.

An image is a file, and a picture is its pixels. Images with identical pixels are one picture.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.bundle.private import Thumbnails
from training.data.copies.groups import Numbers, merged
from training.data.copies.hashes import hash_groups, layout_groups, stacked
from training.data.copies.scenes import Sample, SceneKind, find_scenes
from training.data.copies.thumbnails import copy_ids, find_matches, repeated_frame_ids
from training.data.decoding import Identity, read_thumbnails
from training.data.sources import Entry
from training.progress import Progress

Images = Sequence[tuple[Entry, Identity]]


class Grouping(NamedTuple):
    """Four arrays with a value for each image. The first three are group ids, and `scene` is a `SceneKind`."""

    copy: Numbers
    group: Numbers
    subject: Numbers
    scene: Numbers


def group_images(images: Images, near_copies: bool, progress: Progress) -> tuple[Grouping, bool]:
    """Group the images, and say whether all their classes show one scene. Names and order play no part."""
    pictures: dict[bytes, tuple[Entry, Identity]] = {}  # one image for each, in an order that only content decides
    for entry, identity in sorted(images, key=lambda image: (image[1].digest, image[1].encoding, image[0].label)):
        pictures[identity.digest] = entry, identity
    index_of = {digest: index for index, digest in enumerate(pictures)}
    picture_of = np.array([index_of[identity.digest] for _, identity in images], np.intp)
    if near_copies and images:
        by_picture, one_scene = _group_pictures(list(pictures.values()), progress)
        copy, group, subject, scene = (values[picture_of] for values in by_picture)
    else:
        copy = group = subject = picture_of
        scene = np.full(len(images), SceneKind.NONE)
        one_scene = False
    first_image: dict[str, int] = {}  # of each named subject
    named = [first_image.setdefault(entry.subject, k) if entry.subject else k for k, (entry, _) in enumerate(images)]
    return Grouping(copy, merged(group, named), merged(subject, named), scene), one_scene


def _group_pictures(pictures: Images, progress: Progress) -> tuple[Grouping, bool]:
    """Group distinct pictures. Their hashes propose matches, and their thumbnails confirm them."""
    labels = np.unique([entry.label for entry, _ in pictures], return_inverse=True)[1]
    upright = stacked(identity.perceptual for _, identity in pictures)
    by_hash = hash_groups(upright, stacked(identity.poses for _, identity in pictures))
    proposed = np.flatnonzero(np.bincount(by_hash)[by_hash] > 1)
    thumbnails = _thumbnails(pictures, proposed, progress)
    matches = find_matches(thumbnails, by_hash[proposed])
    alone = -1 - np.arange(len(pictures))  # an id for each picture that no other has
    copies, turned, repeats = np.tile(alone, (3, 1))
    copies[proposed] = copy_ids(thumbnails, matches, turned=False)
    turned[proposed] = copy_ids(thumbnails, matches, turned=True)
    repeats[proposed] = repeated_frame_ids(thumbnails, matches, labels[proposed])
    # A camera's frames keep their layout when the light changes, so scenes are sought with colour ignored.
    layouts = merged(by_hash, layout_groups(upright))
    scenes, one_scene = _scenes(pictures, labels, layouts, turned, progress)
    # Matching hashes alone make near-duplicates, except in a scene, whose frames all match.
    groups = merged(copies, turned, np.where(scenes == SceneKind.NONE, by_hash, alone))
    # A subject also takes in repeated frames, and the whole of a scene that only one class shows.
    subjects = merged(groups, repeats, np.where(scenes == SceneKind.OWN, layouts, alone))
    return Grouping(merged(copies), groups, subjects, scenes), one_scene


def _scenes(
    pictures: Images, labels: Numbers, layouts: Numbers, copies: Numbers, progress: Progress
) -> tuple[Numbers, bool]:
    """Return each picture's `SceneKind`, and whether all the classes show one scene."""
    # Unrelated images have no class, and many copies of one photo would pass for a scene, so neither is searched.
    labelled = np.flatnonzero([entry.split != "unrelated" for entry, _ in pictures])
    searched = np.sort(labelled[np.unique(copies[labelled], return_index=True)[1]])
    one_class = len({entry.label for entry, _ in pictures if entry.split == "train"}) == 1

    def read(chosen: Numbers) -> Sample:
        return _thumbnails(pictures, searched[chosen], progress)["rgb"]

    kinds, one_scene = find_scenes(labels[searched], layouts[searched], read, one_class)
    by_layout = np.zeros(layouts.max() + 1, np.intp)  # every picture takes the highest kind that its layout has
    np.maximum.at(by_layout, layouts[searched], kinds)
    return by_layout[layouts], one_scene


def _thumbnails(pictures: Images, chosen: Numbers, progress: Progress) -> Thumbnails:
    return read_thumbnails([(pictures[k][0].file, pictures[k][1]) for k in chosen], progress)
