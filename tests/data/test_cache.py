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
