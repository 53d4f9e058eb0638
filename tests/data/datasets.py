"""Data sets for tests: real tiny videos to import, or manifests with no videos behind them."""

import hashlib
import io
from dataclasses import fields
from functools import partial
from pathlib import Path

import av
import numpy as np

from tests.data.numbered_videos import frame_numbers
from vcl.data import manifests
from vcl.data.catalog import open_dataset
from vcl.data.class_names import readable
from vcl.data.importers.listing import Source
from vcl.data.importers.matching import match_files
from vcl.data.importers.pipeline import import_dataset
from vcl.data.importers.plan import plan_import
from vcl.data.probe import probe_videos
from vcl.data.stream import ClipStream
from vcl.data.video import Video
from vcl.data.views import View
from vcl.seeds import derive_seed
from vcl.store.files import Files

FRAMES = 4
probe = partial(probe_videos, workers=1, time_limit=60)


def video_bytes(subject):
    """A real video whose pixels are decided by `subject`."""
    pixels = np.random.default_rng(derive_seed(subject)).integers(0, 256, (FRAMES, 32, 32, 3))
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="avi") as container:
        stream = container.add_stream("mpeg4", rate=10, width=32, height=32)
        for image in pixels.astype(np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return buffer.getvalue()


def write_videos(root, paths):
    """A different video at each path, under a folder or a URL."""
    files = Files(root)
    for path in paths:
        files.write(path, video_bytes(path))
    return files.url


def add(store, name, root, **options):
    return import_dataset(store, plan_import(store, name, str(root), **options), probe)


def add_list(store, root, text, name="list.csv", **options):
    """Import the videos that a list names, as a new version of `mine`."""
    file = Path(store.url).with_name(name)
    file.write_text(text)
    return add(store, "mine", root, format="csv", annotations=[str(file)], replace=True, **options)


def videos_of(dataset):
    """In the manifest's order."""
    columns = [column.name for column in fields(Video)]
    return [Video(*row) for row in dataset.videos.select(columns).iter_rows()]


def read_numbers(dataset, frames=4):
    """The numbers that each video's sampled frames show."""
    with ClipStream(dataset.root, None, 1) as stream:
        return frame_numbers(stream.read(videos_of(dataset), View(frames, 40)))


def touch(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return str(root)


def match(listing, root, paths):
    return match_files(listing, Source(root=root, paths=paths))


def stored(store, name, videos, **manifest):
    """A new version, from (path, class, subset, group) and optionally what the file holds."""
    rows = []
    for path, label, subset, group, *content in videos:
        content_hash = hashlib.sha256((content or [path])[0].encode()).hexdigest()
        rows.append((Video(path, content_hash, 8, 1000, "pyav"), label, subset, group))
    frame = manifests.to_rows(rows)
    texts = {label: readable(label) for label in frame["class"].unique()}
    manifest = manifests.Manifest(**{"root": "/videos", "format": "csv", "texts": texts} | manifest)
    manifests.write_version(store, name, len(manifests.versions(store, name)) + 1, manifest, frame)
    return open_dataset(store, name)


def grid(classes, per_class, subset="train", per_group=1):
    """Rows for `stored`, with as many videos in each class."""
    return [
        (f"{label}/{subset}{n}.mp4", label, subset, f"{label}-{subset}{n // per_group}")
        for label in classes
        for n in range(per_class)
    ]
