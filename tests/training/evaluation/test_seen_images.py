import dataclasses

import pytest
from PIL import Image

from model.bundle.private import SeenImages
from model.bundle.storage import load_bundle, save_bundle
from tests.cameras import COPIES, GREEN, RED, room, shoot
from tests.running import Notes
from training.evaluation.model_inputs import manifest_for
from training.evaluation.seen_images import new_to, record_seen, usable_for_calibration, with_calibrated
from training.recipe import DataSettings


def photograph(folder, fixed_camera, first_seed):
    for number, (name, colour) in enumerate([("red", RED), ("green", GREEN)]):
        if fixed_camera:
            shoot(folder / name, 10, colour, first_seed=first_seed)
        else:
            (folder / name).mkdir(parents=True)
            for seed in range(first_seed, first_seed + 10):
                room([number, seed]).save(folder / name / f"{seed}.jpg", quality=85)
    return folder


def read(bundle, folder):
    return manifest_for(bundle.metadata, str(folder), None, DataSettings(), Notes())


def names(manifest):
    return sorted(row.file.name for row in manifest.rows)


def with_copies(folder, originals, kind):
    """Add copies to a folder, and return the files that it had before."""
    before = sorted(map(str, folder.glob("*/*")))
    for file in originals.glob("*/*"):
        COPIES[kind](Image.open(file), folder / file.parent.name / f"copy of {file.name}")
    return before


@pytest.mark.parametrize("fixed_camera", [False, True])
@pytest.mark.parametrize("kind", COPIES)
def test_copies_of_training_photos_are_seen_and_new_photos_are_not(blot_model, tmp_path, fixed_camera, kind):
    bundle = load_bundle(blot_model)
    seen = record_seen(read(bundle, photograph(tmp_path / "old", fixed_camera, 0)).rows, [])
    assert bool(len(seen.trained_thumbnails)) == fixed_camera
    save_bundle(dataclasses.replace(bundle, seen=seen), tmp_path / "model")
    bundle = load_bundle(tmp_path / "model")
    new = with_copies(photograph(tmp_path / "new", fixed_camera, 100), tmp_path / "old", kind)
    assert names(new_to(bundle, read(bundle, tmp_path / "new"), ["train"])) == new
    assert not new_to(bundle, read(bundle, tmp_path / "old"), ["train"]).rows
    assert set(names(usable_for_calibration(bundle, read(bundle, tmp_path / "new"), ["train"]))) <= set(new)


def test_a_model_with_hashes_alone_sees_mirrors_of_a_fixed_cameras_photos(blot_model, tmp_path):
    bundle = load_bundle(blot_model)
    hashes = record_seen(read(bundle, photograph(tmp_path / "old", True, 0)).rows, []).trained
    bundle = dataclasses.replace(bundle, seen=SeenImages(trained=hashes))
    new = with_copies(photograph(tmp_path / "new", False, 100), tmp_path / "old", "mirrored")
    assert names(new_to(bundle, read(bundle, tmp_path / "new"), ["train"])) == new


def test_photos_that_calibrated_may_calibrate_again_but_not_score(blot_model, tmp_path):
    bundle = load_bundle(blot_model)
    manifest = read(bundle, photograph(tmp_path, True, 0))
    bundle = dataclasses.replace(bundle, seen=with_calibrated(bundle.seen, manifest.rows[:5]))
    assert usable_for_calibration(bundle, manifest, ["train"]).rows == manifest.rows
    assert new_to(bundle, manifest, ["train"]).rows == manifest.rows[5:]
