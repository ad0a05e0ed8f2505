"""Give the shipped network the hashes of its images: `python scripts/record_seen_images.py BUNDLE DATA UNRELATED OUT`.

That network is stored in format 1, which has none. This repeats the split that it was trained on, where the lowest keys
of each class were held out, and refuses unless the bundle's fingerprint confirms it.
"""

import dataclasses
import sys
from pathlib import Path

from model.bundle.storage import Seen, load_bundle, save_bundle
from training.console import ConsoleProgress
from training.data.manifest import Row, by, distinct, hashes_to_keep
from training.data.training_set import fingerprint, load_training_set
from training.recipe import Recipe


def main(model: str, source: str, unrelated: str, out: str) -> None:
    bundle = load_bundle(model)
    origin, recipe = bundle.metadata.origin, Recipe.model_validate(bundle.metadata.origin.recipe)
    manifest = load_training_set(source, unrelated, recipe, ConsoleProgress()).manifest

    def shuffled(rows: list[Row]) -> list[Row]:
        return sorted(distinct(rows), key=lambda row: row.key(recipe.seed))

    labelled, others = shuffled(manifest.of("train")), shuffled(manifest.of("unrelated"))
    classes = by(labelled, lambda row: row.label).values()
    held_out = shuffled([row for rows in classes for row in rows[: round(recipe.data.held_out * len(rows))]])
    held = {row.digest for row in held_out}
    train = [row for row in labelled if row.digest not in held]
    if fingerprint(recipe.seed, train, held_out, others) != origin.data.fingerprint:
        raise SystemExit("these are not the images that the network was trained on")
    origin = origin.model_copy(update={"data": origin.data.model_copy(update={"sampled": None})})
    metadata = bundle.metadata.model_copy(update={"origin": origin})
    seen = Seen(hashes_to_keep(train + others), hashes_to_keep(held_out))
    save_bundle(dataclasses.replace(bundle, metadata=metadata, seen=seen), Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
