"""Settings that only files from earlier releases hold. Nothing that is trained today uses them."""

from collections.abc import Sequence

from pydantic import Field

from model.record import Record


class SampledImages(Record):
    """How a model of format 1, which has no hashes of its images, recognises its training folder.

    An image's key is the hash of its content and the seed, by which that release split a folder.
    """

    markers: list[str]  # the keys of a few training images
    test_cutoffs: dict[str, str]  # by class: an image whose key is at most this was kept back for testing

    def seen(self, keys: Sequence[str], labels: Sequence[str]) -> list[bool]:
        """Say which images were seen: in the training folder, all but those that were kept back for testing."""
        if set(keys).isdisjoint(self.markers):
            return [False] * len(keys)
        return [key > self.test_cutoffs.get(label, "") for key, label in zip(keys, labels, strict=True)]


class RetiredAnswerKeys(Record):
    """Keys that a stored recipe may have under `answers`. They are accepted, and set nothing."""

    familiar: float | None = Field(default=None, exclude=True)
    clearly_familiar: float | None = Field(default=None, exclude=True)

    def retirement_notes(self) -> list[str]:
        """Write a note for each retired key that the recipe sets."""
        keys = sorted(self.model_fields_set & RetiredAnswerKeys.model_fields.keys())
        return [f"answers.{key} sets nothing; answers.none_of_these has taken its place" for key in keys]
