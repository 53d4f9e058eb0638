"""Stored sweeps are pinned to their videos' content, and read it wherever it is now."""

import shutil
from pathlib import Path

import pytest

import vcl
from tests.cells import INCREMENTAL
from tests.command import call_vcl
from tests.methods.harness import DEFAULTS
from vcl.data.catalog import open_dataset
from vcl.data.manifests import read_manifest, write_version
from vcl.data.moves import locate_dataset

pytestmark = pytest.mark.usefixtures("without_ray")

BASE = DEFAULTS | INCREMENTAL | {"data.name": "mine", "method.name": "nearest_mean"}


@pytest.fixture(autouse=True)
def store(new_store, tmp_path, monkeypatch):
    """With a data set `mine`, whose videos are under ./old."""
    store = new_store()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VCL_STORE", store.url)
    monkeypatch.setenv("VCL_CACHE_GB", "0")
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    dataset = open_dataset(store, "four-shapes")
    root = shutil.copytree(dataset.root, tmp_path / "old")
    manifest = read_manifest(store, "four-shapes", 1).model_copy(update={"root": str(root)})
    write_version(store, "mine", 1, manifest, dataset.videos)
    return store


def test_a_stored_grid_and_search_outlast_renamed_and_added_videos():
    search = {"space": {"data.frames": {"choice": [1, 2]}}, "trials": 2}
    searched = {"base": BASE | {"data.validation_fraction": 0.4}, "search": search}
    grid, trials = vcl.run({"base": BASE}, name="grid"), vcl.run(searched, name="search")
    for path in list(Path("old").rename("new").rglob("*.avi")):
        path.rename(path.with_name(f"take-{path.name}"))
    extra = Path("new/train/bar_swinging/extra.avi")
    extra.write_bytes(extra.with_name("take-00.avi").read_bytes() + bytes(8))
    assert vcl.add_data("mine", "new", replace=True)["videos"] == 33
    assert vcl.results({"base": BASE})["status"].to_list() == ["missing"]
    assert vcl.results("search").equals(trials)
    assert vcl.run("grid", redo="evaluate").equals(grid)


def test_move_repoints_every_version_without_lists(store):
    grid, first = vcl.run({"base": BASE}, name="grid"), open_dataset(store, "mine")
    write_version(store, "mine", 2, first.manifest, first.videos.tail(-1))
    Path("old").rename("new")
    moved = call_vcl("data", "move", "mine", "new")
    assert moved.stdout.startswith(f"mine@3 is under {Path('new').absolute()}.")
    assert locate_dataset(store, "mine@1").videos.equals(first.videos)
    assert vcl.run("grid", redo="evaluate").equals(grid)


@pytest.mark.parametrize(
    ("name", "root", "message"),
    [
        ("mine", "nowhere", "nowhere/.*avi is missing or has another size"),
        ("mine", "cut", "cut/test/bar_swinging/01.avi is missing or has another size"),
        ("mine@1", "cut", "mine@1 cannot be moved"),
        ("shapes", "cut", "shapes cannot be moved"),
    ],
)
def test_a_root_without_the_videos_is_refused(store, name, root, message):
    (shutil.copytree("old", Path("cut")) / "test/bar_swinging/01.avi").write_bytes(b"cut off")
    with pytest.raises(vcl.InputError, match=message):
        vcl.move_data(name, root)
    assert open_dataset(store, "mine").version == 1
