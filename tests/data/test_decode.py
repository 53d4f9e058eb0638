import math
import os
import signal
import subprocess
import sys
import time
from itertools import product

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.numbered_videos import (
    CODECS,
    decode_all,
    frame_numbers,
    numbered_frames,
    write_video,
)
from vcl.data import decoder_pool
from vcl.data.clips import Clip, segment_centres
from vcl.data.decode import decode_clips, examine, read_frames
from vcl.data.decoder_pool import DecoderLost, ask_decoder, stop_idle_decoders
from vcl.errors import InputError

# Frames that decode, and quarter turns anticlockwise to stand upright.
ODD_VIDEOS = {
    "121896_with_masks.webm": (132, 0),
    "RATRACE_wave_f_nm_np1_fr_goo_37.avi": (72, 0),
    "TrumanShow_wave_f_nm_np1_fr_med_26.avi": (48, 0),
    "av1_video.mkv": (125, 0),
    "bitmap.mp4": (5, 0),
    "discard_first_keyframe.mp4": (25, 0),
    "h265_10bits.mp4": (30, 0),
    "no_duration.webm": (74, 0),
    "test_non_zero_start.mp4": (12, 0),
    "testsrc2_odd_height_and_width_vp9.mp4": (25, 0),
    "v_Archery_g12_c03.avi": (238, 0),
    "video_180.mov": (3, 2),
    "video_270.mov": (3, 1),
    "weird_aspect.small.mpg": (36, 0),
}


def centres(length, count):
    return [math.floor((i + 0.5) * length / count) for i in range(count)]


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("long") / "long.mp4", numbered_frames(700))


@pytest.fixture
def fresh_decoders():
    stop_idle_decoders()
    yield
    stop_idle_decoders()


@given(st.integers(1, 100_000), st.integers(1, 256))
def test_frames_are_taken_at_segment_centres(length, count):
    assert list(segment_centres(length, count)) == centres(length, count)


@pytest.mark.parametrize("name", ODD_VIDEOS)
def test_odd_videos_give_the_frames_of_a_full_decode(samples, name):
    path, (length, turns) = samples / "odd-videos" / name, ODD_VIDEOS[name]
    everything = decode_all(path)
    assert len(everything) == length
    expected = [np.rot90(everything[index], turns) for index in centres(length, 8)]
    assert np.array_equal(read_frames(str(path), 8), expected)


@pytest.mark.parametrize("length", [3, 61, 700])
@pytest.mark.parametrize("kind", CODECS)
def test_each_codec_gives_the_right_frame_numbers(tmp_path, kind, length):
    path = write_video(tmp_path / kind, numbered_frames(length), kind)
    assert frame_numbers(read_frames(str(path), 8)) == centres(length, 8)


@pytest.mark.parametrize("turn", list(product([0, 90, 180, 270], [False, True], [False, True])))
def test_frames_stand_as_the_header_says(tmp_path, turn):
    frames = np.zeros((2, 32, 48, 3), np.uint8)
    frames[:, :16, :16] = 255
    path = write_video(tmp_path / "turned.mp4", frames, turn=turn)
    expected = np.rot90(frames, turn[0] // 90, axes=(1, 2))
    expected = expected[:, :: -1 if turn[2] else 1, :: -1 if turn[1] else 1]
    assert np.array_equal(read_frames(str(path), 2) > 128, expected > 128)


def test_both_decoders_give_the_same_clips(long_video):
    pytest.importorskip("decord")
    content = long_video.read_bytes()
    checksums = examine(content, 60).checksums
    assert len(checksums) == 700 * 4
    clips = [Clip((0, 0, 23, 24, 25, 350, 699)), Clip((5, 350), 40), Clip((5, 601), 40, True)]
    by_decord = ask_decoder("cut_clips", 60, content=content, clips=clips, checksums=checksums)
    by_pyav = decode_clips(content, clips, None)
    assert [array.shape[1:3] for array in by_pyav] == [(80, 96), (40, 48), (40, 40)]
    for clip, ours, theirs in zip(clips, by_pyav, by_decord, strict=True):
        assert frame_numbers(ours) == list(clip.indices)
        assert np.array_equal(ours, theirs)


def test_decord_is_refused_where_its_frames_differ(tmp_path):
    # decord turns a video, but does not mirror it.
    frames = numbered_frames(700)
    frames[:, :, :16] = 128
    path = write_video(tmp_path / "mirrored.mp4", frames, turn=(0, True, False))
    assert examine(path.read_bytes(), 60) == (700, None, None)


@pytest.mark.parametrize(
    "source", ["raise ImportError", "import os; os.kill(os.getpid(), 9)"], ids=["absent", "crashes"]
)
@pytest.mark.usefixtures("fresh_decoders")
def test_pyav_stands_in_for_decord(long_video, tmp_path, monkeypatch, source):
    (tmp_path / "decord.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    content = long_video.read_bytes()
    assert examine(content, 60) == (700, None, None)
    assert frame_numbers(decode_clips(content, [Clip((7, 650))], bytes(2800))[0]) == [7, 650]


@pytest.mark.usefixtures("fresh_decoders")
def test_a_hung_decoder_is_killed_and_replaced(long_video):
    content = long_video.read_bytes()
    examine(content, 60)
    [process] = decoder_pool._idle
    process.popen.send_signal(signal.SIGSTOP)
    with pytest.raises(DecoderLost, match=r"hangs: decoding was stopped after 0\.2 s"):
        ask_decoder("examine", 0.2, content=content, try_decord=False)
    assert process.popen.returncode == -signal.SIGKILL
    assert examine(content, 60).frames == 700


@pytest.mark.usefixtures("fresh_decoders")
def test_a_decoder_that_died_idle_is_blamed_on_no_video(long_video):
    content = long_video.read_bytes()
    examine(content, 60)
    [process] = decoder_pool._idle
    process.popen.kill()
    process.popen.wait()
    assert ask_decoder("examine", 60, content=content, try_decord=False).frames == 700


def test_a_stuck_decoder_dies_with_its_parent(long_video, tmp_path):
    # The script has no main guard, so a decoder that imported it again would never get this far.
    (tmp_path / "libraries").mkdir()
    (tmp_path / "libraries/decord.py").write_text(
        f"import ctypes, os; os.mkdir({str(tmp_path / 'stuck')!r}); ctypes.CDLL(None).sleep(100)"
    )
    script = tmp_path / "script.py"
    script.write_text(f"from vcl.data.decode import *; read_frames({str(long_video)!r}, 8)")
    path = os.pathsep.join([str(tmp_path / "libraries"), *sys.path])
    with subprocess.Popen(
        [sys.executable, script], env=os.environ | {"PYTHONPATH": path}
    ) as parent:
        while not (tmp_path / "stuck").exists() and parent.poll() is None:
            time.sleep(0.05)
        [decoder] = psutil.Process(parent.pid).children()
        parent.kill()
    deadline = time.monotonic() + 20
    while is_alive(decoder) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(decoder)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("vcl.data.decoder.__main__", "torch ray polars pydantic fsspec decord"),
        ("vcl.data.stream, vcl.data.probe", "torch ray av decord"),
    ],
)
def test_imports_stay_light(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(loaded) & set(unwanted.split())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "missing"),
        (os.mkdir, "not a regular file"),
        (lambda path: path.write_text("<html>Not found</html>"), "undecodable"),
    ],
)
def test_an_unreadable_video_is_bad_input(tmp_path, make, cause):
    make(tmp_path / "a.mp4")
    with pytest.raises(InputError, match=rf"a\.mp4 \({cause}"):
        read_frames(str(tmp_path / "a.mp4"), 8)
