"""From a name to a data set: one in the store, a benchmark not yet added, or `shapes`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import polars as pl

from vcl.data import manifests
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import has_mirror_pair, readable
from vcl.data.manifests import COLUMNS, Manifest
from vcl.data.shapes import actions
from vcl.errors import InputError, did_you_mean
from vcl.store import paths
from vcl.store.store import Store, is_valid_name


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    version: int | None
    """None for a benchmark that is not added: its classes are known, but it has no videos."""
    manifest: Manifest = field(repr=False)
    load_videos: Callable[[], pl.DataFrame] = field(repr=False)
    pools: dict[tuple[Any, ...], Any] = field(default_factory=dict, repr=False)
    """Pools made so far. A plan asks for the same few in every cell."""

    @property
    def added(self) -> bool:
        return self.version is not None

    @property
    def reference(self) -> str:
        """What `open_dataset` takes to open exactly this version."""
        return f"{self.name}@{self.version}" if self.added else self.name

    @property
    def add_command(self) -> str:
        benchmark = BENCHMARKS.get(self.name)
        return benchmark.add_command if benchmark else f"vcl data add {self.name} ROOT"

    @property
    def add_advice(self) -> str:
        return f"{self.add_command} (docs/benchmarks.md says where to download it)"

    @property
    def root(self) -> str:
        return self.manifest.root

    @cached_property
    def may_flip(self) -> bool:
        return self.manifest.may_flip and not has_mirror_pair(self.texts.values())

    @property
    def classes(self) -> list[str]:
        # Code points sort as their UTF-8 bytes do.
        return sorted(self.manifest.texts)

    @cached_property
    def class_split(self) -> dict[str, list[str]]:
        """The sorted classes of each few-shot split. Empty if the data set has no such split."""
        return {split: sorted(names) for split, names in self.manifest.class_split.items()}

    @property
    def texts(self) -> dict[str, str]:
        return self.manifest.texts

    @cached_property
    def videos(self) -> pl.DataFrame:
        """A row for each video, with the columns in `manifests.COLUMNS`."""
        return self.load_videos()


def open_dataset(store: Store, reference: str) -> Dataset:
    """Open `NAME`, at its latest version, or `NAME@1`, which a removal may have only hidden."""
    name, pinned, wanted = reference.partition("@")
    if actions.is_shapes(name):
        known = [actions.VERSION]
    else:
        known = manifests.versions(store, name, bool(pinned)) if is_valid_name(name) else []
    if not known:
        if name in BENCHMARKS and not pinned:
            return _benchmark(name)
        raise _unknown(store, reference, name)
    if pinned and wanted not in map(str, known):
        choices = ", ".join(f"{name}@{version}" for version in known)
        raise InputError(f"{name} has no version {wanted!r}. It has {choices}.", key="data.name")
    if actions.is_shapes(name):
        return _shapes(name)
    version = int(wanted) if pinned else known[-1]
    manifest = manifests.read_manifest(store, name, version)
    return Dataset(name, version, manifest, lambda: manifests.read_rows(store, name, manifest))


def count_unchecked_reads(store: Store, reference: str) -> int:
    """How many videos the first release read with decord, whose frames it did not check."""
    unchecked = pl.col("decoder").eq("decord") & pl.col("checksums").is_null()
    return open_dataset(store, reference).videos.filter(unchecked).height


@cache
def _benchmark(name: str) -> Dataset:
    benchmark = BENCHMARKS[name]
    manifest = Manifest(
        root="",
        format=benchmark.format,
        texts={label: readable(label) for label in benchmark.classes},
        class_split=benchmark.class_split,
        tasks=benchmark.tasks,
        may_flip=benchmark.may_flip,
    )
    return Dataset(name, None, manifest, COLUMNS.to_frame)


@cache
def _shapes(name: str) -> Dataset:
    def load_videos() -> pl.DataFrame:
        return manifests.to_rows((*listed, None) for listed in actions.listing(name))

    manifest = Manifest(
        root=f"shapes://{name}",
        format="generated",
        texts={label: readable(label) for split in actions.CLASS_SPLIT.values() for label in split},
        class_split=actions.CLASS_SPLIT,
        may_flip=False,
    )
    return Dataset(name, actions.VERSION, manifest, load_videos)


def _unknown(store: Store, reference: str, name: str) -> InputError:
    folder = paths.dataset_folder(name)
    if is_valid_name(name) and manifests.removed_versions(store, name):
        return InputError(
            f"{name} was removed from {store.url}. To add it again: vcl data add {name} ROOT",
            key="data.name",
        )
    if is_valid_name(name) and store.files.names(folder, pattern=paths.ROWS_NAME):
        version = reference.partition("@")[2] or 1
        return manifests.damaged(store, paths.dataset_version(name, version))
    if name in BENCHMARKS:
        advice = f" Add it with: {_benchmark(name).add_advice}"
    else:
        advice = did_you_mean(name, ["shapes", *BENCHMARKS, *manifests.stored_names(store)]) or (
            " `vcl data list` shows what there is, and `vcl data add NAME ROOT` adds one."
        )
    return InputError(
        f"The store {store.url} has no data set {reference}.{advice}", key="data.name"
    )
