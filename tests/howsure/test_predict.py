import csv
import io
import itertools
import json
import shutil
from contextlib import closing

import pytest

from howsure.engine import Engine
from tests.conftest import ODD_CLASSES
from tests.pictures import CAT, blot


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
    assert (list(cat), len(cat["top"])) == (["file", "verdict", "prediction_set", "top"], 5)
    assert cat["top"][0]["label"] == cat["prediction_set"][0] == "cat"


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(howsure, odd_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '@cmd, "x"\x1b[2J\n.png'
    blot(1, 900).save(name)
    status, output, _ = howsure("predict", name, "--model", odd_model, "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(output))
    assert (status, row["file"], row["label_1"]) == (0, '\'@cmd, "x"\\x1b[2J\\n.png', f"'{ODD_CLASSES[1]}")
    table = howsure("predict", name, "--model", odd_model)[1]
    assert "\x1b" not in table and len(table.splitlines()) == 2 and ODD_CLASSES[0] in table


def test_files_are_taken_only_as_they_are_needed(shipped):
    taken = itertools.count()
    with closing(Engine(shipped)) as engine:
        _, first = next(engine.predict_files(CAT for _ in taken))
    assert first.top[0].label == "cat"
    assert next(taken) <= 2 * shipped.scorer.batch_size(32)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["predict", CAT, "--device", "tpu"], "choose from"),
        (["predict", CAT, "--model", "nowhere"], "nowhere"),
        (["train", "quick", "--data", "nowhere", "--out", "out"], "not a folder"),
        (["evaluate", "--data", "nowhere", "--out", CAT], "cat.jpg"),
        (["predict", CAT, "--format", "xml"], "jsonl"),
        (["train", "quick"], "--data"),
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
