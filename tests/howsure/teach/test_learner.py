"""What is learnt from the folder, and what the page is told of it, with no server."""

import errno
import shutil
from contextlib import closing
from unittest.mock import Mock

import pytest
import torch
from starlette.exceptions import HTTPException

from howsure.teach.learner import Learner, LearningEngine
from howsure.teach.listing import PILE
from howsure.teach.pile import margins, teaching_order
from howsure.teach.saves import save_next, saved_numbers
from howsure.teach.store import Store
from howsure.teach.views import Scene, Sight
from model.bundle.storage import bundle_files
from model.errors import UserError
from tests.pictures import blot, bursts, class_folders
from tests.running import as_options, recipe_with, train_tiny
from training.pretrained.train_head import backbone_for
from training.progress import Progress


@pytest.fixture
def learnt(tiny_backbone):
    """A learner that has caught up with a folder."""

    def of(folder):
        learner = Learner(Store(folder), engine)
        learner.extractor, learner.recipe = backbone_for(recipe_with("pretrained", *tiny_backbone), Progress())
        return caught_up(learner)

    with closing(LearningEngine(torch.device("cpu"))) as engine:
        yield of


def caught_up(learner):
    learner.store.look()
    while learner.step():
        pass
    return learner


def scene_of(learner, **sight):
    return Scene(learner, learner.store.root.with_name("saved"), Sight(**{"tags": {}} | sight))


def with_pile(root, count):
    (root / PILE).mkdir(parents=True)
    for number in range(count):
        blot(number % 2, 500 + number).save(root / PILE / f"{['red', 'green'][number % 2]} {number}.png")
    return root


def test_after_any_changes_the_model_is_the_one_that_train_makes_of_the_folder(learnt, tiny_backbone, tmp_path):
    root = with_pile(bursts(tmp_path / "data", {"red": 4, "green": 4, "Blue": 4}, 2), 4)
    class_folders(root, {"RED": 2}, 50)
    (root / "empty").mkdir()
    (root / "red" / "broken.jpg").touch()
    shutil.copy(root / "red" / "0-0.png", root / "green" / "twice.png")
    learner = learnt(root)
    learner.store.label("1", [f"{PILE}/red 0.png", f"{PILE}/red 2.png"], "red")
    learner.store.remove("2", ["green/1000-1.png"])
    learner.store.rename_class("3", "Blue", "navy")
    for frame in range(2):
        blot(1, 70 + frame).save(tmp_path / "frame.png")
        learner.store.add("4", "green", "camera/burst-1/1.png", (tmp_path / "frame.png").read_bytes())
    ours, theirs = (
        caught_up(learner).lesson.bundle,
        train_tiny(root, tmp_path / "out", *tiny_backbone, recipe="pretrained"),
    )
    assert ours.metadata.classes == theirs.metadata.classes == ["green", "navy", "red"]
    assert (ours.metadata.held_out, ours.metadata.calibration) == (
        theirs.metadata.held_out,
        theirs.metadata.calibration,
    )
    assert bundle_files(ours)["weights.safetensors"] == bundle_files(theirs)["weights.safetensors"]


def test_it_answers_only_while_two_classes_have_photos(learnt, tmp_path):
    root = tmp_path / "data"
    for number in range(2):
        class_folders(root / "red", {f"burst-{number}": 2}, 10 * number)  # alone, these look like two classes
    learner = learnt(root)
    assert (learner.lesson.bundle, learner.lesson.fault) == (None, "")
    class_folders(root, {"red": 0, "green": 1})
    assert caught_up(learner).engine.metadata.classes == ["green", "red"]
    learner.store.remove_class("1", "green")
    with pytest.raises(HTTPException, match="no model yet"):
        caught_up(learner).engine.read(None).result()


def test_a_split_that_appears_on_disk_is_told_and_not_learnt_as_a_class(learnt, tmp_path):
    learner = learnt(root := class_folders(tmp_path / "data", {"red": 3, "green": 3}))
    class_folders(root / "test", {"red": 1}, 50)
    (_, _, html), *_ = scene_of(caught_up(learner), tags={"standing": ""}).changed_regions()
    assert learner.lesson.bundle is None and "is in a test split" in html


