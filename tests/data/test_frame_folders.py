"""Folders of numbered images, as videos."""

import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.data.datasets import add, add_list, read_numbers, videos_of, write_videos
from tests.data.numbered_videos import frame_numbers, numbered_frames, write_frames
from tests.flaky_proxy import flaky_proxy
from vcl.data.decode import read_frames
from vcl.data.frame_files import FrameFiles
from vcl.data.importers.plan import plan_import
from vcl.data.importers.walk import find_videos
from vcl.data.video import BadVideo
from vcl.errors import InputError, StepError
from vcl.store.files import Files

FRAMES = numbered_frames(12)
SAMPLED = [1, 4, 7, 10]
UCF = "v_Archery_g08_c01"
HMDB = "Goal_1_&_2_kick_ball_f_cm_np1_fr_goo_2"


def upload(folder, url):
    for path in folder.rglob("*.*"):
        Files(url).write(str(path.relative_to(folder)), path.read_bytes())
    return url


@pytest.mark.parametrize(
    "pattern", ["img_%05d.jpg", "frame%d.png", "%d.JPEG", "50%% 2_%03d_rgb.bmp"]
)
def test_frames_go_in_numeric_order(store, tmp_path, pattern):
    folder = write_frames(tmp_path / "videos/fold/take1", FRAMES, pattern)
    write_frames(folder, FRAMES[:2], "flow_x_%05d.jpg")
    write_frames(folder, FRAMES[:1], "._img_%05d.jpg")
    Image.fromarray(FRAMES[0]).save(folder / "poster.jpg")
    dataset = add(store, "mine", tmp_path / "videos")
    assert dataset.videos.select("path", "class", "frames").rows() == [("fold/take1", "fold", 12)]
    assert read_numbers(dataset) == [SAMPLED]
    assert frame_numbers(read_frames(str(folder), 4)) == SAMPLED


@given(
    st.sets(st.integers(0, 300), min_size=1),
    st.sampled_from(["%d.jpg", "a1_%05d.png", "%%d%02d_x.webp"]),
    st.randoms(),
)
def test_the_stored_form_gives_back_the_names(numbers, pattern, random):
    names = [pattern % number for number in sorted(numbers)]
    assert FrameFiles.among(random.sample(names, len(names))).names() == names


@pytest.mark.parametrize(
    ("format", "folder", "files"),
    [
        ("csv", "fold/take 1", {"train.txt": "fold/take 1 12 0"}),
        ("csv", "fold/a", {"l.csv": "path,label\nfold/a.mp4,fold"}),
        ("ucf101", f"Archery/{UCF}", {}),
        ("ucf101", UCF, {"trainlist01.txt": f"Archery/{UCF}.avi 3"}),
        ("hmdb51", f"kick_ball/{HMDB}", {"kick_ball_test_split1.txt": f"{HMDB}.avi 1"}),
        ("ssv2", "34", {"j-train.csv": "34;Swiping Up", "j-test.csv": "7", "j-labels.csv": "Up"}),
        (
            "kinetics",
            "fold/aaaaaaaaaaA",
            {"val.csv": "label,youtube_id,time_start,time_end\nfold,aaaaaaaaaaA,10,20"},
        ),
        ("vclimb", f"Archery/{UCF}", {"s.pkl": pickle.dumps({"train": [{"Archery": [UCF]}]})}),
        ("few-shot-lists", "fold/a", {"train.txt": "train0//videos/fold/a.avi"}),
    ],
)
def test_every_format_finds_frame_folders(store, tmp_path, format, folder, files):
    write_frames(tmp_path / "videos" / folder, FRAMES)
    for name, content in files.items():
        Files(tmp_path / "lists").write(name, content if name == "s.pkl" else content.encode())
    lists = [str(tmp_path / "lists")] if files else []
    dataset = add(store, "mine", tmp_path / "videos", format=format, annotations=lists)
    assert read_numbers(dataset) == [SAMPLED]


def test_a_folder_is_known_by_its_frames_and_their_order(store, tmp_path):
    write_frames(tmp_path / "videos/a/1", FRAMES)
    write_frames(tmp_path / "videos/a/2", FRAMES, "%d.png", range(0, 60, 5))
    write_frames(tmp_path / "videos/a/3", FRAMES[::-1])
    assert plan_import(store, "mine", str(tmp_path / "videos")).notes == []
    first, renamed, backwards = add(store, "mine", tmp_path / "videos").videos["content_hash"]
    assert first == renamed != backwards


def test_a_gap_is_reported(store, tmp_path, caplog):
    folder = write_frames(tmp_path / "videos/a/1", FRAMES[:4], numbers=[1, 2, 5, 7])
    [note] = plan_import(store, "mine", str(tmp_path / "videos")).notes
    assert note.endswith("1, such as a/1, which lacks img_00003.png and 2 more.")
    assert read_numbers(add(store, "mine", tmp_path / "videos")) == [[0, 1, 2, 3]]
    read_frames(str(folder), 2)
    assert "lacks img_00003.png" in caplog.text


