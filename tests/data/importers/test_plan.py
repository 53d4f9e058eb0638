"""What an import settles before it opens a video, so empty files will do."""

import json
import os
import re

import pytest

from tests.data.datasets import grid, stored, touch
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.importers.plan import plan_import
from vcl.data.importers.walk import find_videos
from vcl.errors import InputError, StorageError


@pytest.fixture
def root(tmp_path):
    return touch(tmp_path / "videos", [f"{label}/1.mp4" for label in ("b", "a", "C", "d_d")])


def test_other_files_are_skipped_and_links_are_followed(tmp_path):
    clutter = ["a/.DS_Store", "a/._1.mp4", "a/notes.txt", "__MACOSX/a/1.mp4", "a/2.mp4.part"]
    root = touch(tmp_path / "videos", ["a/1.MP4", *clutter])
    os.symlink(touch(tmp_path / "elsewhere", ["3.avi"]), f"{root}/b")
    os.symlink(root, f"{root}/a/circle")
    os.symlink("gone", f"{root}/a/broken.mp4")
    assert list(find_videos(root).videos) == ["a/1.MP4", "a/broken.mp4", "b/3.avi"]


def test_class_split_by_counts_takes_classes_in_sorted_order(store, root):
    plan = plan_import(store, "mine", root, class_split="3/0/1")
    assert plan.class_split == {"train": ["C", "a", "b"], "val": [], "test": ["d_d"]}


def split_file(tmp_path, content):
    (tmp_path / "split.json").write_text(json.dumps(content))
    return str(tmp_path / "split.json")


def test_class_split_by_names(store, root, tmp_path):
    file = split_file(tmp_path, {"Train": ["d d", "a"], "test": ["b", "c"]})
    plan = plan_import(store, "mine", root, class_split=file)
    assert plan.class_split == {"train": ["a", "d_d"], "val": [], "test": ["C", "b"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"train": ["a", "b"], "test": ["C"]}, "no split has 1 of the classes, such as 'd_d'"),
        ({"train": ["a", "d_dd"]}, "no class 'd_dd'. Did you mean d_d?"),
        ({"train": ["a"], "test": ["a"]}, "'a' is in both train and test"),
        ({"novel": ["a"]}, "'novel' does not fit"),
        (["a"], 'expected {"train": [names]'),
    ],
)
def test_bad_class_split_files(store, root, tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan_import(store, "mine", root, class_split=split_file(tmp_path, content))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a/b", {}, "cannot name a data set"),
        ("shapes-2", {}, "reserved for a built-in data set"),
        ("taken", {}, "already has taken. Pass --replace to add version 2"),
        ("hmdb51", {}, "reserved for the benchmark, which lacks 4 of these classes"),
        ("hmdb51", {"class_split": "2/1/1"}, "Leave out --class-split"),
        ("hmdb51", {"format": "hmdb51", "split": 2}, "Leave out --split"),
        ("mine", {"split": 2}, "is for the formats ucf101 and hmdb51"),
        ("mine", {"format": "ucf"}, "The formats are folders, csv, ucf101"),
        ("mine", {"format": "ucf101"}, "lists no labelled videos"),
        ("mine", {"format": "csv"}, "Name their folder with --annotations"),
        ("mine", {"format": "csv", "annotations": ["no.csv"]}, "no.csv: no such file or folder"),
        ("mine", {"class_split": "2/2/2"}, "adds up to 6, but the videos have 4 classes"),
        ("mine", {"class_split": "2,1,1"}, "such as 10/5/5"),
        ("mine", {"class_split": "no.json"}, "no.json: no such file"),
    ],
)
def test_bad_options(store, root, name, options, message):
    stored(store, "taken", grid("ab", 1))
    with pytest.raises(InputError, match=re.escape(message)):
        plan_import(store, name, root, **options)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "is not a folder"),
        (["videos.rar"], "no video files or frame folders under .* unpack any archives"),
        (["a_b/1.mp4", "A b/2.mp4"], "'A b' and 'a_b' both read as 'a b'"),
        ([os.fsdecode(b"a/caf\xe9.mp4")], "is not UTF-8. Rename it"),
    ],
)
def test_bad_roots(store, tmp_path, paths, message):
    with pytest.raises(InputError, match=message):
        plan_import(store, "mine", touch(tmp_path / "videos", paths))


def test_missing_videos_are_counted_by_class_and_need_the_flag(store, root, tmp_path):
    (tmp_path / "l.csv").write_text("path,label\na/1.mp4,a\na/2.mp4,a\nz/1.mp4,z\nz/2.mp4,z")
    options = {"format": "csv", "annotations": [str(tmp_path / "l.csv")]}
    with pytest.raises(InputError, match=r"3 of the 4 .* By class: z 2, a 1\. .*--allow-missing"):
        plan_import(store, "mine", root, **options)
    plan = plan_import(store, "mine", root, allow_missing=True, **options)
    assert plan.missing == {"a": 1, "z": 2}
    assert plan.notes == ["Video files left out: 3, such as C/1.mp4."]
    with pytest.raises(InputError, match="None of the 4 listed videos is under"):
        plan_import(store, "mine", f"{root}/b", allow_missing=True, **options)


def test_a_benchmark_in_folders_may_lack_videos_but_not_a_class(store, tmp_path):
    benchmark = BENCHMARKS["kinetics100"]
    *most, last = [f"{name.replace(' ', '_')}/1.mp4" for name in benchmark.classes]
    root = touch(tmp_path / "videos", most)
    with pytest.raises(InputError, match="no usable video of 1 of them, such as 'weaving basket'"):
        plan_import(store, "kinetics100", root, allow_missing=True)
    touch(tmp_path / "videos", [last])
    with pytest.raises(InputError, match=r"has 64 train, 12 val, 24 test\. .*--allow-missing"):
        plan_import(store, "kinetics100", root)
    plan = plan_import(store, "kinetics100", root, allow_missing=True)
    assert plan.class_split == benchmark.class_split
    assert sorted(entry.label for entry in plan.matches.entries) == benchmark.classes


def test_a_whole_benchmark_serves_both_protocols(store, samples, tmp_path):
    lists = samples / "annotations/hmdb51"
    paths = [
        f"{file.name.removesuffix('_test_split1.txt')}/{line.split()[0]}"
        for file in lists.iterdir()
        for line in file.read_text().splitlines()
    ]
    root = touch(tmp_path / "videos", paths)
    plan = plan_import(store, "hmdb51", root, annotations=[str(lists)])
    assert (len(plan.matches.found), plan.notes) == (6766, [])
    assert plan.class_split == BENCHMARKS["hmdb51"].class_split
    assert {entry.subset for entry in plan.matches.entries} == {"train", "test", "unused"}


def test_a_root_that_is_out_of_reach(store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    with pytest.raises((StorageError, InputError), match="s3://no-such-bucket/videos"):
        plan_import(store, "mine", "s3://no-such-bucket/videos")
