import dataclasses
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.data.numbered_videos import (
    decode_all,
    describe,
    frame_numbers,
    numbered_frames,
    write_video,
)
from vcl.data import stream as streaming
from vcl.data.cache import NodeCache
from vcl.data.clips import choose_clip, crop
from vcl.data.shapes.actions import listing
from vcl.data.stream import ClipStream
from vcl.data.video import Video
from vcl.data.views import Augmentation, View
from vcl.errors import StepError, StorageError
from vcl.store.files import Files

VIEW = View(4, 40)
NAMES = ["a[1].mp4", "a1.mp4", "#2 & 3; go!.mp4", "-rf.mp4", "café 動画.mp4", "50%+.mp4"]
# Video k has 40 frames, numbered from 100k.
EXPECTED = [[100 * k + index for index in (5, 15, 25, 35)] for k in range(len(NAMES))]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for k, name in enumerate(NAMES):
        write_video(folder / name, numbered_frames(40, 100 * k))
    return folder


@pytest.fixture
def videos(root):
    return [describe(root / name, 40) for name in NAMES]


@pytest.fixture
def cache(tmp_path):
    return NodeCache(tmp_path / "cache")


@pytest.fixture
def stream(root, cache):
    with ClipStream(str(root), cache, 2) as stream:
        yield stream


@pytest.fixture
def s3_root(s3_url, root):
    for name in NAMES:
        Files(s3_url).write(name, (root / name).read_bytes())
    return s3_url


def settle():
    for thread in threading.enumerate():
        if thread.name == "vcl-stream":
            thread.join()


def test_clips_come_in_the_order_asked(stream, videos):
    batch = stream.read([*videos, videos[0]], VIEW)
    assert (batch.shape, batch.dtype) == ((7, 4, 40, 40, 3), np.uint8)
    assert frame_numbers(batch) == [*EXPECTED, EXPECTED[0]]
    assert (stream.fetched, stream.decoded) == (6, 6)
    assert stream.read([], VIEW).shape == (0, 4, 40, 40, 3)


def test_odd_names_stream_from_s3(s3_root, videos, cache):
    with ClipStream(s3_root, cache, 2) as stream:
        assert frame_numbers(stream.read(videos, VIEW)) == EXPECTED


def test_a_second_trial_fetches_and_decodes_nothing(stream, videos, cache):
    stream.prefetch(videos, VIEW)
    settle()
    with ClipStream("/another/copy", NodeCache(cache.folder), 2) as second:
        second.prefetch(videos, VIEW, Augmentation(1, random_crop=True, flip=True))
        assert frame_numbers(second.read(videos, VIEW, Augmentation(1, True))) == EXPECTED
        assert (second.fetched, second.decoded) == (0, 0)


def test_two_trials_at_once_share_the_work(stream, root, videos, cache):
    with ClipStream(str(root), NodeCache(cache.folder), 2) as other, ThreadPoolExecutor() as pool:
        stream.prefetch(videos, VIEW)
        other.prefetch(videos, VIEW)
        for batch in pool.map(lambda each: each.read(videos, VIEW), [stream, other]):
            assert frame_numbers(batch) == EXPECTED
        assert stream.decoded + other.decoded == len(videos)


def test_a_stalled_trial_holds_up_no_other(stream, videos, cache, monkeypatch):
    monkeypatch.setattr(streaming, "_CLAIM_SECONDS", 0.1)
    with cache.claim(choose_clip(videos[0], VIEW, None).key(videos[0])):
        assert frame_numbers(stream.read(videos, VIEW)) == EXPECTED


def test_views_prefetched_together_share_a_fetch_and_a_decode(root, videos, cache):
    other = View(2, 20, "squash")
    with ClipStream(str(root), cache, 1) as stream:
        with stream._decoders:  # So that no decode ends between the two calls.
            stream.prefetch(videos, VIEW)
            stream.prefetch(videos, other)
        assert frame_numbers(stream.read(videos, VIEW)) == EXPECTED
        assert frame_numbers(stream.read(videos, other))[1] == [110, 130]
        assert (stream.fetched, stream.decoded) == (6, 6)


def test_a_read_goes_ahead_of_a_long_prefetch(root, videos, cache):
    with ClipStream(str(root), cache, 1) as stream:
        # Copies by another length are other videos, with other clips.
        backlog = [dataclasses.replace(each, frames=n) for each in videos for n in range(4, 36)]
        stream.prefetch(backlog, VIEW)
        assert frame_numbers(stream.read(videos[-1:], VIEW)) == EXPECTED[-1:]
        assert stream.decoded < len(backlog) / 2
    settle()
    assert stream.decoded < len(backlog) / 2


@pytest.mark.parametrize("capacity", [None, 0, 50_000])
def test_results_do_not_depend_on_the_cache(stream, root, videos, tmp_path, capacity):
    small = None if capacity is None else NodeCache(tmp_path / "small", capacity)
    augmentation = Augmentation(3, random_crop=True, random_frames=True, flip=True)
    expected = stream.read(videos, VIEW, augmentation)
    with ClipStream(str(root), small, 1) as other:
        for _ in range(2):
            other.prefetch(videos, VIEW, augmentation)
            assert np.array_equal(other.read(videos, VIEW, augmentation), expected)
        assert other.decoded > len(videos)


def test_a_corrupt_entry_is_decoded_again(stream, videos, cache):
    stream.read(videos, VIEW)
    entry = next(cache.folder.glob("*/??/*"))
    entry.write_bytes(entry.read_bytes()[:-100] + b"\x07" * 100)
    for _ in range(2):
        assert frame_numbers(stream.read(videos, VIEW)) == EXPECTED
        assert stream.decoded == 7


