import os
import socket

import av
import numpy as np
import pytest

from tests.data.numbered_videos import describe, numbered_frames, write_video
from tests.data.test_decode import ODD_VIDEOS
from vcl.data.decode import MAX_FILE_BYTES
from vcl.data.decoder_pool import stop_idle_decoders
from vcl.data.probe import Excluded, probe_videos
from vcl.errors import StorageError
from vcl.store.files import Files


def probe(root, paths=None, time_limit=120):
    """Each path's frame count, or the reason for its exclusion."""
    found = probe_videos(str(root), paths or os.listdir(root), workers=2, time_limit=time_limit)
    return {each.path: each.reason if isinstance(each, Excluded) else each.frames for each in found}


def noise(count):
    return np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8)


def test_a_video_is_described_by_its_content(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered_frames(17))
    found = probe_videos(str(tmp_path), ["a.mp4"], workers=1, time_limit=60)
    assert list(found) == [describe(path, 17)]


def test_of_the_odd_videos_only_the_cut_one_is_excluded(samples):
    expected = {name: length for name, (length, _) in ODD_VIDEOS.items()}
    expected["v_Archery_g12_c03.avi"] = "cut off: 238 frames decode, of the 436 in its header"
    assert probe(samples / "odd-videos") == expected


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("ucf101-sample", 150), ("kinetics-sample", 220)])
def test_no_sound_sample_is_excluded(samples, name, count):
    root = samples / name
    found = probe(root, [str(path.relative_to(root)) for path in root.glob("*/*")])
    assert [type(verdict) for verdict in found.values()] == [int] * count


@pytest.mark.parametrize("share", [0.5, 0.8])
@pytest.mark.parametrize("kind", ["h264.mp4", "h264.mkv", "vp9.webm", "mpeg4.avi"])
def test_an_interrupted_download_is_cut_off(tmp_path, kind, share):
    muxer = {"movflags": "faststart"} if kind.endswith("mp4") else None
    path = write_video(tmp_path / kind, noise(60), kind, muxer=muxer)
    assert probe(tmp_path) == {kind: 60}
    os.truncate(path, int(share * path.stat().st_size))
    assert probe(tmp_path)[kind].startswith("cut off: ")


def test_an_mp4_cut_between_two_frames_is_cut_off(tmp_path):
    path = write_video(tmp_path / "a.mp4", noise(60), muxer={"movflags": "faststart"})
    with av.open(str(path)) as container:
        positions = [packet.pos for packet in container.demux()]
    os.truncate(path, positions[48])
    assert probe(tmp_path) == {"a.mp4": "cut off: 48 frames decode, of the 60 in its header"}


@pytest.mark.parametrize("kind", ["h264.mp4", "vp9.webm", "mpeg4.avi"])
def test_dropped_frames_and_a_late_start_are_no_damage(tmp_path, kind):
    write_video(tmp_path / kind, noise(20), kind, times=[*range(30, 40), *range(90, 100)])
    assert probe(tmp_path) == {kind: 20}


def test_sound_that_outlasts_the_picture_is_no_damage(tmp_path):
    for name, pictures in [("both.mkv", 10), ("both.mp4", 10), ("sound.mp4", 0)]:
        with av.open(str(tmp_path / name), "w") as container:
            sound = container.add_stream("aac", rate=8000, layout="mono")
            if pictures:
                video = container.add_stream("mpeg4", rate=25, width=64, height=48)
                for pixels in noise(pictures):
                    container.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
                container.mux(video.encode())
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode())
    assert probe(tmp_path) == {
        "both.mkv": 10,
        "both.mp4": 10,
        "sound.mp4": "undecodable: it has no video stream in a known codec",
    }


def test_bad_files_are_excluded_with_their_reasons(tmp_path):
    content = write_video(tmp_path / "good.mp4", noise(30)).read_bytes()
    third = len(content) // 3
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.mp4").write_text("<html>Not found</html>")
    (tmp_path / "no-index.mp4").write_bytes(content[:third])
    (tmp_path / "hole.mp4").write_bytes(content[:third] + bytes(third) + content[2 * third :])
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "link.mp4").symlink_to("nowhere")
    write_video(tmp_path / "wide.mp4", np.zeros((1, 272, 8208, 3), np.uint8))
    write_video(tmp_path / "thin.mp4", np.zeros((1, 2, 128, 3), np.uint8))
    with open(tmp_path / "huge.mp4", "wb") as file:
        file.truncate(2 * MAX_FILE_BYTES)
    found = probe(tmp_path)
    assert found.pop("good.mp4") == 30
    assert "8208×272" in found["wide.mp4"]
    assert {path: reason.partition(":")[0] for path, reason in found.items()} == {
        "empty.mp4": "empty",
        "page.mp4": "undecodable",
        "no-index.mp4": "undecodable",
        "hole.mp4": "damaged",
        "pipe.mp4": "not a regular file",
        "link.mp4": "missing",
        "wide.mp4": "too large",
        "thin.mp4": "too large",
        "huge.mp4": "too large",
    }


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    write_video(tmp_path / "other.mp4", noise(5))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    monkeypatch.chdir(tmp_path)
    stop_idle_decoders()
    assert probe(tmp_path, ["list.mp4"])["list.mp4"].startswith("undecodable")
    stop_idle_decoders()


def test_a_video_past_the_time_limit_is_excluded(tmp_path):
    write_video(tmp_path / "slow.mp4", np.zeros((150, 480, 640, 3), np.uint8))
    assert probe(tmp_path, time_limit=0.001) == {
        "slow.mp4": "hangs: decoding was stopped after 0.001 s"
    }


def test_an_absent_root_excludes_nothing(tmp_path):
    with pytest.raises(StorageError, match=r"Cannot find .*unmounted"):
        probe(tmp_path / "unmounted", ["a.mp4"])


def test_an_unreachable_root_excludes_nothing(monkeypatch):
    pytest.importorskip("s3fs")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(StorageError, match="Cannot use s3://vcl/videos"):
            probe("s3://vcl/videos", ["a.mp4"])


def test_videos_are_probed_in_s3(s3_url, tmp_path):
    Files(s3_url).write("a/[1].mp4", write_video(tmp_path / "a.mp4", noise(7)).read_bytes())
    Files(s3_url).write("a/empty.mp4", b"")
    assert probe(s3_url, ["a/[1].mp4", "a/1.mp4", "a/empty.mp4"]) == {
        "a/[1].mp4": 7,
        "a/1.mp4": "missing: there is no such file",
        "a/empty.mp4": "empty: it has 0 bytes",
    }
    with pytest.raises(StorageError, match="Cannot find s3://no-such-bucket"):
        probe("s3://no-such-bucket/videos", ["a.mp4"])
