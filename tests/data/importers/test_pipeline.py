import hashlib
import os
import shutil
import unicodedata
from itertools import islice
from pathlib import Path

import pytest

from tests.data.datasets import FRAMES, add, probe, video_bytes, write_videos
from vcl.data.catalog import open_dataset
from vcl.data.importers.pipeline import import_dataset
from vcl.data.importers.plan import plan_import
from vcl.data.pools import few_shot_pool, incremental_pool
from vcl.data.stream import ClipStream
from vcl.data.summary import describe_changes, summarise
from vcl.data.views import View
from vcl.errors import InputError
from vcl.store.files import Files
from vcl.store.store import Store

PATHS = [
    f"{subset}/{label}/{n}.avi" for subset in ("train", "test") for label in "ab" for n in "12"
]
AWKWARD = [
    "a [1]/[x].avi",
    "a [1]/#1 & 2; go!.avi",
    "-b/-rf.avi",
    "-b/100% a+b?*.avi",
    "été/太极.avi",
    "été/cafe\u0301.avi",
]


@pytest.fixture
def root(tmp_path):
    return Path(write_videos(tmp_path / "videos", PATHS))


def test_a_row_says_what_the_file_is(store, root):
    row = add(store, "mine", root).videos.row(0, named=True)
    content = (root / "test/a/1.avi").read_bytes()
    assert {column: it for column, it in row.items() if it is not None} == {
        "path": "test/a/1.avi",
        "class": "a",
        "subset": "test",
        "content_hash": hashlib.sha256(content).hexdigest(),
        "frames": FRAMES,
        "size": len(content),
        "decoder": "pyav",
    }


def test_bad_videos_are_excluded_by_name_and_reason(store, root, samples):
    (root / "train/a/empty.mp4").touch()
    (root / "train/a/page.mp4").write_text("<html>Video unavailable</html>")
    shutil.copy(samples / "odd-videos/v_Archery_g12_c03.avi", root / "train/a/cut.avi")
    os.symlink("gone", root / "train/a/link.mp4")
    dataset = add(store, "mine", root)
    reasons = {
        item.path.removeprefix("train/a/"): item.reason for item in dataset.manifest.excluded
    }
    assert list(reasons) == ["cut.avi", "empty.mp4", "link.mp4", "page.mp4"]
    assert "empty" in reasons["empty.mp4"]
    assert "238" in reasons["cut.avi"]
    assert dataset.videos["path"].to_list() == sorted(PATHS)


def test_a_class_with_only_bad_videos_goes_and_moves_no_other(store, tmp_path):
    root = write_videos(tmp_path / "videos", ["b/1.avi", "c/1.avi", "d/1.avi"])
    Files(root).write("a/1.avi", b"")
    dataset = add(store, "mine", root, class_split="2/1/1")
    assert dataset.class_split == {"train": ["b"], "val": ["c"], "test": ["d"]}


def test_nothing_is_added_when_no_video_decodes(store, tmp_path):
    Files(tmp_path / "videos").write("a/1.avi", b"")
    with pytest.raises(InputError, match=r"None of the videos .* a/1\.avi, for one: .*empty"):
        add(store, "mine", tmp_path / "videos")
    assert store.files.names("datasets/mine") == []


def test_an_interrupted_import_resumes_and_looks_again_at_changed_files(store, root):
    done, asked = [], []

    def interrupted(root, paths):
        for video in islice(probe(root, paths), 5):
            done.append(video.path)
            yield video
        raise KeyboardInterrupt

    def watched(root, paths):
        asked.extend(it.path for it in paths)
        return probe(root, paths)

    with pytest.raises(KeyboardInterrupt):
        import_dataset(store, plan_import(store, "mine", str(root)), interrupted)
    with pytest.raises(InputError, match="has no data set mine"):
        open_dataset(store, "mine")
    (root / done[0]).write_bytes(video_bytes("something else"))
    store.files.write("datasets/mine/checkpoints/damaged.json", b"{")
    progress = []
    plan = plan_import(store, "mine", str(root))
    resumed = import_dataset(store, plan, watched, progress.append)
    assert set(asked) == set(PATHS) - set(done[1:])
    assert progress == [4, 5, 6, 7, 8]
    assert resumed.videos.equals(add(store, "whole", root).videos)
    assert store.files.names("datasets/mine/checkpoints") == []