def test_a_changed_or_missing_video_fails_by_name(root, videos, cache, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    (copy / NAMES[0]).replace(copy / NAMES[1])
    with ClipStream(str(copy), cache, 2) as stream:
        stream.prefetch(videos, VIEW)
        with pytest.raises(StepError, match=r"copy/a\[1\]\.mp4 is missing.*--replace"):
            stream.read(videos[:1], VIEW)
        with pytest.raises(StepError, match=r"copy/a1\.mp4 has changed since it was imported"):
            stream.read(videos[1:], VIEW)
        assert frame_numbers(stream.read(videos[2:], VIEW)) == EXPECTED[2:]


def test_no_frame_stands_in_for_one_that_does_not_decode(stream, videos):
    with pytest.raises(StepError, match=r"a1\.mp4 decoded at import.*ends before frame 70"):
        stream.read([dataclasses.replace(videos[1], frames=80)], VIEW)


# The default run restarts the server once, under `Files`, whose retries these are.
@pytest.mark.slow
@pytest.mark.parametrize("outage", [0.5, 20])
def test_an_outage_changes_no_clip(s3_server, s3_root, videos, cache, outage):
    with ClipStream(s3_root, cache, 2) as stream, ThreadPoolExecutor() as pool:
        stream.read(videos[:2], VIEW)
        s3_server.kill()
        stream.prefetch(videos, VIEW)
        batch = pool.submit(stream.read, videos, VIEW)
        time.sleep(outage)
        waited = not batch.done()
        s3_server.start()
        assert waited
        assert frame_numbers(batch.result()) == EXPECTED


def test_a_lasting_outage_fails_the_read_once(videos, cache, monkeypatch):
    pytest.importorskip("s3fs")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setattr(streaming, "OUTAGE_SECONDS", 0.5)
    backlog = [Video(f"{k}.mp4", str(k), 40, 1, "pyav") for k in range(5000)]
    start = time.monotonic()
    with ClipStream("s3://vcl/videos", cache, 1) as stream:
        stream.prefetch(backlog, VIEW)
        with pytest.raises(StorageError, match="Cannot use s3://vcl/videos"):
            stream.read(videos, VIEW)
        settle()
    assert time.monotonic() - start < 30


def test_shapes_are_generated_on_first_use(cache):
    videos = [video for video, _, _ in listing("shapes")[:2]]
    with ClipStream("shapes://shapes", cache, 1) as stream:
        first, second = stream.read(videos, VIEW)
    assert not np.array_equal(first, second)
    assert not np.array_equal(first[0], first[-1])


@pytest.mark.parametrize(("resize", "scaled"), [("crop", (112, 149)), ("squash", (112, 112))])
def test_pixels_match_torch_s_antialiased_resize(samples, cache, resize, scaled):
    torch = pytest.importorskip("torch")
    path = min((samples / "ucf101-sample").glob("*/*.avi"))
    frames = decode_all(path)
    with ClipStream(str(path.parent), cache, 1) as stream:
        [[ours]] = stream.read([describe(path, len(frames))], View(1, 112, resize))
    middle = torch.tensor(frames[len(frames) // 2]).permute(2, 0, 1)[None].float()
    theirs = torch.nn.functional.interpolate(middle, scaled, mode="bilinear", antialias=True)
    left = (scaled[1] - 112) // 2
    assert np.abs(theirs[0, :, :, left : left + 112].permute(1, 2, 0).numpy() - ours).max() < 1.1


def test_random_frames_are_the_chosen_ones(stream, videos):
    augmentation = Augmentation(5, random_frames=True)
    chosen = [list(choose_clip(video, VIEW, augmentation).indices) for video in videos]
    numbers = np.array(frame_numbers(stream.read(videos, VIEW, augmentation)))
    assert (numbers % 100).tolist() == chosen
    assert len(set(map(tuple, chosen))) == len(videos)


@pytest.mark.parametrize(
    ("length", "segments"),
    [(8, [{0, 1}, {2, 3}, {4, 5}, {6, 7}]), (6, [{0, 1}, {1, 2}, {3, 4}, {4, 5}]), (1, [{0}] * 4)],
)
def test_random_frames_cover_their_segments(length, segments):
    video = Video("a", "hash", length, 1, "pyav")
    draws = [choose_clip(video, VIEW, Augmentation(seed, random_frames=True)) for seed in range(99)]
    assert [{clip.indices[i] for clip in draws} for i in range(4)] == segments


@pytest.mark.parametrize("shape", [(2, 4, 7, 3), (2, 7, 4, 3)])
def test_a_clip_has_one_seeded_crop_and_flip(shape):
    frames = np.arange(np.prod(shape)).reshape(shape)
    windows = [frames.take(range(start, start + 4), shape.index(7)) for start in range(4)]
    choices = [each.tolist() for window in windows for each in (window, window[:, :, ::-1])]

    def draws(path, content_hash, **switches):
        video = Video(path, content_hash, 2, 1, "pyav")
        crops = (crop(frames, video, VIEW, Augmentation(seed, **switches)) for seed in range(100))
        return [choices.index(each.tolist()) for each in crops]

    both = {"random_crop": True, "flip": True}
    assert set(draws("a", "x")) == {2}
    assert set(draws("a", "x", flip=True)) == {2, 3}
    assert set(draws("a", "x", random_crop=True)) == {0, 2, 4, 6}
    assert set(draws("a", "x", **both)) == set(range(8))
    assert draws("a", "x", **both) == draws("b", "x", **both) != draws("a", "y", **both)
