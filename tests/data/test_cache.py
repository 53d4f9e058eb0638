import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from vcl.data.cache import NodeCache
from vcl.errors import InputError

ARRAY = np.random.default_rng(0).integers(0, 256, 10_000, np.uint8)


def entries(cache):
    return list(cache.folder.glob("*/??/*"))


def used(cache):
    return sum(path.stat().st_size for path in entries(cache))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return NodeCache(tmp_path_factory.mktemp("cache"))


@given(
    st.text(), arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0))
)
def test_any_array_comes_back(shared, key, array):
    shared.put(key, array.T)
    found = shared.get(key)
    assert key in shared
    assert (found.dtype, found.shape) == (array.dtype, array.T.shape)
    assert found.tobytes() == array.T.tobytes()
    assert found.flags.writeable


def test_objects_are_refused(shared):
    with pytest.raises(TypeError, match="Arrays of object"):
        shared.put("objects", np.array([{}]))


@given(st.data())
def test_any_changed_byte_is_noticed(tmp_path_factory, data):
    cache = NodeCache(tmp_path_factory.mktemp("cache"))
    cache.put("a", ARRAY)
    [path] = entries(cache)
    content = bytearray(path.read_bytes())
    position = data.draw(st.integers(0, 40) | st.integers(0, len(content) - 1))
    content[position] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    assert cache.get("a") is None


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: content + b"\0",
        lambda content: bytes(len(content)),
        lambda content: content[:-10_000] + np.roll(ARRAY, 4096).tobytes(),
    ],
    ids=["emptied", "cut", "grown", "zeroed", "shuffled"],
)
def test_a_corrupt_entry_is_dropped_and_can_be_made_again(tmp_path, corrupt):
    cache = NodeCache(tmp_path)
    cache.put("a", ARRAY)
    [path] = entries(cache)
    path.write_bytes(corrupt(path.read_bytes()))
    assert cache.get("a") is None
    assert "a" not in cache
    cache.put("a", ARRAY)
    assert np.array_equal(cache.get("a"), ARRAY)


def test_the_least_recently_used_go_first(tmp_path):
    cache = NodeCache(tmp_path, capacity=55_000)
    (tmp_path / "notes.txt").write_text("not the cache's")
    for age, key in enumerate("abcde"):
        cache.put(key, ARRAY)
        os.utime(cache._path(key), (age, age))
    cache.get("a")
    cache.put("f", ARRAY)
    cache.put("larger than the cache", np.zeros(60_000, np.uint8))
    assert [key for key in "abcdef" if key in cache] == list("adef")
    assert used(cache) <= cache.capacity
    assert (tmp_path / "notes.txt").exists()


def test_a_full_cache_is_seldom_listed(tmp_path, monkeypatch):
    cache, listings, listdir = NodeCache(tmp_path, capacity=200 * 1030), [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listings.append(path) or listdir(path))
    for key in range(600):
        cache.put(str(key), ARRAY[:1000])
    assert 0 < len(listings) < 30
    assert 0.85 * cache.capacity < used(cache) <= cache.capacity


@pytest.mark.parametrize("total", [b"", b"12", b"garbage" * 9])
def test_a_lost_total_is_counted_again(tmp_path, total):
    cache = NodeCache(tmp_path, capacity=35_000)
    for key in "abc":
        cache.put(key, ARRAY)
    next(tmp_path.glob("*/total")).write_bytes(total)
    cache.put("d", ARRAY)
    assert "d" in cache
    assert used(cache) <= cache.capacity


def test_the_cache_shrinks_when_the_disk_runs_low(tmp_path, monkeypatch):
    cache = NodeCache(tmp_path)
    for key in "abcde":
        cache.put(key, ARRAY)
    low = SimpleNamespace(total=10**12, free=2 * 10**9 - 25_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: low)
    cache.put("f", ARRAY)
    assert len(entries(cache)) == 3


def test_the_folder_may_be_deleted_while_in_use(tmp_path):
    cache = NodeCache(tmp_path / "cache")
    cache.put("a", ARRAY)
    shutil.rmtree(cache.folder)
    assert cache.get("a") is None
    cache.put("a", ARRAY)
    assert "a" in cache


def test_an_unusable_folder_warns_once_and_misses(tmp_path, caplog):
    (tmp_path / "file").touch()
    cache = NodeCache(tmp_path / "file")
    cache.put("a", ARRAY)
    cache.put("a", ARRAY)
    assert cache.get("a") is None
    assert caplog.text.count("Set VCL_CACHE") == 1
    with cache.claim("a") as granted:
        assert granted


def test_processes_share_a_cache_within_its_cap(tmp_path):
    code = """
import sys, numpy as np
from vcl.data.cache import NodeCache
cache, hits = NodeCache(sys.argv[1], 100_000), 0
for key in np.random.default_rng(int(sys.argv[2])).integers(0, 20, 500):
    if (found := cache.get(str(key))) is None:
        cache.put(str(key), np.full(1000, key))
    else:
        hits += 1
        assert found.tolist() == [key] * 1000
assert hits > 100
"""
    runs = [subprocess.Popen([sys.executable, "-c", code, tmp_path, seed]) for seed in "123"]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert 0 < used(NodeCache(tmp_path)) <= 100_000


def test_a_claim_ends_with_its_process(tmp_path):
    code = """
import sys
from vcl.data.cache import NodeCache
with NodeCache(sys.argv[1]).claim("a") as granted:
    print(granted, flush=True)
    input()
"""
    cache, pipes = NodeCache(tmp_path), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as holder:
        assert holder.stdout.readline() == b"True\n"
        with cache.claim("a") as same, cache.claim("b") as other:
            assert (same, other) == (False, True)
        holder.kill()
    with cache.claim("a") as granted:
        assert granted


def test_the_environment_places_and_sizes_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path))
    monkeypatch.setenv("VCL_CACHE_GB", "0.5")
    assert (NodeCache.default().folder, NodeCache.default().capacity) == (tmp_path, 5e8)
    for text in ("lots", "-1", "nan"):
        monkeypatch.setenv("VCL_CACHE_GB", text)
        with pytest.raises(InputError, match=f"VCL_CACHE_GB is '{text}'. Set it to a number"):
            NodeCache.default()


@pytest.mark.parametrize(("on_network", "capacity"), [(False, 450e9), (True, 50e9)])
def test_by_default_it_takes_half_of_a_local_disk(monkeypatch, on_network, capacity):
    monkeypatch.delenv("VCL_CACHE_GB", raising=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=900e9))
    monkeypatch.setattr("vcl.data.cache.in_memory", lambda path: False)
    monkeypatch.setattr("vcl.data.cache.on_network_filesystem", lambda path: on_network)
    assert NodeCache.default().capacity == capacity


@pytest.mark.parametrize(("asked", "megabytes"), [("", 500), ("0.1", 1e8 / 2**20), ("50", 1000)])
def test_on_a_tmpfs_it_takes_only_part_of_the_jobs_memory(monkeypatch, asked, megabytes):
    monkeypatch.setenv("VCL_CACHE", "/dev/shm/never-made")
    monkeypatch.setenv("VCL_CACHE_GB", asked)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    assert NodeCache.default().capacity == megabytes * 2**20
