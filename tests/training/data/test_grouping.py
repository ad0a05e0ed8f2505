import pytest
from PIL import Image, ImageDraw

from model.images.preprocessing import Preprocessing
from tests.cameras import BLUE, COPIES, GREEN, RED, frame, room, shoot
from tests.pictures import class_folders
from tests.running import Notes, recipe_with
from training.data.copies import thumbnails
from training.data.manifest import Reason, build_manifest, by
from training.data.sources import Entry, File
from training.data.splits import split
from training.data.training_set import for_training, load_training_set


def manifest_of(root):
    """Read SPLIT/CLASS/FILE, however few the classes."""
    parts = sorted(path.relative_to(root).parts for path in root.glob("*/*/*"))
    entries = [Entry(File(str(root.joinpath(*part)), part), part[0], part[1]) for part in parts]
    classes = sorted({entry.label for entry in entries})
    return for_training(build_manifest(entries, classes, Preprocessing(size=32, views=1), True, Notes()), 0)


def subject_counts(manifest):
    return [
        len({row.subject for row in rows}) for _, rows in sorted(by(manifest.of("train"), lambda r: r.label).items())
    ]


def two_classes(root, count=12, second=GREEN, **options):
    for name, colour in ("a", RED), ("b", second):
        shoot(root / "train" / name, count, colour, **options)
        shoot(root / "test" / name, 4, colour, first_seed=500, **options)
    return root


@pytest.mark.parametrize(
    ("options", "least"),
    [
        pytest.param({"radius": 3}, 4, id="a lamp in changing light"),
        pytest.param({"radius": 20, "moves": 50, "light": 0}, 12, id="a conveyor"),
        pytest.param({"radius": 50, "moves": 2, "second": (250, 250, 250)}, 11, id="a thing that changes the hash"),
        pytest.param({"count": 3, "moves": 9}, 3, id="three photos a class"),
    ],
)
def test_a_shared_scene_is_no_subject_and_loses_no_photo(tmp_path, options, least):
    manifest = manifest_of(two_classes(tmp_path, **options))
    assert manifest.one_scene and not manifest.left_out
    assert len({row.copy for row in manifest.rows}) == len(manifest.rows)
    assert min(subject_counts(manifest)) >= least


@pytest.mark.parametrize("options", [{"moves": 9}, {"radius": 50, "moves": 2, "second": (250, 250, 250)}])
def test_several_cameras_that_each_see_both_classes(tmp_path, options):
    for camera in range(5):
        two_classes(tmp_path, 4, camera=camera, **options)
    manifest = manifest_of(tmp_path)
    assert not manifest.one_scene and not manifest.left_out and min(subject_counts(manifest)) >= 18


def test_a_class_in_a_scene_of_its_own_is_one_subject_even_with_a_stray_and_loses_no_photo(tmp_path):
    for camera, name in enumerate("ab"):
        shoot(tmp_path / "train" / name, 20, RED, camera=camera, moves=9, light=0.03)
        shoot(tmp_path / "test" / name, 4, RED, camera=camera, moves=9, light=0.03, first_seed=500)
    shoot(tmp_path / "train" / "b", 1, RED, moves=9, light=0.03, first_seed=99)
    notes = Notes()
    manifest = load_training_set(str(tmp_path), None, recipe_with("quick"), notes)
    assert subject_counts(manifest) == [1, 2] and not manifest.left_out and not manifest.one_scene
    assert "No other class shows the scene of 'a' and 'b'" in notes.text


def test_no_frame_of_a_class_that_is_one_subject_is_kept_back_as_a_test(tmp_path):
    for camera, name in enumerate("ab"):
        shoot(tmp_path / "train" / name, 20, RED, camera=camera, moves=9, light=0.03)
    splits = split(manifest_of(tmp_path), recipe_with("quick", "data.test=0.3"))
    assert len(splits.train) + len(splits.held_out) == 40


def test_with_one_class_different_parts_are_subjects_and_repeated_frames_are_not(tmp_path):
    shoot(tmp_path / "parts" / "train" / "good", 15, RED, moves=30)
    for number, colour in enumerate([RED, GREEN, BLUE]):
        shoot(tmp_path / "repeats" / "train" / "good", 12, colour, light=0.005, first_seed=100 * number)
    assert subject_counts(manifest_of(tmp_path / "parts")) == [15]
    assert subject_counts(manifest_of(tmp_path / "repeats")) == [3]


@pytest.mark.parametrize("kind", COPIES)
def test_only_the_original_of_a_copy_in_the_test_split_is_left_out(tmp_path, kind):
    originals = sorted(two_classes(tmp_path, 20).glob("train/a/*"))[::2]
    for file in originals:
        COPIES[kind](Image.open(file), tmp_path / "test" / "a" / file.name)
    left_out = {item.file.name: item.reason for item in manifest_of(tmp_path).left_out}
    assert left_out == dict.fromkeys(map(str, originals), Reason.OTHER_SPLIT)


def test_colour_alone_tells_two_photos_apart_however_they_were_saved(tmp_path):
    for name, colour, quality in ("a", RED, 90), ("b", GREEN, 70):
        (tmp_path / "train" / name).mkdir(parents=True)
        frame(0, colour, light=0).save(tmp_path / "train" / name / "0.jpg", quality=quality)
    assert len({row.copy for row in manifest_of(tmp_path).rows}) == 2


def test_a_near_duplicate_is_no_copy_but_stays_out_of_the_other_split(tmp_path):
    class_folders(tmp_path / "train", {"a": 12, "b": 12})
    (tmp_path / "test" / "a").mkdir(parents=True)
    room(1).save(tmp_path / "train" / "a" / "plain.png")
    ImageDraw.Draw(marked := room(1)).circle((30, 30), 5, "white")
    marked.save(tmp_path / "test" / "a" / "marked.jpg")
    (item,) = manifest_of(tmp_path).left_out
    assert item.file.parts[-1] == "plain.png" and item.detail.startswith("of the same subject as")


def test_the_frames_of_a_scene_are_not_compared_in_all_pairs(tmp_path, monkeypatch):
    confirm, pairs = thumbnails._confirm, []
    monkeypatch.setattr(thumbnails, "_confirm", lambda *given: pairs.append(len(given[1])) or confirm(*given))
    manifest_of(two_classes(tmp_path, 60, light=0.03))
    assert 0 < sum(pairs) < 128 * 10
