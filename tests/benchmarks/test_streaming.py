"""Streaming the 150 UCF101 samples, as 8 frames of 224 pixels, with one decoder process."""

import shutil
import statistics
import time

import numpy as np
import pytest

from tests.delaying_proxy import delaying_proxy
from vcl.data.cache import NodeCache
from vcl.data.probe import probe_videos
from vcl.data.stream import ClipStream
from vcl.data.views import Augmentation, View
from vcl.store.files import Files

pytestmark = pytest.mark.benchmark

VIEW = View(8, 224)
AUGMENTATION = Augmentation(0, random_crop=True)
BATCH = 10
BATCHES_AHEAD = 3
LATENCY = 0.05


@pytest.fixture(scope="module")
def root(samples):
    return samples / "ucf101-sample"


@pytest.fixture(scope="module")
def videos(root):
    paths = [str(path.relative_to(root)) for path in root.glob("*/*.avi")]
    found = probe_videos(str(root), paths, workers=2, time_limit=120)
    return sorted(found, key=lambda video: video.content_hash)


@pytest.fixture
def report(capsys):
    def report(line):
        with capsys.disabled():
            print(f"\n{line}")

    return report


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def epoch(stream, videos):
    """Read as a trainer does."""
    for start in range(0, len(videos), BATCH):
        stream.prefetch(videos[start : start + (1 + BATCHES_AHEAD) * BATCH], VIEW, AUGMENTATION)
        stream.read(videos[start : start + BATCH], VIEW, AUGMENTATION)


def cold_epoch(url, videos, folder):
    with ClipStream(str(url), NodeCache(folder), 1) as stream:
        seconds = timed(epoch, stream, videos)
        assert stream.fetched == stream.decoded == len(videos)
    shutil.rmtree(folder)
    return seconds


def test_a_cold_epoch_from_s3_is_nearly_as_fast_as_from_disk(
    root, videos, s3_server, s3_url, tmp_path, monkeypatch, report
):
    for video in videos:
        Files(s3_url).write(video.path, (root / video.path).read_bytes())
    with delaying_proxy(s3_server.port, LATENCY) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        request = min(timed(Files(s3_url).read, videos[0].path) for _ in range(3))
        assert request > LATENCY
        rounds = [
            [cold_epoch(url, videos, tmp_path / "cache") for url in (root, s3_url)]
            for _ in range(3)
        ]
    disk, s3 = np.median(rounds, axis=0)
    report(
        f"Cold epoch: disk {disk:.2f} s, "
        f"S3 at {1000 * request:.0f} ms a request {s3:.2f} s, ratio {s3 / disk:.2f}"
    )
    assert s3 <= 1.3 * disk


def test_a_warm_read_is_ten_times_as_fast_as_decoding(root, videos, tmp_path, report):
    with ClipStream(str(root), None, 1) as stream:
        decoding = timed(epoch, stream, videos) / len(videos)
    with ClipStream(str(root), NodeCache(tmp_path), 1) as stream:
        epoch(stream, videos)
    with ClipStream(str(root), NodeCache(tmp_path), 1) as second:
        warm = statistics.median(timed(epoch, second, videos) for _ in range(3)) / len(videos)
        prefetch = timed(second.prefetch, videos * 20, VIEW, AUGMENTATION) / (20 * len(videos))
        assert second.fetched == second.decoded == 0
    report(
        f"A clip: decoded {1000 * decoding:.1f} ms, warm {1000 * warm:.2f} ms "
        f"({decoding / warm:.0f} times as fast), warm prefetch {1e6 * prefetch:.0f} µs"
    )
    assert decoding >= 10 * warm
    assert prefetch < 100e-6


def test_features_are_cached_quickly(tmp_path, report):
    cache, keys = NodeCache(tmp_path), list(map(str, range(100)))
    features = np.random.default_rng(0).random(500_000, np.float32)
    put = statistics.median(timed(cache.put, key, features) for key in keys)
    get = statistics.median(timed(cache.get, key) for key in keys)
    report(f"An array of 2 MB: put {1000 * put:.2f} ms, get {1000 * get:.2f} ms")
    assert np.array_equal(cache.get("0"), features)
    assert get < 0.005
