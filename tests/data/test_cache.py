import os
import pickle
import sqlite3
from contextlib import closing

import diskcache
import msgspec
import pytest

from data.support import cache


@pytest.fixture(autouse=True)
def small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIPELINE_CACHE_MB", "2")


def test_what_was_used_longest_ago_makes_room(tmp_path):
    cache.remember("test", "used", b"kept")
    for i in range(100):
        cache.remember("test", str(i), bytes(100_000))
        assert cache.recall("test", "used", bytes) == b"kept"
    assert cache.recall("test", "0", bytes) is None and cache.recall("test", "99", bytes)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.val")) <= 2 << 20


def test_a_cache_that_cannot_be_used_only_forgets(tmp_path):
    (tmp_path / "cache").write_text("a file")
    cache.remember("test", "key", 1)
    assert cache.recall("test", "key", int) is None


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def plant(folder, **columns):
    with closing(sqlite3.connect(folder / "cache/cache.db")) as database, database:
        for column, value in columns.items():
            database.execute(f"UPDATE Cache SET {column} = ?", [value])


@pytest.mark.parametrize("size", [1, 100_000], ids=["in the row", "in a file"])
def test_a_pickled_row_runs_no_code(here, size):
    cache.remember("test", "key", 1)
    with diskcache.Cache(here / "cache") as planted:
        planted[b"test/key"] = MakesFolder(), bytes(size)
        planted[MakesFolder()] = 1
    assert cache.recall("test", "key", int) is None
    for i in range(30):
        cache.remember("test", str(i), bytes(100_000))
    assert not (here / "ran").exists()


@pytest.mark.parametrize("mode", range(5))
@pytest.mark.parametrize("value", [7, "text", None, pickle.dumps(MakesFolder())])
def test_a_row_can_neither_read_nor_delete_a_file_outside_the_cache(here, mode, value):
    (outside := here / "own.val").write_bytes(msgspec.msgpack.encode(5))
    for name in (str(outside), "../own.val"):
        cache.remember("test", "key", 1)
        plant(here, mode=mode, value=value, filename=name)
        assert cache.recall("test", "key", int) is None
        cache.remember("test", "key", 2)
        assert cache.recall("test", "key", int) == 2
    assert outside.exists() and not (here / "ran").exists()
