import os
import stat
import sys
from pathlib import Path

import pytest

from model.atomic import move, write_under_free_name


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


def test_a_folder_with_a_decomposed_accent_can_change_its_case(tmp_path, monkeypatch):
    old, new = tmp_path / "cafe\u0301", tmp_path / "Caf\u00e9"
    old.mkdir()
    monkeypatch.setattr(os.path, "lexists", lambda _: True)  # as on macOS, where both names are one folder
    monkeypatch.setattr(Path, "samefile", lambda *_: True)
    move(old, new)
    assert list(tmp_path.iterdir()) == [new]


def test_a_copy_of_a_read_only_photo_keeps_its_date_and_privacy_and_is_writable(tmp_path):
    (photo := tmp_path / "photo.jpg").write_text("pixels")
    os.utime(photo, (1000, 2000))
    photo.chmod(0o400)
    facts = write_under_free_name(tmp_path / "copy.jpg", photo).stat()
    assert (facts.st_mtime, stat.S_IMODE(facts.st_mode)) == (2000, 0o600)


def test_a_share_that_refuses_dates_and_permissions_still_gets_the_copy(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    (photo := tmp_path / "photo.jpg").write_text("pixels")
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(os, "chmod", refuse)
    assert write_under_free_name(tmp_path / "copy.jpg", photo).read_text() == "pixels"
