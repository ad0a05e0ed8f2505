import json

import pytest

from model.errors import UserError
from tests.pictures import class_folders
from training.studies import comparison as study_run
from training.studies.study import load_study

BASE = """
watch = ["red", "green"]
[base]
epochs = 1
batch_size = 16
network.widths = [8]
"""
PAIRS = """
[[pairs]]
name = "<b>SE</b>"
off = { network.squeeze_excitation = false }
[[pairs]]
name = "Focal"
off = { loss.gamma = 0 }
"""


def written(folder, text):
    (folder / "study.toml").write_text(BASE + text)
    return str(folder / "study.toml")


@pytest.mark.parametrize("name", ["basics", "techniques"])
def test_a_built_in_study_trains_its_shared_run_once(name):
    study = load_study(name)
    assert (len(study.variants), {pair.on for pair in study.pairs}) == (5, {"base"})


@pytest.mark.parametrize(
    ("off", "cause"),
    [
        ("loss.gamma = 0, epochs = 2", "changes epochs, loss.gamma"),
        ("epochs = 1", "changes nothing"),
        ("data.train_limit = 9", "share their images"),
        ("unrelated.share = 0", "no unrelated images"),
        ("loss.gama = 0", "loss.gama: unknown key"),
    ],
)
def test_a_pair_must_change_exactly_one_setting(tmp_path, off, cause):
    with pytest.raises(UserError, match=cause):
        load_study(written(tmp_path, f'[[pairs]]\nname = "x"\noff = {{ {off} }}'))


def test_a_pair_may_change_several_settings_where_it_says_so():
    (pair,) = load_study("method").pairs
    assert pair.setting == "augmentation.cutmix, loss.gamma, network.squeeze_excitation"


def test_a_setting_that_the_polish_inherits_counts_once(tmp_path):
    def study_of_best(off):
        (tmp_path / "study.toml").write_text(f'recipe = "best"\n[[pairs]]\nname = "x"\noff = {{ {off} }}')
        return load_study(str(tmp_path / "study.toml"))

    assert study_of_best("augmentation.cutmix = 0").pairs[0].setting == "augmentation.cutmix"
    with pytest.raises(UserError, match=r"changes loss\.gamma, polish\.loss\.gamma"):
        study_of_best("loss.gamma = 0, polish.loss.gamma = 3")


def test_a_study_resumes_and_scores_only_after_all_training(howsure, blots, tmp_path, monkeypatch):
    calls, call = [], ["study", written(tmp_path, PAIRS), "--out", tmp_path / "out", "--data"]

    def noted(name, work):
        def run(*arguments, **options):
            calls.append(name)
            if len(calls) == 2:
                raise KeyboardInterrupt
            return work(*arguments, **options)

        return run

    for name in ("train", "evaluate"):
        monkeypatch.setattr(study_run, name, noted(name, getattr(study_run, name)))
    assert howsure(*call, blots)[0] != 0
    (first,) = (tmp_path / "out").glob("seed0-*")
    first.rename(first.with_name("seed0-as-an-earlier-release-named-it"))
    assert howsure(*call, blots)[0] == 0
    assert calls == ["train"] * 4 + ["evaluate"] * 3
    runs = json.loads((tmp_path / "out" / "summary.json").read_text())["runs"]
    assert len({run["fingerprint"] for run in runs}) == 1
    assert all((tmp_path / "out" / run["folder"] / "summary.json").exists() for run in runs)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "seed noise is not covered" in page and "&lt;b&gt;SE" in page and "red/green errors" in page
    assert "other images" in howsure(*call, class_folders(tmp_path / "other", {"red": 9, "green": 9}))[2]


def test_a_watched_class_must_exist_before_anything_trains(howsure, odd_blots, tmp_path):
    status, _, errors = howsure("study", written(tmp_path, PAIRS), "--out", tmp_path / "out", "--data", odd_blots)
    assert (status, "watch names 'red'" in errors, (tmp_path / "out").exists()) == (2, True, False)
