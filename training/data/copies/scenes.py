"""Recognising a fixed camera, whose photos all look alike although each is a new one.

A likeness can give the label away only where it goes with the class. So a scene that classes share is no subject.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from training.data.copies.groups import Numbers, members_of

SAMPLE = 12  # how many pictures stand for a class or a hash group
MAX_DIFFERENCE = 8  # a pixel is unchanged if it differs by no more levels
MAX_GAIN = 1.5  # the largest change of light that is evened out, as a factor
SAME_SCENE = 0.5  # the share of pixels that are unchanged between two photos of one scene
MIN_PICTURES = 3  # the fewest that can show a scene
STRAY_SHARE = 0.1  # a hash group with less of a class than this holds only strays of it
OWN_SCENE_SHARE = 0.3  # a scene with less of its class than this is only a burst
NEIGHBOURS = 16  # how many of the most similar candidates are searched for a candidate's scene
Sample = NDArray[np.uint8]  # (N, side, side, 3)


class SceneKind(IntEnum):
    """What is known of the scene that a picture shows."""

    NONE = 0  # it is no fixed camera's, so a picture with the same hash is a near-duplicate
    OWN = 1  # a fixed camera's, which saw no other class
    SHARED = 2  # a fixed camera's, which saw another class too, or the only class that there is


def find_scenes(
    labels: Numbers, groups: Numbers, read: Callable[[Numbers], Sample], one_class: bool
) -> tuple[Numbers, bool]:
    """Return each picture's `SceneKind`, and whether all the classes show one scene.

    The pictures are distinct and in a random order. `groups` are by hash, and `read` gives the chosen ones' thumbnails.
    """
    scenes = np.full(len(labels), SceneKind.NONE)
    if not len(labels):
        return scenes, False
    class_sizes = np.bincount(labels)
    classes = members_of(labels)
    candidates = list(classes)  # the sets that may be one camera's: each class, and each large hash group within one
    for members in members_of(groups, at_least=2):
        present, counts = np.unique(labels[members], return_counts=True)
        is_stray = counts < STRAY_SHARE * np.minimum(class_sizes[present], len(members))
        if np.sum(~is_stray) > 1:
            scenes[members] = SceneKind.SHARED
        for label in present[counts >= np.maximum(MIN_PICTURES, STRAY_SHARE * class_sizes[present])]:
            candidates.append(members[labels[members] == label])
    chosen = [members[:SAMPLE] for members in candidates]
    samples = np.split(read(np.concatenate(chosen)), np.cumsum([len(members) for members in chosen])[:-1])
    if len(labels) >= MIN_PICTURES and all(_same_scene(samples[0], sample) for sample in samples[: len(classes)]):
        return np.full(len(labels), SceneKind.SHARED), True

    backdrops = np.array([np.median(sample[:, ::4, ::4], axis=0).ravel() for sample in samples])
    nearest = KDTree(backdrops).query(backdrops, range(1, 1 + min(NEIGHBOURS, len(candidates))), p=1)[1]
    for members, sample, others in zip(candidates, samples, nearest, strict=True):
        label = labels[members[0]]
        if len(members) < MIN_PICTURES or not _same_scene(sample, sample):  # its own pictures show no one scene
            continue
        if any(labels[candidates[other][0]] != label and _same_scene(sample, samples[other]) for other in others):
            scenes[members] = SceneKind.SHARED
        elif len(members) >= OWN_SCENE_SHARE * class_sizes[label]:
            scenes[members] = np.maximum(scenes[members], SceneKind.SHARED if one_class else SceneKind.OWN)
    return scenes, False


def _same_scene(one: Sample, other: Sample) -> bool:
    """Say whether a picture of each sample typically has most pixels in common, once the light is evened out."""
    turns = np.arange(SAMPLE)
    first = one[turns % len(one)].reshape(SAMPLE, -1, 3).astype(np.float32)
    second = other[(turns + 1) % len(other)].reshape(SAMPLE, -1, 3).astype(np.float32)
    ratios = (second.mean(2) + MAX_DIFFERENCE) / (first.mean(2) + MAX_DIFFERENCE)  # the offset steadies dark pixels
    gains = np.median(ratios, axis=1).clip(1 / MAX_GAIN, MAX_GAIN)
    is_unchanged = np.abs(first * gains[:, None, None] - second).max(2) <= MAX_DIFFERENCE
    return bool(np.median(is_unchanged.mean(1)) >= SAME_SCENE)
