import pytest

from tests.data.datasets import grid, stored
from vcl.data.catalog import open_dataset
from vcl.data.importers.file_names import source_group
from vcl.data.importers.formats import FORMATS
from vcl.data.importers.listing import Source
from vcl.data.leaks import find_leaks, shared_classes
from vcl.data.summary import describe


def test_identical_files_and_groups_across_subsets(store):
    videos = [
        *grid("ab", 4),
        ("copy", "a", "test", None, "a/train0.mp4"),
        ("sibling", "a", "test", "a-train1"),
        ("clean", "a", "test", None),
        ("also clean", "b", "test", None),
        ("never read", "a", "unused", "a-train1", "a/train0.mp4"),
    ]
    leaks = find_leaks(stored(store, "mine", videos))
    assert [str(leak) for leak in leaks] == [
        "In mine, 25.0% of the test videos (1) are identical to train videos, such as copy",
        "In mine, 25.0% of the test videos (1) share a source with train videos, such as sibling",
    ]


def test_identical_files_across_the_class_split(store):
    others = [
        ("copy", "b", "train", None, "a/train0.mp4"),
        ("same person", "b", "train", "a-train0"),
    ]
    split = {"train": ["a"], "test": ["b"]}
    [leak] = find_leaks(stored(store, "mine", [*grid("a", 1), *others], class_split=split))
    assert (leak.split, leak.side, leak.percent, leak.examples) == (
        "class_split",
        "test",
        50,
        ["copy"],
    )


@pytest.mark.parametrize(
    ("format", "report"),
    [
        ("vclimb", "98.8% of the test videos (2,692) share a source with train videos"),
        ("ucf101", "none found"),
        ("hmdb51", "none found"),
    ],
)
def test_overlap_in_the_published_splits(store, samples, format, report):
    listing = FORMATS[format](Source(annotations=[str(samples / "annotations" / format)]))
    videos = [(e.name, e.label, e.subset, source_group(e.name)) for e in listing.entries]
    dataset = stored(store, "mine", videos)
    assert dataset.videos["group"].null_count() == 0
    assert report in describe(dataset)


def test_classes_shared_between_benchmarks(store):
    hmdb51, ucf101, small, full = (
        open_dataset(store, name) for name in ("hmdb51", "ucf101", "ssv2-small", "ssv2-full")
    )
    assert shared_classes(trained=ucf101, tested=hmdb51) == ["fencing", "pushup"]
    assert shared_classes(trained=hmdb51, tested=ucf101) == ["Punch"]
    assert shared_classes(hmdb51, hmdb51) == []
    overlap = set(small.class_split["train"]) & set(full.class_split["test"])
    assert shared_classes(small, full) == sorted(overlap) != []
