import re
from pathlib import Path

import pytest

from tests.data.datasets import grid, stored
from vcl.data import manifests
from vcl.data.catalog import open_dataset
from vcl.errors import InputError
from vcl.store.store import Store


def test_a_name_is_the_latest_version_and_a_reference_pins_one(store):
    references = [stored(store, "mine", grid("ab", count)).reference for count in range(1, 12)]
    assert open_dataset(store, "mine").reference == "mine@11"
    assert [len(open_dataset(store, ref).videos) for ref in references] == list(range(2, 24, 2))


def test_a_benchmark_opens_before_it_is_added_and_writes_nothing(tmp_path):
    dataset = open_dataset(Store(tmp_path / "store"), "hmdb51")
    assert (dataset.added, len(dataset.classes), len(dataset.videos)) == (False, 51, 0)
    assert dataset.texts["brush_hair"] == "brush hair"
    assert dataset.add_command.startswith("vcl data add hmdb51 ROOT --format hmdb51")
    assert not (tmp_path / "store").exists()


def test_shapes_needs_no_import(store):
    dataset = open_dataset(store, "shapes-2")
    assert (dataset.added, dataset.root, dataset.may_flip) == (True, "shapes://shapes-2", False)
    assert [len(classes) for classes in dataset.class_split.values()] == [20, 10, 10]
    assert open_dataset(store, dataset.reference).videos.equals(dataset.videos)


def test_classes_are_sorted_by_bytes(store):
    dataset = stored(store, "mine", grid(["é", "b", "Z", "a"], 1))
    assert dataset.classes == ["Z", "a", "b", "é"]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("hmbd51", "has no data set hmbd51. Did you mean hmdb51?"),
        ("my-clip", "Did you mean my-clips?"),
        ("../outside", "`vcl data add NAME ROOT` adds one"),
        ("my-clips@2", "my-clips has no version '2'. It has my-clips@1."),
        ("shapes@99", "shapes has no version '99'"),
        ("ucf101@1", "Add it with: vcl data add ucf101"),
    ],
)
def test_unknown_references(store, reference, message):
    stored(store, "my-clips", grid("ab", 1))
    store.files.write("datasets/.DS_Store", b"")
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        open_dataset(store, reference)
    assert caught.value.key == "data.name"


@pytest.mark.parametrize("pattern", ["*.json", "*.parquet"])
def test_a_damaged_manifest_is_named(store, pattern):
    stored(store, "mine", grid("ab", 1))
    [file] = Path(store.url, "datasets/mine").glob(pattern)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        len(open_dataset(store, "mine").videos)


def test_a_version_is_written_once(store):
    first = stored(store, "mine", grid("ab", 2))
    with pytest.raises(InputError, match="Another import added mine@1"):
        manifests.write_version(store, "mine", 1, first.manifest, first.videos.head(1))
    assert len(open_dataset(store, "mine@1").videos) == 4