def test_photos_behind_a_link_are_named_and_not_learnt(learnt, tmp_path):
    root = class_folders(tmp_path / "data", {"red": 3, "green": 3})
    (root / "linked").symlink_to(class_folders(tmp_path / "outside", {"secret": 3}, 50) / "secret")
    learner = learnt(root)
    (_, _, html), *_ = scene_of(learner, tags={"standing": ""}).changed_regions()
    assert learner.engine.metadata.classes == learner.store.listing.classes == ["green", "red"]
    assert "linked: a symbolic link" in html


@pytest.mark.parametrize(
    ("folders", "table", "advice"),
    [
        (["train/a", "train/b", "test/a"], "", "teach {root}/train instead"),
        (["all/a", "all/b"], "", "teach {root}/all instead"),
        (["a", "b", "test/a"], "", "is in a test split"),
        (["images"], "file,label\n0.png,a\n1.png,b\n", "move the table out"),
        (["a", "b"], "file,label\na/0.png,b\na/1.png,a\nb/0.png,b\nb/1.png,b\n", "move the table out"),
    ],
)
def test_another_layout_is_refused_with_what_to_do(howsure, tiny_backbone, tmp_path, folders, table, advice):
    root = class_folders(tmp_path / "data", dict.fromkeys(folders, 2))
    if table:
        (root / "labels.csv").write_text(table)
    status, _, error = howsure("teach", root, "--out", tmp_path / "saved", "--set", "backbone=never-loaded")
    assert (status, error.count("\n")) == (2, 1) and advice.format(root=root) in error


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--host", "0.0.0.0"], "needs a password"),
        (["--out", "data/runs"], "among the classes"),
        (as_options(['data.groups.all=["a"]']), "from its folder"),
    ],
)
def test_a_wrong_call_gets_one_line_and_makes_nothing(howsure, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    status, _, error = howsure("teach", "data", "--set", "backbone=never-loaded", *words)
    assert (status, error.count("\n"), list(tmp_path.iterdir())) == (2, 1, []) and cause in error


def test_the_closest_calls_come_first_but_not_two_that_look_alike():
    logits = torch.tensor([[5, 0, 1], [1, 1.1, 0], [0, 2, 2.2], [1.3, 1, 0]])
    features = torch.tensor([[0, 0, 1], [1, 0, 0], [0.9, 0.1, 0], [0, 1, 0]])
    assert teaching_order(margins(logits), lambda rows: features[rows]) == [1, 3, 0, 2]


def test_a_question_stays_as_it_was_put_until_its_photo_goes(learnt, tmp_path):
    learner = learnt(root := with_pile(class_folders(tmp_path / "data", {"red": 4, "green": 4}), 12))
    first = scene_of(learner, view="label", tags={"work": ""})
    (_, tag, _), *_ = first.changed_regions()
    assert first.asked == list(learner.ranked)[:2]
    shown = {"view": "label", "tags": {"work": tag}, "held": first.asked}
    class_folders(root, {"green": 9}, 50)  # red ones, so that every suggestion changes
    assert not list(scene_of(caught_up(learner), **shown).changed_regions())
    (root / first.asked[0]).unlink()
    after = scene_of(caught_up(learner), **shown)
    assert list(after.changed_regions()) and after.asked[0] == first.asked[1]


def test_each_save_takes_a_new_number_and_one_that_fails_leaves_nothing(learnt, tmp_path, monkeypatch):
    bundle, out = learnt(class_folders(tmp_path / "data", {"red": 2, "green": 2})).lesson.bundle, tmp_path / "saved"
    (out / "2").mkdir(parents=True)  # as a kill may leave it
    assert [save_next(bundle, out), save_next(bundle, out), saved_numbers(out)] == [1, 3, [3, 1]]
    monkeypatch.setattr("model.atomic._flush", Mock(side_effect=OSError(errno.ENOSPC, "full")))
    with pytest.raises(UserError, match="is full"):
        save_next(bundle, out)
    assert sorted(folder.name for folder in out.iterdir()) == ["1", "2", "3"]
