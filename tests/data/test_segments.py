"""Segments of longer videos, from their list to their frames."""

import hashlib
import pickle

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.datasets import add, add_list, read_numbers, videos_of
from tests.data.numbered_videos import (
    CODECS,
    OPEN_GOP,
    OTHERS,
    decode_all,
    numbered_frames,
    write_frames,
    write_video,
)
from vcl.data import probe
from vcl.data.catalog import open_dataset
from vcl.data.clips import segment_centres
from vcl.data.importers.times import seconds_in
from vcl.data.leaks import find_leaks
from vcl.data.segments import Segment, frames_in
from vcl.data.stream import ClipStream
from vcl.data.summary import describe
from vcl.data.video import BadVideo
from vcl.data.views import View
from vcl.errors import InputError, StepError
from vcl.store.files import Files

HEADER = "path,label,start,end\n"
KINETICS = "label,youtube_id,time_start,time_end,split\nfold,aaaaaaaaaaA,4,6,train\n"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A video of 8 seconds, at 25 frames a second."""
    return write_video(tmp_path_factory.mktemp("videos") / "a.mp4", numbered_frames(200)).parent


def centres(first, stop, count=4):
    return [first + index for index in segment_centres(stop - first, count)]


@pytest.mark.parametrize("kind", [*CODECS, *OPEN_GOP, *OTHERS])
def test_segments_give_their_own_frames_by_seeking(store, tmp_path, kind, caplog):
    write_video(tmp_path / "videos" / kind, numbered_frames(300), kind)
    spans = [(0, 10), (29, 61), (118, 150), (240, 300)]
    rows = "".join(f"{kind},a,{first / 25},{stop / 25}\n" for first, stop in spans)
    dataset = add_list(store, tmp_path / "videos", HEADER + rows)
    assert dataset.videos["frames"].to_list() == [stop - first for first, stop in spans]
    for count in (3, 60):
        assert read_numbers(dataset, count) == [centres(*span, count) for span in spans]
    # A bare stream has no timestamps to seek by.
    assert ("from its start" in caplog.text) == (kind == "raw.h264")


def test_a_variable_frame_rate_goes_by_the_clock(store, tmp_path):
    times = [*range(25), *range(25, 150, 5)]
    write_video(tmp_path / "videos/a.mp4", numbered_frames(50), times=times)
    dataset = add_list(store, tmp_path / "videos", HEADER + "a.mp4,a,0,1\na.mp4,a,2,3\n")
    assert read_numbers(dataset, 5) == [[2, 7, 12, 17, 22], [30, 31, 32, 33, 34]]


@pytest.mark.parametrize("name", ["TrumanShow_wave_f_nm_np1_fr_med_26.avi", "av1_video.mkv"])
def test_segments_of_odd_videos_are_frames_of_a_full_decode(store, samples, name):
    root = samples / "odd-videos"
    dataset = add_list(store, root, f"{HEADER}{name},a,0.8,1.2\n")
    [video], everything = videos_of(dataset), decode_all(root / name)
    with av.open(str(root / name)) as container:
        rate = container.streams.video[0].guessed_rate
    assert (video.first_frame, video.frames) == pytest.approx((0.8 * rate, 0.4 * rate), abs=1)
    height, width, _ = everything[0].shape
    with ClipStream(str(root), None, 1) as stream:
        [clip] = stream.read([video], View(video.frames, height))
    expected = np.stack(everything[video.first_frame :][: video.frames])
    assert np.array_equal(clip, expected[:, :, (width - height) // 2 :][:, :, :height])


def test_a_segment_is_known_by_its_source_and_times_and_grouped_by_its_source(
    store, root, tmp_path
):
    rows = "a.mp4,a,1,3,train\na.mp4,a,1,3.5,test\na.mp4,a,0:01,0:03,train\na.mp4,a,,,unused\n"
    header = "path,label,start,end,subset\n"
    first = add_list(store, root, header + rows).videos
    assert first["frames"].to_list() == [200, 50, 63]
    assert first["content_hash"].n_unique() == 3
    assert first["group"].to_list() == [None, *[first["content_hash"][0]] * 2]
    assert [leak.kind for leak in find_leaks(open_dataset(store, "mine"))] == ["source groups"]
    Files(tmp_path / "copy").write("b.mp4", (root / "a.mp4").read_bytes())
    second = add_list(store, tmp_path / "copy", header + rows.replace("a.mp4", "b.mp4")).videos
    assert second.drop("path").equals(first.drop("path"))


def test_a_file_is_decoded_once_for_all_its_segments(store, root, monkeypatch):
    calls, ask = [], probe.ask_decoder
    monkeypatch.setattr(probe, "ask_decoder", lambda *it, **kw: calls.append(it) or ask(*it, **kw))
    rows = "".join(f"a.mp4,a,{n * 0.08:.2f},{n * 0.08 + 0.08:.2f}\n" for n in range(100))
    assert add_list(store, root, HEADER + rows).videos["frames"].to_list() == [2] * 100
    assert len(calls) == 1


@pytest.mark.parametrize("place", ["tmp_path", pytest.param("s3_url", marks=pytest.mark.slow)])
def test_a_read_fetches_little_of_a_long_file(store, tmp_path, place, request, monkeypatch):
    root = f"{request.getfixturevalue(place)}/videos"
    frames = numbered_frames(700).repeat(2, axis=1).repeat(2, axis=2)
    content = write_video(tmp_path / "a.avi", frames, "uncompressed.avi").read_bytes()
    Files(root).write("a.avi", content)
    fetched, read = [], Files.read_range
    monkeypatch.setattr(Files, "read_range", lambda *it: fetched.append(it[3] - it[2]) or read(*it))
    dataset = add_list(store, root, HEADER + "a.avi,a,27,27.4\n")
    assert len(content) <= sum(fetched) < 1.2 * len(content)
    assert videos_of(dataset)[0].source_hash == hashlib.sha256(content).hexdigest()
    fetched.clear()
    assert read_numbers(dataset) == [centres(675, 685)]
    assert sum(fetched) < len(content) / 4


def test_a_changed_source_fails_by_name(store, tmp_path):
    path = write_video(tmp_path / "videos/a.mkv", numbered_frames(50), "ffv1.mkv")
    dataset, size = add_list(store, path.parent, HEADER + "a.mkv,a,1,2\n"), path.stat().st_size
    other = write_video(path, np.zeros((50, 80, 96, 3), np.uint8), "ffv1.mkv").read_bytes()
    for content in (other, other.ljust(size, b"\0")[:size]):
        path.write_bytes(content)
        with pytest.raises(StepError, match=r"a\.mkv has changed since it was imported"):
            read_numbers(dataset)
    path.unlink()
    with pytest.raises(StepError, match=r"a\.mkv is missing"):
        read_numbers(dataset)


def test_times_beyond_the_video_are_excluded_with_their_reason(store, root):
    rows = "a.mp4,a,7,8.6\na.mp4,b,7,20\na.mp4,b,1.01,1.02\n"
    dataset = add_list(store, root, HEADER + rows)
    assert dataset.videos["frames"].to_list() == [25]
    assert [item.reason for item in dataset.manifest.excluded] == [
        "out of range: the video has 8.0 s (7–20 s is listed)",
        "empty: no frame starts in that time, of the video's 8.0 s (1.01–1.02 s is listed)",
    ]
    assert dataset.manifest.empty_classes == ["b"]


@pytest.mark.parametrize("times", ["100,108", "0,8"])
def test_a_file_that_is_already_cut_to_its_times_keeps_its_id(store, root, times):
    plain = add_list(store, root, "path,label\na.mp4,a\n").videos
    timed = add_list(store, root, f"{HEADER}a.mp4,a,{times}\n").videos
    assert timed.drop("start", "end").equals(plain.drop("start", "end"))


@pytest.mark.parametrize(
    ("name", "length", "expected"),
    [
        ("aaaaaaaaaaA.mp4", 200, centres(100, 150)),
        ("aaaaaaaaaaA.mp4", 120, centres(0, 120)),
        ("aaaaaaaaaaA.mp4", 30, centres(0, 30)),
        ("aaaaaaaaaaA_4_6.mp4", 200, centres(0, 200)),
        ("aaaaaaaaaaA.mp4", 135, centres(100, 135)),
        ("aaaaaaaaaaA_000300_000302.mp4", 50, "cut at other times: 1, such as aaaaaaaaaaA_000300"),
    ],
)
def test_a_kinetics_row_is_its_clip_and_no_other(store, tmp_path, name, length, expected):
    root = write_video(tmp_path / "videos" / name, numbered_frames(length)).parent
    (tmp_path / "k.csv").write_text(KINETICS)
    options = {"format": "kinetics", "annotations": [str(tmp_path / "k.csv")]}
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            add(store, "mine", root, **options)
    else:
        dataset = add(store, "mine", root, **options)
        assert read_numbers(dataset) == [expected]
        assert dataset.videos["group"].to_list() == ["aaaaaaaaaaA"]


def test_real_kinetics_clips_of_12_seconds_are_not_taken_for_uncut_videos(store, samples):
    lists = {"format": "kinetics", "annotations": [str(samples / "annotations/kinetics400")]}
    root = min((samples / "kinetics-sample").iterdir())
    dataset = add(store, "mine", root, allow_missing=True, **lists)
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(root.iterdir())]
    assert dataset.videos["content_hash"].to_list() == hashes
    assert "already cut to their times: 11" in describe(dataset)


def test_a_kinetics_file_that_is_neither_cut_nor_long_enough_is_out_of_range():
    with pytest.raises(BadVideo, match=r"out of range: the video has 60\.0 s"):
        frames_in(Segment(300, 310, usually_cut=True), range(61), alone=True)


@pytest.mark.parametrize("as_frames", [False, True])
def test_vclimb_lists_activitynet_as_segments(store, tmp_path, as_frames):
    if as_frames:
        write_frames(tmp_path / "videos/v_one", numbered_frames(60), "frame%d.png")
    else:
        write_video(tmp_path / "videos/v_one.mp4", numbered_frames(60))
    video = {"filename": "v_one", "fps": "25.0", "video_duration": "2.4", "id": 7}
    split = {
        "train": [{"fold": [video | {"t_start": "0.4", "t_end": "1.2"}]}],
        "val": [{"fold": [video | {"t_start": 1.6, "t_end": 2.4}]}],
    }
    (tmp_path / "s.pkl").write_bytes(pickle.dumps(split))
    options = {"format": "vclimb", "annotations": [str(tmp_path / "s.pkl")]}
    dataset = add(store, "mine", tmp_path / "videos", **options)
    assert read_numbers(dataset) == [centres(10, 30), centres(40, 60)]
    assert dataset.videos["subset"].to_list() == ["train", "val"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a.mp4,a,3,2", ":2: the end, 2, is not after the start, 3"),
        (HEADER + "a.mp4,a,3,", ":2: the end is '', but should be seconds"),
        (HEADER + "a.mp4,a,-1,2", "the start is '-1', but should be seconds"),
        (HEADER + "a.mp4,a,0,nan", "the end is 'nan', but should be seconds"),
        (HEADER + "a.mp4,a,0,1e99", "the limit is 10,000,000 seconds"),
        (HEADER + "a.mp4,a,0,1:75", "minutes and seconds are below 60"),
        (HEADER + "a.mp4,a,0,00:00:01:12", "but should be seconds"),
        (HEADER + 'a.mp4,a,0,"1,234"', "has two readings"),
        (HEADER + "a.mp4,a,1,2\na.mp4,b,1,2", r"a\.mp4 \(1–2 s\) twice"),
        ("path,label,start_frame,end_frame\na.mp4,a,1,9", "by start_frame and end_frame, but"),
        ("path,label,start,duration\na.mp4,a,1,2", "by start and duration, but"),
        ("path,label,start_ms,end_ms\na.mp4,a,1,2", "need the columns start and end"),
        ("path,label,start,end,fps\na.mp4,a,1,2,0", "the fps is '0'"),
    ],
)
def test_mistaken_times_are_named(store, root, text, message):
    with pytest.raises(InputError, match=message):
        add_list(store, root, text)


@pytest.mark.parametrize(
    "text",
    [
        "Path;Label;Start time (s);End time (s)\na.mp4;a;1,2;2,4",
        "path,label,start_timestamp,stop_timestamp,start_frame\na.mp4,a,00:00:01.20,00:00:02.40,7",
        "path\tlabel\tt_start\tt_end\na.mp4\ta\t00:00:01,200\t0:02.4",
        "path start end label\na.mp4 1.2s 2.4s a",
    ],
)
def test_times_as_people_write_them(store, root, text):
    assert add_list(store, root, text).videos.select("first_frame", "frames").rows() == [(30, 30)]


@given(st.integers(0, 10**9))
def test_a_clock_time_is_its_seconds(milliseconds):
    minutes, rest = divmod(milliseconds, 60_000)
    clocks = f"{minutes}:{rest / 1000:06.3f}", f"{minutes // 60}:{minutes % 60:02}:{rest / 1000}"
    assert {seconds_in(it) for it in (*clocks, str(milliseconds / 1000))} == {milliseconds / 1000}


@given(
    st.sampled_from([10, 25, 30000 / 1001, 30, 60, 240]), st.integers(0, 4000), st.integers(1, 999)
)
def test_times_rounded_to_milliseconds_give_the_frames_that_were_meant(fps, first, length):
    times = (np.arange(5001) / fps).round(3).tolist()
    segment = Segment(round(first / fps, 3), (first + length) / fps)
    assert frames_in(segment, times, alone=False) == range(first, first + length)
