"""A store's shards of features, and whose they are. No stored sweep lists them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from vcl.data.catalog import open_dataset
from vcl.data.manifests import stored_names, versions
from vcl.data.shapes.actions import is_shapes
from vcl.errors import DamagedFile
from vcl.store import paths
from vcl.store.attempt import Attempt
from vcl.store.ledger import marker_names, newest_markers, read_markers
from vcl.store.records import Marker, Step
from vcl.store.store import Store


@dataclass(frozen=True)
class Shard:
    marker: Marker
    step: Step

    @property
    def key(self) -> str:
        """That of its set of features."""
        return self.step.id[: paths.FEATURES_KEY_LENGTH]

    @property
    def videos(self) -> list[str]:
        return self.step.inputs["videos"]


def is_shard(step_id: str) -> bool:
    return re.fullmatch(paths.SHARD_ID, step_id) is not None


def stored_shards(store: Store) -> list[Shard]:
    """In the order in which they finished."""

    def read(marker: Marker) -> Shard | None:
        try:
            return Shard(marker, Attempt.of(store, marker).read_provenance().step)
        except DamagedFile:
            if store.files.exists(marker.path):
                raise
            return None  # A prune has just removed it.

    newest = newest_markers(marker_names(store))
    markers = read_markers(store, [newest[step_id] for step_id in filter(is_shard, newest)])
    with ThreadPoolExecutor(16) as pool:
        return list(filter(None, pool.map(read, sorted(markers, key=lambda each: each.finished))))


def shards_for(store: Store, shards: Sequence[Shard], steps: Iterable[Step]) -> list[Shard]:
    """Those of the steps' data sets by the steps' backbones, in any view and precision.

    That is more than the steps read, but telling which they do would need their plug-ins' code.
    """
    datasets = defaultdict(set)
    for step in steps:
        datasets[step.weights].add(step.dataset)
    encoded_by = {shard.step.weights for shard in shards}
    videos = {weights: _videos_in(store, datasets[weights]) for weights in encoded_by}
    return [shard for shard in shards if not videos[shard.step.weights].isdisjoint(shard.videos)]


def unused_shards(store: Store, shards: Sequence[Shard]) -> list[Shard]:
    """Those with no video of a data set that is added, in any of its versions."""
    added = {f"{name}@{number}" for name in stored_names(store) for number in versions(store, name)}
    built_in = filter(is_shapes, {shard.step.dataset.partition("@")[0] for shard in shards})
    videos = _videos_in(store, added.union(built_in))
    return [shard for shard in shards if videos.isdisjoint(shard.videos)]


def _videos_in(store: Store, datasets: Iterable[str]) -> set[str]:
    tables = (open_dataset(store, reference).videos for reference in datasets)
    return {video for table in tables for video in table["content_hash"]}
