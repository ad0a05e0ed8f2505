"""What is learnt from the folder, and what the page is told of it, with no server."""

import errno
import shutil
import threading
from contextlib import closing
from unittest.mock import Mock

import pytest
import torch
from starlette.exceptions import HTTPException

from howsure.teach.folder.listing import PILE
from howsure.teach.folder.store import Store
from howsure.teach.learner import Learner, LearningEngine
from howsure.teach.pile import spread_out
from howsure.teach.saves import SOURCE_FILE, Saves
from howsure.teach.views import Snapshot, TabState
from model.bundle.storage import bundle_files
from model.errors import UserError
from model.scorer import Runner
from tests.pictures import blot, bursts, class_folders
from tests.running import as_options, recipe_with, train_tiny
from training.data.labels.names import MODEL_CHOSEN
from training.progress import Progress


@pytest.fixture
def learnt(tiny_backbone):
    """A learner that has caught up with a folder."""

    def of(folder, *settings, recipe="pretrained"):
        learner = Learner(Store(folder), engine, recipe_with(recipe, *tiny_backbone, *settings))
        learner.load_backbone(Progress())
        return caught_up(learner)

    with closing(LearningEngine(torch.device("cpu"))) as engine:
        yield of


def caught_up(learner):
    learner.store.look()
    while learner.step():
        pass
    return learner


def snapshot(learner, **tab):
    root = learner.store.root
    return Snapshot(learner, Saves(root.with_name("saved"), root), TabState(**{"tags": {}} | tab))


