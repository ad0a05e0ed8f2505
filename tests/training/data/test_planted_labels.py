"""Labels are planted among decoys. Every source must give them, or be refused with a setting that does."""

import random
import zipfile
from collections import Counter

import pandas as pd

from model.errors import UserError
from tests.running import Notes, recipe_with
from tests.training.data.test_label_tables import offered_settings
from training.data.entries import list_entries

VOCABULARIES = [
    ["daisy", "roses", "tulips"],
    ["valid", "expired", "forged"],
    ["None", "NA", "007"],
    ["0", "1", "2"],
    ["red fox", "arctic fox", "fox"],
]
DECOY_FOLDERS = [["images"], ["monday", "tuesday"], ["batch_1", "batch_2"], ["alice", "bob"], ["0", "1"]]


def planted_source(rng, path):
    """Write a zip, and return the true label of each image's path."""
    count = rng.choice([12, 24])
    labels = rng.sample(rng.choice(VOCABULARIES) * (count // 3), count)
    ids = rng.sample(range(start := rng.choice([0, 1, 100]), start + count), count)
    stems = [rng.choice(["{}"] if start else ["{}", "{:03}"]).format(k) for k in ids]
    if rng.random() < 0.3:
        stems = [f"IMG_{stem}" for stem in stems]
    in_folders = rng.random() < 0.4
    decoys = rng.choice(DECOY_FOLDERS)
    folders = labels if in_folders else [rng.choice(decoys) for _ in labels]
    paths = [f"{folder}/{stem}.jpg" for folder, stem in zip(folders, stems, strict=True)]
    file_column = {
        rng.choice(["file", "image_id", "sample", "id"]): rng.choice([paths, stems, [f"{stem}.jpg" for stem in stems]])
    }
    decoy_columns = {
        "site": rng.choices(["north", "south"], k=count),
        "blurred": rng.choices([0, 1], k=count),
        "age": rng.choices(range(count), k=count),
        "rank": rng.sample(range(count), count),
        "row": range(1, count + 1),
        "width": rng.choices([640, 480], k=count),
        "score": [rng.random() for _ in labels],
    }
    columns = file_column | dict(rng.sample(sorted(decoy_columns.items()), rng.randrange(4)))
    if not in_folders or rng.random() < 0.5:
        columns[rng.choice(["label", "class", "breed", "y"])] = labels
    frame = pd.DataFrame(columns)[rng.sample(list(columns), len(columns))]
    frame = frame.sample(frac=1, random_state=rng.randrange(99)) if rng.random() < 0.3 else frame
    with zipfile.ZipFile(path, "w") as archive:
        for name in paths:
            archive.writestr(name, name)
        archive.writestr("labels.csv", frame.to_csv(index=rng.random() < 0.5, sep=rng.choice(",;\t")))
        if rng.random() < 0.25:
            stale = [rng.choice(labels) if rng.random() < 0.3 else label for label in labels]
            archive.writestr("old/labels.csv", pd.DataFrame({"file": paths, "label": stale}).to_csv(index=False))
    return dict(zip(paths, labels, strict=True))


def outcomes(source, settings, refusals=0):
    """Yield the labels that the source gives, and how many refusals came first, down every setting that is offered."""
    try:
        entries = list_entries(source, settings, Notes())
    except UserError as refusal:
        earlier = [f"data.{key}={getattr(settings, key)}" for key in ("file", "label") if getattr(settings, key)]
        for offered in offered_settings(refusal, earlier) if refusals < 2 else ():
            yield from outcomes(
                source, offered.model_copy(update={"exclude": offered.exclude or settings.exclude}), refusals + 1
            )
    else:
        yield {"/".join(entry.file.parts): entry.label for entry in entries}, refusals


def test_planted_labels_are_found_or_refused_with_a_setting_that_finds_them(tmp_path):
    seeds = range(150)
    refusals = Counter()
    for seed in seeds:
        truth = planted_source(random.Random(seed), source := tmp_path / f"{seed}.zip")
        needed = [count for labels, count in outcomes(str(source), recipe_with("quick").data) if labels == truth]
        assert needed, f"seed {seed}"
        refusals[min(needed)] += 1
    assert refusals[0] > len(seeds) / 3  # so that refusing everything does not pass
