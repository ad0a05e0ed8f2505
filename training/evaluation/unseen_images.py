"""The images on which a finished model may fairly be scored."""

from dataclasses import dataclass

from model.bundle.schema import Metadata
from model.errors import UserError
from training.data.decoding import decode
from training.data.sources import Listing, list_source
from training.data.splits import Example, Split, as_split, distinct, examples, relabelled
from training.progress import Progress


@dataclass(frozen=True)
class TestingSet:
    split: Split
    names: list[str]
    description: str
    unreadable: int


def load_testing_set(source: str, metadata: Metadata, progress: Progress) -> TestingSet:
    """The source's test folder, else what training kept back from it, else all of it."""
    listings, origin, unreadable = list_source(source, progress), metadata.origin, 0

    def read(listing: Listing) -> list[Example]:
        nonlocal unreadable
        decoded = decode(listing.grouped(origin.data.groups), metadata.preprocessing, progress)
        unreadable += decoded.failures
        return relabelled(examples(decoded, origin.seed), metadata.classes, "these images", progress)

    def trained_on(found: list[Example]) -> bool:
        return not {example.key for example in found}.isdisjoint(origin.data.markers)

    if "test" in listings and listings["test"].items:
        chosen, description = read(listings["test"]), "the test split"
    else:
        pool = next((listings[name] for name in ("all", "train", "val") if name in listings), None)
        chosen, description = read(pool) if pool else [], "every image of the folder"
        if trained_on(chosen):
            cutoffs = origin.data.test_cutoffs
            if not cutoffs:
                raise UserError(f"the model was trained on {source}; give the folder that holds its test split")
            chosen = [example for example in distinct(chosen, progress) if example.key <= cutoffs[example.label]]
            description = "the test images that training kept back"
        elif "train" in listings and "val" in listings:
            chosen, description = read(listings["val"]), "the validation split"
    if not chosen:
        raise UserError(f"{source} has no test images in folders named for the model's classes")
    split = as_split(chosen, metadata.classes, metadata.preprocessing.size)
    return TestingSet(split, [example.name for example in chosen], description, unreadable)