def html_of(page):
    return "".join(html for _, _, html in page.changed_regions())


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
    learner.store.label("1", [f"{PILE}/red 0.png", f"{PILE}/red 2.png"], "red", model_chosen=[f"{PILE}/red 2.png"])
    learner.store.remove("2", ["green/1000-1.png"])
    learner.store.rename_class("3", "Blue", "navy")
    for frame in range(2):
        blot(1, 70 + frame).save(tmp_path / "frame.png")
        learner.store.add("4", "green", "camera/burst-1/1.png", (tmp_path / "frame.png").read_bytes())
    ours, theirs = (
        caught_up(learner).fitted.bundle,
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
    assert (learner.fitted.bundle, learner.fitted.fault) == (None, "")
    class_folders(root, {"red": 0, "green": 1})
    assert caught_up(learner).engine.metadata.classes == ["green", "red"]
    learner.store.remove_class("1", "green")
    with pytest.raises(HTTPException, match="no model yet"):
        caught_up(learner).engine.read(None).result()


def test_a_split_that_appears_on_disk_is_told_and_not_learnt_as_a_class(learnt, tmp_path):
    learner = learnt(root := class_folders(tmp_path / "data", {"red": 3, "green": 3}))
    class_folders(root / "test", {"red": 1}, 50)
    html = html_of(snapshot(caught_up(learner), tags={"standing": ""}))
    assert learner.fitted.bundle is None and "is in a test split" in html


def test_photos_behind_a_link_are_named_and_not_learnt(learnt, tmp_path):
    root = class_folders(tmp_path / "data", {"red": 3, "green": 3})
    (root / "linked").symlink_to(class_folders(tmp_path / "outside", {"secret": 3}, 50) / "secret")
    learner = learnt(root)
    html = html_of(snapshot(learner, tags={"standing": ""}))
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
        (["a", "b"], "file,label\na/0.png,a\na/1.png,a\nb/0.png,b\nb/1.png,b\n", "move the table out"),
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
        (["--recipe", "quick"], "pretrained or --recipe inspection"),
        (["--out", "data/runs"], "among the classes"),
        (as_options(['data.groups.all=["a"]']), "from its folder"),
    ],
)
def test_a_wrong_call_gets_one_line_and_makes_nothing(howsure, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    status, _, error = howsure("teach", "data", "--set", "backbone=never-loaded", *words)
    assert (status, error.count("\n"), list(tmp_path.iterdir())) == (2, 1, []) and cause in error


def test_close_calls_that_look_alike_are_kept_apart():
    assert spread_out(torch.tensor([[1, 0, 0], [0.9, 0.1, 0], [0, 1, 0], [0, 0, 1]])) == [0, 2, 3, 1]


def test_only_a_random_share_of_the_pile_measures_the_model_and_it_is_asked_at_intervals(learnt, tmp_path):
    learner = learnt(with_pile(class_folders(tmp_path / "data", {"red": 10, "green": 10}), 80))
    random, offered, kinds = set(learner.ranking.random), set(), ""
    digests = {path: one.digest for path, one in learner.examiner.examined.items()}
    assert random == {path for path in sorted(digests, key=digests.get)[:20] if path.startswith(PILE)}
    while question := snapshot(learner, view="confirm").question or snapshot(learner, view="label").question:
        offered |= set(question.offered)
        kinds += "r" if question.photo in random else "m"
        for path in filter(None, [question.photo, *question.offered]):
            chosen = filter(learner.ranking.is_model_chosen, [path])
            learner.store.label("1", [path], path.split("/")[1].split()[0], model_chosen=list(chosen))
        if len(kinds) % 5 == 0:
            caught_up(learner)
    assert offered and not offered & random and "mr" in kinds and "rm" in kinds
    metadata = caught_up(learner).fitted.bundle.metadata
    assert (metadata.origin.data.train_images, metadata.held_out.count) == (100, 20 + len(random))


def test_the_photos_that_measure_the_model_have_no_say_in_which_close_calls_come_first(learnt, tmp_path):
    root = with_pile(class_folders(tmp_path / "data", {"red": 4, "green": 4}), 30)
    class_folders(root, {f"red/{MODEL_CHOSEN}": 3, f"green/{MODEL_CHOSEN}": 3}, 50)
    learner = learnt(root)
    before = learner.ranking
    assert before.others != [path for path in before.paths if path not in before.random]
    learner.store.label("1", ["red/0.png", "red/1.png"], "green")
    after = caught_up(learner).ranking
    assert after.others == before.others and after.suggestions != before.suggestions


def test_a_question_stays_as_it_was_put_even_if_its_photo_goes(learnt, tmp_path):
    learner = learnt(root := with_pile(class_folders(tmp_path / "data", {"red": 4}), 30))
    first = snapshot(learner, view="label", tags={"work": ""})
    (_, tag, _), *_ = first.changed_regions()
    shown = {"view": "label", "tags": {"work": tag}, "held": first.on_screen}
    class_folders(root, {"red": 0, "green": 4})
    later = snapshot(caught_up(learner), **shown)
    assert later.on_screen == first.on_screen and "Yes" in html_of(later)
    (root / first.on_screen[3]).unlink()
    assert not list(snapshot(caught_up(learner), **shown).changed_regions())


def test_a_class_keeps_its_number_key(learnt, tmp_path):
    learner = learnt(class_folders(tmp_path / "data", {"green": 1, "red": 1}))
    keys = snapshot(learner).keys
    learner.store.make_class("1", "blue")
    learner.store.rename_class("2", "green", "apple")
    assert snapshot(learner, keys=keys).keys[:4] == ["apple", "red", "blue", ""]


def test_a_photo_that_was_kept_is_not_doubted_again_when_its_class_is_renamed(learnt, tmp_path):
    root = class_folders(tmp_path / "data", {"red": 30, "green": 30})
    blot(0, 77).save(root / "green" / "meant.png")
    learner = learnt(root)
    assert "green/meant.png" in snapshot(learner).doubts
    learner.store.approve("1", ["green/meant.png"])
    learner.store.rename_class("2", "green", "lime")
    assert "lime/meant.png" not in snapshot(caught_up(learner)).doubts
    learner.store.undo("2")
    learner.store.undo("1")
    assert "green/meant.png" in snapshot(caught_up(learner)).doubts


def test_uneven_classes_lead_with_balanced_accuracy_and_an_error_limit_is_kept(learnt, tmp_path):
    learner = learnt(class_folders(tmp_path / "data", {"red": 20, "green": 4}), "answers.max_error=0.01")
    html = html_of(snapshot(learner, tags={"standing": ""}))
    assert "Balanced accuracy" in html and "1.0% of confident answers" in html


def test_a_folder_of_0_5_0_keeps_its_history_and_is_not_measured_on_what_the_model_chose(learnt, tmp_path):
    root = with_pile(class_folders(tmp_path / "data", {"rosé": 5, "green": 5}), 2)
    (root / ".howsure").mkdir()
    (root / ".howsure" / "journal.jsonl").write_text(
        '\n{"action":"a-1","deed":"move","source":"_unlabelled/0.png","target":"red/0.png"}\n'
        '\n{"action":"a-2","deed":"rename","source":"red","target":"ros%C3%A9"}\n'
        '\n{"action":"a-3","deed":"make","source":"","target":"blue"}\n'
        '\n{"action":"a-3","deed":"undo","source":"","target":""}\n'
    )
    page = snapshot(learner := learnt(root), tags={"standing": ""})
    assert page.unmarked == ["rosé/0.png"] and "Not known yet" in html_of(page)
    learner.store.mark_model_chosen("b", page.unmarked)
    assert "From 9 photos" in html_of(snapshot(caught_up(learner), tags={"standing": ""}))
    for action in ("b", "a-2", "a-1"):
        learner.store.undo(action)
    assert (root / PILE / "0.png").exists() and len(learner.store.listing.photos["red"]) == 4


def test_inspection_learns_from_bursts_of_one_class_and_asks_which_is_good_when_there_are_two(learnt, tmp_path):
    root = tmp_path / "data"
    for number in range(4):
        class_folders(root / "fine", {f"burst-{number}": 2}, 10 * number)
    learner = learnt(with_pile(root, 12), recipe="inspection")
    html = html_of(snapshot(learner, tags={"standing": "", "work": ""}, view="label"))
    assert learner.engine.metadata.classes == ["fine"] and "At most 20.0%" in html and "15 more good parts" in html
    assert len(learner.ranking.suggestions) == 12
    class_folders(root, {"fine": 0, "dent": 3})
    assert "Which class holds the good parts?" in html_of(snapshot(caught_up(learner), tags={"standing": ""}))
    assert not learner.engine.ready
    learner.store.name_normal("fine")
    for ready in (caught_up(learner), learnt(root, recipe="inspection")):
        metadata = ready.fitted.bundle.metadata
        assert (metadata.classes, metadata.calibration.inspection.normal) == (["dent", "fine"], 1)


@pytest.mark.parametrize("recipe", ["pretrained", "inspection"])
def test_all_work_on_the_device_takes_its_turn_on_the_engines_thread(learnt, tmp_path, monkeypatch, recipe):
    threads, start = set(), Runner.__init__

    def noting_the_thread(*arguments, **options):
        threads.add(threading.current_thread().name)
        start(*arguments, **options)

    monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Runner, "__init__", noting_the_thread)
    root = class_folders(tmp_path / "data", {"red": 3, "green": 3 if recipe == "pretrained" else 0})
    Store(root).name_normal("red")
    assert learnt(with_pile(root, 2), recipe=recipe).fitted.bundle
    assert threads == {"network_0"}