def test_bad_folders_are_excluded_with_their_reasons(store, tmp_path):
    def folder(name):
        return write_frames(tmp_path / "videos/a" / name, FRAMES[:3])

    content = (folder("good") / "img_00002.png").read_bytes()
    (folder("empty") / "img_00002.png").write_bytes(b"")
    (folder("cut") / "img_00002.png").write_bytes(content[: len(content) // 2])
    (folder("page") / "img_00002.png").write_text("<html>")
    (folder("link") / "img_00004.png").symlink_to("gone")
    (folder("padding") / "img_2.png").write_bytes(content)
    write_frames(folder("sizes"), FRAMES[:1, :40])
    write_frames(folder("two"), FRAMES[:2], "depth_%d.png")
    write_frames(folder("good") / "depth", FRAMES[:2])
    dataset = add(store, "mine", tmp_path / "videos")
    assert dataset.videos["path"].to_list() == ["a/good"]
    assert {it.path[2:]: it.reason.partition(" (image")[0] for it in dataset.manifest.excluded} == {
        "cut": "damaged: img_00002.png does not decode",
        "empty": "empty: it has 0 bytes (its frame img_00002.png)",
        "good/depth": "it is inside another frame folder",
        "link": "not a regular file (its frame img_00004.png)",
        "padding": "ambiguous: img_2.png and img_00001.png are numbered in different ways",
        "page": "undecodable: img_00002.png is not an image",
        "sizes": "mixed sizes: img_00001.png is 96×40, and img_00002.png is 96×80",
        "two": "ambiguous: depth_1.png and img_00001.png are not of one sequence. Frames are "
        "counted by the last number in their names, which must otherwise be the same",
    }


def test_a_list_s_frame_count_shows_an_unfinished_extraction(store, tmp_path):
    for name in "abc":
        write_frames(tmp_path / "videos" / name, FRAMES)
    dataset = add_list(store, tmp_path / "videos", "a 12 0\nb 11 0\nc 30 1\n")
    assert dataset.videos["frames"].to_list() == [12, 12]
    assert dataset.manifest.excluded[0].reason == "cut off: it has 12 frames, of the 30 in its list"
    with pytest.raises(InputError, match="a has 12 frames, but its list says 3"):
        add_list(store, tmp_path / "videos", "a 3 7\n")


def test_times_as_names_are_not_put_in_the_order_of_their_decimals():
    with pytest.raises(BadVideo, match="numbered in different ways"):
        FrameFiles.among(["0.0.png", "0.25.png", "0.5.png"])


def test_times_in_a_frame_folder_need_its_rate(store, tmp_path):
    root = write_frames(tmp_path / "videos/a", FRAMES).parent
    with pytest.raises(InputError, match="Give its frames per second as fps"):
        add_list(store, root, "path,label,start,end\na,fold,1,2")
    dataset = add_list(store, root, "path,label,start,end,fps\na,fold,1,2,4")
    assert read_numbers(dataset) == [[4, 5, 6, 7]]


def test_images_beside_video_files_change_no_data_set(store, tmp_path):
    root = tmp_path / "videos"
    before = add(store, "mine", write_videos(root, ["a/1.avi", "b/2.avi"])).videos
    for folder in ("a", "a/1", "thumbnails/2"):
        write_frames(root / folder, FRAMES[:2])
    shutil.copy(root / "a/1.avi", root / "a/1.gif")
    assert plan_import(store, "other", str(root)).notes == [
        "Folders that give no class: 1, such as thumbnails.",
        "GIFs left out, which a csv list can name: 1, such as a/1.gif.",
        "Frame folders left out: 2, such as a/1.",
    ]
    assert add(store, "other", root).videos.equals(before)
    (tmp_path / "train.txt").write_text("a/1\nb/2")
    lists = {"format": "few-shot-lists", "annotations": [str(tmp_path / "train.txt")]}
    assert add(store, "listed", root, **lists).videos.equals(before)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA"])
def test_other_kinds_of_image_give_the_same_pixels(tmp_path, mode):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    image = Image.fromarray(grey)
    image.convert(mode).save(tmp_path / "1.png")
    assert np.array_equal(read_frames(str(tmp_path), 1)[0], np.dstack([grey] * 3))


def test_a_changed_or_missing_frame_fails_by_name(store, tmp_path):
    folder = write_frames(tmp_path / "videos/a/1", FRAMES)
    dataset = add(store, "mine", tmp_path / "videos")
    (folder / "img_00001.png").replace(folder / "img_00002.png")
    with pytest.raises(StepError, match=r"a/1/img_00002\.png has changed since it was imported"):
        read_numbers(dataset)
    with pytest.raises(StepError, match=r"A frame of .*a/1 is missing"):
        read_numbers(dataset, 12)


def test_from_s3_a_read_fetches_only_its_frames(store, tmp_path, s3_server, s3_url, monkeypatch):
    write_frames(tmp_path / "videos/a [1]/#1", FRAMES)
    remote = add(store, "remote", upload(tmp_path / "videos", s3_url))
    assert videos_of(remote) == videos_of(add(store, "local", tmp_path / "videos"))
    assert frame_numbers(read_frames(f"{s3_url}/a [1]/#1", 4)) == SAMPLED
    requests = []
    with flaky_proxy(s3_server.endpoint, lambda: requests.append(1)) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert read_numbers(remote) == [SAMPLED]
        assert len(requests) == 4
        assert list(find_videos(s3_url).frame_folders) == ["a [1]/#1"]
        assert len(requests) == 5
