import os

import pytest

from onnxc.toolchain import cache


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "data").write_text("abd"),
        lambda folder: (folder / "data").unlink(),
        lambda folder: (folder / "onnxc.json").write_text("{"),
    ],
)
def test_an_entry_is_made_once_and_again_when_damaged(damage):
    made = []

    def make():
        made.append(1)
        return {"data": "abc"}, {}

    assert cache.entry("key", make) == cache.entry("key", make)
    assert len(made) == 1
    damage(cache.entry("key", make))
    assert (cache.entry("key", make) / "data").read_text() == "abc"
    assert len(made) == 2


def test_the_entries_used_longest_ago_go_first(monkeypatch):
    def store(key):
        return cache.entry(key, lambda: ({"data": bytes(1000)}, {}))

    monkeypatch.setattr(cache, "LIMIT_BYTES", 2500)
    monkeypatch.setattr(cache, "_PRUNE_AFTER_BYTES", 0)
    os.utime(store("used"), (1, 1))
    os.utime(store("unused"), (2, 2))
    store("used")
    store("new")
    assert sorted(path.name for path in cache.entries()) == ["new", "used"]