def test_only_a_change_is_saved_and_a_save_that_fails_or_is_killed_leaves_nothing(learnt, tmp_path, monkeypatch):
    learner, out = learnt(root := class_folders(tmp_path / "data", {"red": 2, "green": 2})), tmp_path / "saved"
    (out / "2").mkdir(parents=True)  # as a kill of 0.5.0 may have left it
    (out / ".saving-1").mkdir()
    saves = Saves(out, root)
    assert [saves.save(learner.latest_model()), saves.save(learnt(root).latest_model())] == [1, 1]
    learner.store.rename_class("1", "red", "rose")
    assert [saves.save(caught_up(learner).latest_model()), saves.numbers([])] == [3, [3, 1]]
    learner.store.undo("1")
    monkeypatch.setattr("model.atomic._flush", Mock(side_effect=OSError(errno.ENOSPC, "full")))
    with pytest.raises(UserError, match="is full"):
        saves.save(caught_up(learner).latest_model())
    assert sorted(folder.name for folder in out.iterdir()) == ["1", "2", "3"]


def test_a_folder_is_not_offered_the_models_of_another_with_its_name(learnt, tmp_path):
    one, other = (class_folders(tmp_path / name / "train", {"red": 2, "green": 2}) for name in "ab")
    Saves(out := tmp_path / "runs" / "train", one).save(learnt(one).latest_model())
    assert [Saves(out, root).numbers(["green", "red"]) for root in (one, other)] == [[1], []]
    (out / "1" / SOURCE_FILE).unlink()  # as 0.5.0 saved it
    assert [Saves(out, one).numbers(classes) for classes in (["green", "red"], ["cup", "mug"])] == [[1], []]
