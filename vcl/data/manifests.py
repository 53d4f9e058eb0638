"""What the store keeps of a data set, under `datasets/NAME/`.

A version is `N.json`, created exclusively and last. It names a Parquet file with a row for each
video. Neither ever changes.
`N.removed` hides a version, and keeps its number from being used again.
"""

import hashlib
import io
import re
from collections.abc import Iterable
from dataclasses import fields
from operator import attrgetter

import polars as pl

from vcl.data.video import Excluded, Video
from vcl.errors import InputError
from vcl.store import paths
from vcl.store.records import Record
from vcl.store.store import Store, is_valid_name

SUBSETS = ("train", "val", "test", "unused")
COLUMNS = pl.Schema(
    {
        "path": pl.String(),
        "class": pl.String(),
        "subset": pl.String(),
        "group": pl.String(),
        "content_hash": pl.String(),
        "frames": pl.Int64(),
        "size": pl.Int64(),
        "decoder": pl.String(),
        "checksums": pl.Binary(),
        "start": pl.Float64(),
        "end": pl.Float64(),
        "source_hash": pl.String(),
        "first_frame": pl.Int64(),
        "keyframes": pl.List(pl.List(pl.Int64())),
        "frame_pattern": pl.String(),
        "frame_runs": pl.List(pl.List(pl.Int64())),
    }
)


class Manifest(Record):
    """All about one version of a data set but its rows."""

    root: str
    format: str
    texts: dict[str, str]
    """Each class and its readable text, fixed at import since prompts change results."""
    class_split: dict[str, list[str]] = {}
    tasks: list[list[str]] = []
    may_flip: bool = True
    excluded: list[Excluded] = []
    missing: dict[str, int] = {}
    """For each class, how many listed videos were not under the root."""
    empty_classes: list[str] = []
    """Listed classes that are left out, since none of their videos can be used."""
    moved_from: str | None = None
    """The root before `vcl data move`, which made this version."""
    rows: str = ""
    """The Parquet file, named by its SHA-256."""


def versions(store: Store, name: str, with_removed: bool = False) -> list[int]:
    """`with_removed` adds those whose records were kept for stored sweeps."""
    names = store.files.names(paths.dataset_folder(name))
    removed = set() if with_removed else _numbers(names, paths.REMOVED_NAME)
    return sorted(_numbers(names, paths.VERSION_NAME) - removed)


def removed_versions(store: Store, name: str) -> list[int]:
    return sorted(_numbers(store.files.names(paths.dataset_folder(name)), paths.REMOVED_NAME))


def _numbers(names: Iterable[str], pattern: str) -> set[int]:
    return {paths.leading_number(name) for name in names if re.fullmatch(pattern, name)}


def stored_names(store: Store) -> list[str]:
    """The data sets whose import has finished."""
    names = store.files.names(paths.DATASETS)
    return [name for name in names if is_valid_name(name) and versions(store, name)]


def read_manifest(store: Store, name: str, version: int) -> Manifest:
    path = paths.dataset_version(name, version)
    try:
        return Manifest.from_bytes(store.files.read(path))
    except ValueError as error:
        raise damaged(store, path) from error


def read_rows(store: Store, name: str, manifest: Manifest) -> pl.DataFrame:
    path = paths.dataset_rows(name, manifest.rows)
    try:
        content = store.files.read(path)
    except FileNotFoundError as error:
        raise damaged(store, path) from error
    if _file_name(content) != manifest.rows:
        raise damaged(store, path)
    return _with_all_columns(pl.read_parquet(content))


def _with_all_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Columns that came after the first release are null in its manifests."""
    return rows.select(
        (pl.col(name) if name in rows else pl.lit(None)).cast(kind).alias(name)
        for name, kind in COLUMNS.items()
    )


def to_rows(videos: Iterable[tuple[Video, str, str, str | None]]) -> pl.DataFrame:
    """From each video with its class, subset and group."""
    names = [column.name for column in fields(Video)]
    values = attrgetter(*names)
    rows = [(*values(video), *listed) for video, *listed in videos]
    schema = {name: COLUMNS[name] for name in (*names, "class", "subset", "group")}
    return pl.DataFrame(rows, schema=schema, orient="row").select(COLUMNS.names())


def write_version(
    store: Store, name: str, version: int, manifest: Manifest, videos: pl.DataFrame
) -> None:
    buffer = io.BytesIO()
    videos.write_parquet(buffer)
    rows = buffer.getvalue()
    manifest = manifest.model_copy(update={"rows": _file_name(rows)})
    store.initialise()
    store.files.write(paths.dataset_rows(name, manifest.rows), rows)
    if not store.files.create(paths.dataset_version(name, version), manifest.to_bytes()):
        raise InputError(
            f"Another import added {name}@{version} while this one ran. "
            f"See it with: vcl data show {name}"
        )


def _file_name(rows: bytes) -> str:
    return paths.table_name(hashlib.sha256(rows).hexdigest())


def damaged(store: Store, path: str) -> InputError:
    return InputError(
        f"{store.url}/{path} is damaged or missing. Restore it, or add the data set again with "
        "--replace: finished results still count if the videos are the same.",
        key="data.name",
    )
