import sqlite3
from contextlib import closing

import pytest

from tests.running import Notes
from training.data import cache
from training.data.cache import Cache


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path))
    with closing(Cache(Notes())) as kept:
        kept.put([(b"key", b"value")])
    return next(tmp_path.rglob("*.sqlite"))


def test_a_locked_cache_is_waited_for_once_and_kept(file, monkeypatch):
    monkeypatch.setattr(cache, "WAIT_SECONDS", 0.01)
    with closing(Cache(notes := Notes())) as kept, closing(sqlite3.connect(file)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert kept.get(b"key") is None
        other.rollback()
        assert kept.get(b"key") is None
    assert notes.text.count("is locked") == 1
    with closing(Cache(notes)) as kept:
        assert kept.get(b"key") == b"value"


@pytest.mark.parametrize(("sound", "damaged"), [(b"crc INT", b"crx INT"), (b"CREATE TABLE", b"CREATE \xff\xfeBLE")])
def test_a_damaged_schema_costs_one_run_its_cache(file, sound, damaged):
    file.write_bytes(file.read_bytes().replace(sound, damaged))
    for expected in (None, b"new"):
        with closing(Cache(Notes())) as kept:
            kept.get(b"key")
            kept.put([(b"key", b"new")])
            assert kept.get(b"key") == expected


def test_the_oldest_values_make_room(file, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 500_000)
    with closing(Cache(Notes())) as kept:
        for batch in range(40):
            kept.put((bytes([batch, number]), bytes(3000)) for number in range(16))
        assert (kept.get(b"key"), kept.get(bytes([39, 0]))) == (None, bytes(3000))
    assert file.stat().st_size < 600_000


def test_an_earlier_releases_cache_is_removed_unread(file):
    old = file.rename(file.with_name("cache-2.sqlite"))
    with closing(Cache(Notes())) as kept:
        assert (kept.get(b"key"), old.exists()) == (None, False)