def test_replace_adds_a_version_and_says_what_changed(store, root):
    first = add(store, "mine", root)
    write_videos(root, ["test/b/3.avi"])
    (root / "test/a/1.avi").unlink()
    (root / "test/a/2.avi").rename(root / "test/b/4.avi")
    second = add(store, "mine", root, replace=True)
    assert describe_changes(first, second).splitlines() == [
        "Since mine@1",
        "  Videos added: 1, such as test/b/3.avi",
        "  Videos removed: 1, such as test/a/1.avi",
        "  Videos with a new class: 1, such as test/b/4.avi",
    ]
    assert open_dataset(store, "mine@1").videos["path"].to_list() == sorted(PATHS)
    assert incremental_pool(first, "train").digest == incremental_pool(second, "train").digest


def test_classes_with_a_direction_forbid_flips_under_any_name(store, tmp_path, root):
    ssv2 = write_videos(
        tmp_path / "s", ["Moving_something_up/1.avi", "Moving_something_down/2.avi"]
    )
    assert (add(store, "part", ssv2).may_flip, add(store, "mine", root).may_flip) == (False, True)
    hands = write_videos(tmp_path / "h", ["WaveLeft/1.avi", "WaveRight/2.avi"])
    assert not add(store, "hands", hands).may_flip


def test_awkward_names_give_the_same_data_on_disk_and_in_s3(tmp_path, s3_url):
    store = Store(f"{s3_url}/store", retry_seconds=30)
    rows = "".join(f"{unicodedata.normalize('NFC', p)},{p.partition('/')[0]}\n" for p in AWKWARD)
    versions, clips = [], []
    for place in (f"{tmp_path}/my [videos] #1", f"{s3_url}/my [videos] #1"):
        root = write_videos(place, AWKWARD)
        Files(root).write("-b/._-rf.avi", b"not a video")
        Files(root).write("lists [1]/all.csv", f"path,label\n{rows}".encode())
        for options in ({}, {"format": "csv", "annotations": [f"{root}/lists [1]"]}):
            dataset = add(store, "mine", root, class_split="1/0/2", replace=True, **options)
            assert dataset.videos["path"].to_list() == sorted(AWKWARD)
            assert dataset.manifest.excluded == []
            versions.append(dataset)
        with ClipStream(dataset.root, None, 1) as stream:
            clips.append(stream.read(few_shot_pool(dataset, "test").videos, View(2, 16, "crop")))
    assert len({few_shot_pool(dataset, "test").digest for dataset in versions}) == 1
    assert (clips[0] == clips[1]).all()
    assert "finished results still count" in describe_changes(versions[0], versions[-1])


@pytest.mark.slow
def test_the_ucf101_sample_keeps_its_official_split(store, samples):
    lists = [str(samples / "annotations/ucf101")]
    options = {"format": "ucf101", "annotations": lists, "allow_missing": True}
    summary = summarise(add(store, "ucf101-sample", samples / "ucf101-sample", **options))
    assert (summary["classes"], summary["subsets"]) == (10, {"train": 100, "test": 50})
    assert sum(summary["missing"].values()) == 13_320 - 150
    assert summary["excluded"] == summary["leaks"] == []


def test_a_store_that_overwrites_is_refused_before_any_video_is_decoded(store, root, monkeypatch):
    monkeypatch.setattr("vcl.store.files._link_new", os.replace)
    plan = plan_import(store, "mine", str(root))
    with pytest.raises(InputError, match="lets one key be created twice"):
        import_dataset(store, plan, lambda *arguments: pytest.fail("It decoded videos."))
