import os
import sys

import pytest

from model.atomic import move


@pytest.mark.parametrize("taken_meanwhile", [False, True][: 1 + (sys.platform == "linux")])
def test_a_move_replaces_nothing(tmp_path, monkeypatch, taken_meanwhile):
    (tmp_path / "a").write_text("mine")
    (tmp_path / "b").write_text("theirs")
    if taken_meanwhile:
        monkeypatch.setattr(os.path, "lexists", lambda _: False)
    with pytest.raises(FileExistsError):
        move(tmp_path / "a", tmp_path / "b")
    move(tmp_path / "a", tmp_path / "c")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"b": "theirs", "c": "mine"}
