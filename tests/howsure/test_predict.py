import csv
import io
import itertools
import json
import os
import shutil

import pandas as pd
import pytest

from howsure.sorting import Sorter
from model.atomic import write_under_free_name
from tests.conftest import ODD_CLASSES
from tests.pictures import CAT, COFFEE, blot


def test_a_bad_input_is_named_and_the_rest_are_answered(howsure, tmp_path):
    (tmp_path / "a" / "deep").mkdir(parents=True)
    (tmp_path / "void").mkdir()
    (tmp_path / "a" / "broken.jpg").touch()
    (tmp_path / "a" / "notes.txt").write_text("not a photo")
    shutil.copy(CAT, tmp_path / "a" / "deep" / "no extension")
    status, output, _ = howsure(
        "predict", tmp_path / "a", tmp_path / "gone.png", tmp_path / "void", "--format", "jsonl"
    )
    broken, cat, gone, void = map(json.loads, output.splitlines())
    assert status == 1
    assert broken == {"file": str(tmp_path / "a" / "broken.jpg"), "error": "the file is empty"}
    assert (gone["error"], void["error"]) == ("no such file or directory", "no images in this folder")
    assert (list(cat), len(cat["top"])) == (["file", "verdict", "prediction_set", "none_of_these", "top"], 5)
    assert cat["top"][0]["label"] == cat["prediction_set"][0] == "cat"


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(howsure, odd_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '@cmd, "x"\x1b[2J\n.png'
    blot(1, 900).save(name)
    status, output, _ = howsure("predict", name, "--model", odd_model, "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(output))
    assert (status, row["file"], row["label_1"]) == (0, '\'@cmd, "x"\\x1b[2J\\n.png', f"'{ODD_CLASSES[1]}")
    assert list(row)[-2:] == ["error", "none_of_these"]
    assert sum(float(row[key]) for key in ("probability_1", "probability_2", "none_of_these")) == pytest.approx(1)
    table = howsure("predict", name, "--model", odd_model)[1]
    assert "\x1b" not in table and len(table.splitlines()) == 2 and ODD_CLASSES[0] in table


def test_files_are_taken_only_as_they_are_needed(shipped):
    taken = itertools.count()
    _, first = next(shipped.outcomes((CAT for _ in taken), shipped.pixels))
    assert first.top[0].label == "cat"
    assert next(taken) <= 2 * shipped.scorer.stream_size(32)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["predict", CAT, "--device", "tpu"], "choose from"),
        (["predict", CAT, "--model", "nowhere"], "nowhere"),
        (["train", "quick", "--data", "nowhere", "--out", "out"], "not a folder"),
        (["evaluate", "--data", "nowhere", "--out", CAT], "cat.jpg"),
        (["predict", CAT, "--format", "xml"], "jsonl"),
        (["train", "quick"], "--data"),
        (["calibrate", "--data", "nowhere", "--out", "out"], "not a folder"),
        (["audit", "--data", "nowhere", "--out", "out"], "not a folder"),
        (["export", "model.txt"], ".onnx"),
        (["deploy", "nameless"], "OWNER/NAME"),
        (["serve", "--port", "70000"], "65535"),
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(howsure, words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output, errors = howsure(*words)
    assert (status, output, errors.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert cause in errors


def test_a_link_loop_is_one_named_error_and_a_pattern_is_expanded(howsure, tmp_path):
    shutil.copy(CAT, tmp_path / "cat.jpg")
    (tmp_path / "back").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    status, output, _ = howsure("predict", tmp_path, tmp_path / "*.jpg", "--format", "jsonl")
    assert status == 1
    assert ["loop" in json.loads(line).get("error", "") for line in output.splitlines()] == [True, False, True, False]


def test_sorting_copies_sets_the_doubtful_aside_and_never_overwrites(howsure, blot_model, tmp_path):
    for folder, seed in (("a", 900), ("b", 901)):
        (tmp_path / folder).mkdir()
        blot(0, seed).save(tmp_path / folder / "same.png")
    shutil.copy(COFFEE, tmp_path)
    for _ in range(2):
        status, output, _ = howsure("predict", tmp_path, "--model", blot_model, "--sort-into", tmp_path / "sorted")
        assert (status, len(output.splitlines())) == (0, 4)
    copies = {str(file.relative_to(tmp_path / "sorted")): file.read_bytes() for file in tmp_path.glob("sorted/*/*")}
    originals = [file.read_bytes() for file in (tmp_path / "a/same.png", tmp_path / "b/same.png", COFFEE)]
    assert copies == dict(zip(["red/same.png", "red/same (2).png", "unfamiliar/coffee.jpg"], originals, strict=True))


def test_a_copy_that_another_model_sorted_elsewhere_is_told(howsure, tmp_path):
    (tmp_path / "dog").mkdir()
    shutil.copy(CAT, tmp_path / "dog" / "cat (2).jpg")
    shutil.copy(COFFEE, tmp_path / "dog" / "cat.jpg")
    status, _, errors = howsure("predict", CAT, "--sort-into", tmp_path)
    assert (status, errors) == (0, f"{CAT}: an earlier copy is still at {tmp_path / 'dog' / 'cat (2).jpg'}\n")


@pytest.mark.parametrize("links", [True, False])
def test_a_copy_has_its_name_only_once_it_is_whole(tmp_path, monkeypatch, links):
    def link(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(os, "link", link)
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(len(list(tmp_path.glob("a*")))))
    names = [write_under_free_name(tmp_path / "a.jpg", content).name for content in (b"one", CAT, b"one")]
    assert (names, seen) == (["a.jpg", "a (2).jpg", "a.jpg"], [0, 1, 2])
    assert {file.read_bytes() for file in tmp_path.iterdir()} == {b"one", CAT.read_bytes()}
    assert len(list(tmp_path.iterdir())) == 2


def test_a_column_of_paths_is_answered_with_as_many_classes_as_are_asked(shipped):
    cat, coffee = shipped.predict_many(pd.Series([str(CAT), str(COFFEE)], index=[7, 3]), top=8)
    assert (cat.top[0].label, len(coffee.top), len(shipped.predict(CAT, top=99).top)) == ("cat", 8, 10)


@pytest.mark.parametrize("top", [1, 7, 99])
def test_each_format_lists_as_many_classes_as_are_asked(howsure, top):
    table, lines, rows = (
        howsure("predict", CAT, "--top", top, "--format", form)[1] for form in ("table", "jsonl", "csv")
    )
    (row,) = csv.DictReader(io.StringIO(rows))
    listed = [table.count("%") - 1, len(json.loads(lines)["top"]), sum(key.startswith("label_") for key in row)]
    assert listed == [min(top, 10)] * 3 and row["error"] == ""


def test_redirected_output_is_utf8_whatever_the_code_page(howsure, tmp_path, monkeypatch):
    shutil.copy(CAT, tmp_path / "猫.jpg")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    howsure("predict", tmp_path, "--format", "csv")
    assert "猫.jpg" in written.getvalue().decode()


def test_no_class_name_leads_out_of_the_folder_or_shares_one(tmp_path):
    names = ["..", "../up", "/etc", "a\\b", "a/b", "Uncertain", "CON", ".", "é" * 300]
    folders = [tmp_path / name for name in Sorter(tmp_path, names).folders.values()]
    for folder in [*folders, tmp_path / "Uncertain", tmp_path / "CON"]:
        folder.mkdir()
    assert {folder.resolve().parent for folder in folders} == {tmp_path.resolve()}


def test_videos_in_a_folder_are_counted_on_standard_error(howsure, tmp_path):
    shutil.copy(CAT, tmp_path)
    (tmp_path / "walk.mp4").touch()
    (tmp_path / "IMG_1.MOV").touch()
    status, output, errors = howsure("predict", tmp_path, "--format", "jsonl")
    assert (status, len(output.splitlines())) == (0, 1)
    assert "2 videos were not read" in errors
