"""Segments of 20 minutes of H.264, and 2,000 frame folders on S3. Times are CPU times."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import psutil
import pytest

from tests.data.datasets import add, add_list, videos_of
from tests.data.numbered_videos import decode_all
from tests.flaky_proxy import flaky_proxy
from vcl.data.catalog import open_dataset
from vcl.data.importers.walk import find_videos
from vcl.data.stream import ClipStream
from vcl.data.views import View
from vcl.store.files import Files

pytestmark = pytest.mark.benchmark

FPS, SECONDS = 25, 1200
VIEW = View(8, 224)


def cpu_seconds(function):
    """In this process and its decoders, so that a busy machine does not blur a ratio."""

    def used():
        children = (it.cpu_times() for it in psutil.Process().children())
        return time.process_time() + sum(it.user + it.system for it in children)

    before = used()
    function()
    return used() - before


def repeat(clip, path, times):
    """Copy a clip's packets end to end, so that each copy decodes as the clip does."""
    path.parent.mkdir(parents=True)
    with av.open(str(path), "w") as long:
        with av.open(str(clip)) as source:
            stream = long.add_stream_from_template(source.streams.video[0])
        for copy in range(times):
            with av.open(str(clip)) as source:
                shift = copy * source.streams.video[0].duration
                for packet in filter(lambda it: it.size, source.demux()):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    long.mux(packet)


@pytest.fixture(scope="module")
def folder(samples, tmp_path_factory):
    """Ten seconds of UCF101, with x264's default settings, alone and 120 times over."""
    folder = tmp_path_factory.mktemp("long")
    sources = sorted((samples / "ucf101-sample").glob("*/*.avi"))[:4]
    frames = [frame for source in sources for frame in decode_all(source)][: 10 * FPS]
    (folder / "alone/a").mkdir(parents=True)
    with av.open(str(folder / "alone/a/clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, width=320, height=240)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    repeat(folder / "alone/a/clip.mp4", folder / "long/a/long.mp4", SECONDS // 10)
    return folder


def test_segments_of_a_long_video(store, folder, capsys):
    def add_segments(starts):
        rows = "".join(f"a/long.mp4,a,{start},{start + 10}\n" for start in starts)
        return lambda: add_list(store, folder / "long", "path,label,start,end\n" + rows)

    def read(dataset):
        with ClipStream(dataset.root, None, 1) as stream:
            return stream.read(videos_of(dataset)[-1:], VIEW)

    alone = add(store, "alone", folder / "alone")
    one = cpu_seconds(add_segments([SECONDS - 10]))
    hundred = cpu_seconds(add_segments(range(SECONDS - 10, 190, -10)))
    long = open_dataset(store, "mine")
    assert long.videos["frames"].to_list() == [10 * FPS] * 100
    assert np.array_equal(read(long), read(alone))
    pairs = [
        [cpu_seconds(lambda it=it: [read(it) for _ in range(10)]) / 10 for it in (long, alone)]
        for _ in range(5)
    ]
    segment, clip = map(statistics.median, zip(*pairs, strict=True))
    with capsys.disabled():
        print(f"\nImporting 1 and 100 segments: {one:.0f} and {hundred:.0f} s")
        print(f"The last segment: {1000 * segment:.0f} ms. The clip alone: {1000 * clip:.0f} ms")
    assert hundred < 1.5 * one
    assert segment < 3 * clip


def test_listing_frame_folders(s3_server, s3_url, monkeypatch, capsys):
    files = Files(s3_url, retry_seconds=60)
    paths = [
        f"class{n % 100}/take{n}/img_{frame:05}.jpg" for n in range(2000) for frame in (1, 2, 3)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: files.write(path, b"unread"), paths))
    requests = []
    with flaky_proxy(s3_server.endpoint, lambda: requests.append(1)) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        found = find_videos(s3_url)
    with capsys.disabled():
        print(f"\nListing 2,000 folders of 3 frames: {len(requests)} requests")
    assert [len(it.names()) for it in found.frame_folders.values()] == [3] * 2000
    assert len(requests) <= len(paths) / 1000 + 1
