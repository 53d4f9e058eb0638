"""Videos are known by their content, so an old version of a data set follows them as they move."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import polars as pl

from vcl.data import manifests
from vcl.data.catalog import Dataset, open_dataset
from vcl.data.frame_files import FrameFiles
from vcl.data.video import Video
from vcl.errors import InputError
from vcl.store.files import Files
from vcl.store.store import Store

_OF_THE_FILE = [column.name for column in fields(Video) if column.name != "content_hash"]


def locate_dataset(store: Store, reference: str) -> Dataset:
    """Its own videos, classes and splits, read from the newest place that has them all."""
    dataset = open_dataset(store, reference)
    for later in _later_versions(store, dataset):
        videos = dataset.videos
        if videos["content_hash"].is_in(later.videos["content_hash"].implode()).all():
            dataset = _changed(dataset, later.root, _updated(videos, later, _OF_THE_FILE))
        elif later.manifest.moved_from == dataset.root:
            dataset = _changed(dataset, later.root, videos)
    return dataset


def as_known_now(store: Store, dataset: Dataset) -> Dataset:
    """For reports: with the path and the source group that each video was last given."""
    for later in _later_versions(store, dataset):
        dataset = _changed(dataset, later.root, _updated(dataset.videos, later, ["path", "group"]))
    return dataset


def move_dataset(store: Store, name: str, root: str) -> Dataset:
    """Adds a version with the same rows. Each file's content is checked whenever it is read."""
    store.check_exists()
    dataset, files = open_dataset(store, name), Files(root)
    if "@" in name or not manifests.versions(store, name):
        raise InputError(f"{name} cannot be moved. Name a data set that `vcl data add` has added.")
    if files.url == dataset.root:
        return dataset
    _check_present(dataset, files)
    version = max(manifests.versions(store, name) + manifests.removed_versions(store, name)) + 1
    manifest = dataset.manifest.model_copy(update={"root": files.url, "moved_from": dataset.root})
    manifests.write_version(store, name, version, manifest, dataset.videos)
    return open_dataset(store, f"{name}@{version}")


def _later_versions(store: Store, dataset: Dataset) -> list[Dataset]:
    versions = manifests.versions(store, dataset.name) if dataset.version else []
    later = [version for version in versions if version > (dataset.version or 0)]
    return [open_dataset(store, f"{dataset.name}@{version}") for version in later]


def _updated(videos: pl.DataFrame, later: Dataset, columns: list[str]) -> pl.DataFrame:
    """Of a video's copies, the one that has kept its path counts, or else the first."""
    known = later.videos.with_columns(former_path="path")
    rows = videos.with_columns(former_path="path")
    for keys in (["content_hash"], ["content_hash", "former_path"]):
        newer = known.unique(keys, keep="first").select(*keys, *columns)
        rows = rows.update(newer, on=keys, include_nulls=True)
    return rows.drop("former_path")


def _changed(dataset: Dataset, root: str, videos: pl.DataFrame) -> Dataset:
    manifest = dataset.manifest.model_copy(update={"root": root})
    return Dataset(dataset.name, dataset.version, manifest, lambda: videos)


def _check_present(dataset: Dataset, files: Files) -> None:
    def is_there(path: str, size: int, pattern: str | None, runs: list[list[int]]) -> bool:
        if pattern is not None:
            return files.exists(f"{path}/{FrameFiles(pattern, runs).names()[-1]}")
        return files.exists(path) and files.size(path) == size

    rows = dataset.videos.select("path", "size", "frame_pattern", "frame_runs")
    rows = rows.unique("path", maintain_order=True)
    with ThreadPoolExecutor(32) as pool:
        # In parts, so that a mistyped root is refused at once.
        for part in rows.iter_slices(1000):
            found = pl.Series(pool.map(lambda row: is_there(*row), part.rows()))
            if not found.all():
                raise InputError(
                    f"{files.url}/{part['path'].filter(~found)[0]} is missing or has another size, "
                    f"so {dataset.name} was not moved. ROOT must hold its videos under the same "
                    "paths. If those have changed, use `vcl data add --replace`."
                )
