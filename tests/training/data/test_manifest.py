import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from model.bundle.storage import load_bundle
from model.images.preprocessing import Preprocessing
from model.scorer import Scores
from tests.running import Notes
from training.data.entries import list_entries
from training.data.manifest import Reason, build_manifest
from training.fit_result import Scored
from training.recipe import DataSettings


def photo(seed, size=(96, 64)):
    clouds = np.random.default_rng(seed).integers(256, size=(12, 12, 3), dtype=np.uint8)
    return Image.fromarray(clouds).resize(size, Image.Resampling.BICUBIC)


def drawing(seed, size=(96, 64)):
    picture = Image.new("L", size)
    ImageDraw.Draw(picture).ellipse((seed, 9, 30 + 3 * seed, 40), fill=255)
    return picture


def manifest_of(root, pictures, near_copies=True):
    for path, picture in pictures.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / path)
    entries = list_entries(str(root), DataSettings(), Notes())
    classes = sorted({entry.label for entry in entries} - {""})
    return build_manifest(entries, classes, Preprocessing(size=32, views=1), near_copies, Notes())


def test_masks_are_left_out_and_drawings_stay(tmp_path):
    large = (1400, 1050)  # a JPEG and a PNG of it shrink by different steps
    photos = {"a/x (1).png": photo(1), "a/img_2.jpg": photo(2, large), "a/images/3.png": photo(3)}
    masks = {
        "a/x (1)_mask_1.jpg": drawing(1),
        "a/mask_2.png": drawing(2, large),
        "a/seg/3.png": drawing(3),
    }
    drawings = {name: drawing(k) for k, name in enumerate(["b/3.png", "b/3_left.png", "a/3 (2).png", "a/31.png"], 5)}
    manifest = manifest_of(tmp_path, photos | masks | drawings | {"a/3_icon.png": drawing(9, (64, 64))})
    assert {"/".join(item.file.parts): item.reason for item in manifest.left_out} == dict.fromkeys(masks, Reason.MASK)
    assert f"{tmp_path}/a/seg/3.png: a mask of {tmp_path}/a/images/3.png; left out" in manifest.notes()


@pytest.mark.parametrize(("near_copies", "subjects"), [(True, 10), (False, 80)])
def test_a_mirrored_or_turned_copy_is_of_its_originals_subject_and_no_copy(tmp_path, near_copies, subjects):
    pictures = {f"{seed}/first.png": photo(seed) for seed in range(10)}
    pictures |= {f"{seed}/{turn}.jpg": photo(seed).transpose(turn) for seed in range(10) for turn in range(7)}
    rows = manifest_of(tmp_path, pictures, near_copies).rows
    assert len({row.subject for row in rows}) == len({(row.subject, row.label) for row in rows}) == subjects
    assert len({row.copy for row in rows}) == 80


def test_drift_sees_the_same_layouts_when_only_identical_pictures_are_copies(tmp_path, blot_model):
    metadata = load_bundle(blot_model).metadata
    scores = Scores(torch.zeros(2, len(metadata.classes)), torch.zeros(2)).as_one_view()

    def layouts(near_copies):
        rows = manifest_of(tmp_path, {"a/1.png": photo(1), "b/2.png": photo(2)}, near_copies).rows
        return [seen.layout for seen in Scored(rows, scores).observations(metadata.classes, metadata.calibration)]

    assert layouts(near_copies=False) == layouts(near_copies=True)


def test_a_row_with_several_labels_is_named_and_only_the_first_few_with_no_file(tmp_path):
    rows = ["file,label", "1.png,a", "2.png,b", "3.png,a|b", *(f"gone{number}.png,a" for number in range(50))]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    notes = list(manifest_of(tmp_path, {f"{seed}.png": photo(seed) for seed in (1, 2, 3)}).notes())
    assert notes[-1] == f"{tmp_path}/3.png: has several labels (a, b); left out"
    assert "gone0.png: listed in labels.csv, but not there" in notes[0] and len(notes) == 7
