"""Features in the store. A shard is the result of one encode step, for some hundred videos."""

import io
import math
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from vcl.data.cache import NodeCache
from vcl.features.kinds import Kind
from vcl.store import paths
from vcl.store.attempt import Attempt
from vcl.store.ledger import markers_starting_with
from vcl.store.records import Marker
from vcl.store.store import Store

_BYTES_IN_MEMORY = 64 * 2**20


def write_shard(attempt: Attempt, videos: Sequence[str], rows: Mapping[Kind, np.ndarray]) -> None:
    """`videos` are content hashes, and each kind has a row for each."""
    attempt.write_table("videos", pl.DataFrame({"video": videos}))
    for kind, array in rows.items():
        np.save(buffer := io.BytesIO(), array)
        attempt.write_output(paths.features_name(kind), buffer.getvalue())


class _Fetched(NamedTuple):
    offset: int
    row_shape: tuple[int, ...]


class Shards:
    """Those of one `Encoding.key`, as the store had them when this was made.

    A shard is fetched once, into a temporary file. So videos can be read in any order, with few
    requests and little memory.
    """

    def __init__(self, store: Store, key: str, cache: NodeCache | None = None) -> None:
        """`cache` spares a node's later steps the download."""
        self._store, self._cache = store, None if store.files.local else cache
        self.markers: list[Marker] = markers_starting_with(store, key)
        attempts = [Attempt.of(store, marker) for marker in self.markers]
        with ThreadPoolExecutor(16) as pool:
            tables = list(pool.map(lambda attempt: attempt.read_table("videos"), attempts))
        self._videos = {
            marker.step_id: table["video"]
            for marker, table in zip(self.markers, tables, strict=True)
        }
        self._places: dict[str, tuple[int, int]] = {}
        """Each video's shard and row. If two runs both encoded it, the first counts."""
        for shard, videos in enumerate(self._videos.values()):
            for row, video in enumerate(videos):
                self._places.setdefault(video, (shard, row))
        self._fetched: dict[tuple[int, Kind], _Fetched] = {}
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def __contains__(self, video: str) -> bool:
        return video in self._places

    def holding(self, videos: Sequence[str]) -> list[Marker]:
        shards = {self._places[video][0] for video in videos if video in self}
        return [self.markers[shard] for shard in sorted(shards)]

    def videos_in(self, shard: Marker) -> list[str]:
        return self._videos[shard.step_id].to_list()

    def read(self, kind: Kind, videos: Sequence[str]) -> np.ndarray:
        rows = []
        for shard, row in map(self._places.__getitem__, videos):
            offset, shape = self._fetched.get((shard, kind)) or self._fetch(shard, kind)
            size = math.prod(shape) * np.float32().nbytes
            self._file.seek(offset + row * size)
            rows.append(np.frombuffer(self._file.read(size), np.float32).reshape(shape))
        return np.stack(rows)

    def _fetch(self, shard: int, kind: Kind) -> _Fetched:
        attempt = Attempt.of(self._store, self.markers[shard])
        path = attempt.path(paths.features_name(kind))
        checksum, key = attempt.checksums.get(path), f"{self._store.url}/{path}"
        if (array := self._cache.get(key) if self._cache else None) is None:
            array = self._store.read(path, lambda content: np.load(io.BytesIO(content)), checksum)
            if self._cache:
                self._cache.put(key, array)
        self._fetched[shard, kind] = _Fetched(self._file.seek(0, io.SEEK_END), array.shape[1:])
        self._file.write(array.tobytes())
        return self._fetched[shard, kind]
