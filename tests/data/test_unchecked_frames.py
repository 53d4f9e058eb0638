"""decord's wrong frames reach no model: not from a new import, an old one, or an old cache."""

import hashlib
import io
import json

import numpy as np
import polars as pl
import pytest

import vcl
from tests.command import write_sweep
from tests.data.datasets import add, probe
from tests.data.numbered_videos import (
    OPEN_GOP,
    decode_all,
    describe,
    frame_numbers,
    numbered_frames,
    write_video,
)
from vcl.data.cache import NodeCache
from vcl.data.catalog import open_dataset
from vcl.data.clips import segment_centres
from vcl.data.decoder.frames import pixel_checksum
from vcl.data.importers.checkpoint import Checkpoint
from vcl.data.pools import incremental_pool
from vcl.data.stream import ClipStream
from vcl.data.video import Video
from vcl.data.views import View
from vcl.features import kinds

LENGTH = 700
COUNTS = (8, 32, 175, 256)
SWEEP = {"method.name": "nearest_mean", "data.name": "four-shapes", "tasks.count": 2}


@pytest.fixture(scope="module", params=OPEN_GOP)
def path(request, tmp_path_factory):
    pytest.importorskip("decord")
    path = tmp_path_factory.mktemp("videos") / "count" / request.param
    return write_video(path, numbered_frames(LENGTH), request.param)


def wrong_frames(root, video):
    """Pairs of the frame that was asked for and the frame that came."""
    with ClipStream(str(root), None, 1) as stream:
        return [
            (wanted, got)
            for count in COUNTS
            for wanted, got in zip(
                segment_centres(LENGTH, count),
                frame_numbers(stream.read([video], View(count, 40)))[0],
                strict=True,
            )
            if wanted != got
        ]


def as_first_release(store, name, decoder):
    """Rewrite a data set's rows with the columns that the first release wrote."""
    columns = ["path", "class", "subset", "group", "content_hash", "frames", "size"]
    rows = open_dataset(store, name).videos.select(*columns, decoder=pl.lit(decoder))
    rows.write_parquet(buffer := io.BytesIO())
    file = f"{hashlib.sha256(buffer.getvalue()).hexdigest()}.parquet"
    store.files.write(f"datasets/{name}/{file}", buffer.getvalue())
    manifest = json.loads(store.files.read(f"datasets/{name}/1.json")) | {"rows": file}
    store.files.write(f"datasets/{name}/1.json", json.dumps(manifest).encode())


@pytest.mark.parametrize("imported", ["now", "by the first release"])
def test_open_gop_videos_give_the_right_frames(store, path, imported):
    digest = incremental_pool(add(store, "mine", path.parents[1]), "train").digest
    if imported != "now":
        as_first_release(store, "mine", "decord")
    pool = incremental_pool(open_dataset(store, "mine"), "train")
    assert pool.videos[0].decoder == "decord", "the import's sample has caught it"
    assert wrong_frames(path.parents[1], pool.videos[0]) == []
    assert pool.digest == digest


def test_a_read_checks_its_own_frames_whatever_the_import_found(path):
    import decord

    frames = decode_all(path)
    reader, wanted = decord.VideoReader(str(path), num_threads=1), segment_centres(LENGTH, 175)
    unchecked = [frame_numbers(reader.get_batch([it]).asnumpy())[0] for it in wanted]
    assert unchecked != list(wanted), "decord is right on this file, so it tests nothing"
    content_hash, checksums = describe(path, LENGTH).content_hash, map(pixel_checksum, frames)
    video = Video(path.name, content_hash, LENGTH, 1, "decord", b"".join(checksums))
    assert wrong_frames(path.parent, video) == []


def test_checksums_outlast_an_interrupted_import(store, tmp_path):
    pytest.importorskip("decord")
    write_video(tmp_path / "a.mp4", numbered_frames(LENGTH))
    [video] = probe(str(tmp_path), ["a.mp4"])
    checkpoint = Checkpoint(store, "mine", "/videos", {"a.mp4": "stamp"})
    checkpoint.add(video)
    checkpoint.flush()
    assert (video.decoder, len(video.checksums)) == ("decord", 4 * LENGTH)
    assert checkpoint.load()[0].checksums == video.checksums


def test_clips_that_the_first_release_cached_are_not_used(tmp_path):
    video = describe(write_video(tmp_path / "a.mp4", numbered_frames(40)), 40)
    cache = NodeCache(tmp_path / "cache")
    cache.put(f"clip-1/{video.content_hash}/40/False/(10, 30)", np.zeros((2, 40, 48, 3), np.uint8))
    with ClipStream(str(tmp_path), cache, 1) as stream:
        assert frame_numbers(stream.read([video], View(2, 40))) == [[10, 30]]


def test_features_of_wrong_clips_are_not_used(new_store, tmp_path, monkeypatch):
    def accuracy():
        return vcl.run(sweep, store=new_store().url, debug=True)["accuracy"][0]

    def read_black(*arguments, **options):
        frames = read(*arguments, **options)
        frames[:] = 0
        return frames

    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    sweep, read = write_sweep(tmp_path / "s.yaml", SWEEP | {"data.frames": 2}), ClipStream.read
    with monkeypatch.context() as earlier:
        earlier.setattr(kinds, "PIXELS_VERSION", 1)
        earlier.setattr(ClipStream, "read", read_black)
        assert accuracy() == 25
    assert accuracy() > 70


@pytest.mark.usefixtures("without_ray")
@pytest.mark.parametrize(("decoder", "status"), [("decord", "outdated"), ("pyav", "done")])
def test_results_that_may_rest_on_wrong_frames_are_outdated(new_store, tmp_path, decoder, status):
    store = new_store()
    sweep = write_sweep(tmp_path / "s.yaml", SWEEP | {"data.frames": 2})
    as_first_release(store, "four-shapes", decoder)
    assert vcl.run(sweep, store=store.url, name="old")["status"][0] == "done"
    for name in store.files.names("done"):
        marker = json.loads(store.files.read(f"done/{name}"))
        marker |= {"checksums": {}, "code": None, "source_hash": "ae55dffb098f"}
        store.files.write(f"done/{name}", json.dumps(marker).encode())
    assert vcl.keep(sweep, store=store.url) == {"train": 0, "evaluate": 0}
    for name in (sweep, "old"):
        assert vcl.table(name, store=store.url)["status"][0] == status
    assert vcl.run(sweep, store=store.url)["status"][0] == "done"
