"""What a store knows about its steps, read in a handful of requests."""

import contextlib
import gzip
import json
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from vcl.errors import InputError
from vcl.store.records import Failure, Heartbeat, Marker, Record, step_key
from vcl.store.store import Store

Status = Literal["done", "failed", "running", "missing", "stopped", "outdated"]
R = TypeVar("R", bound=Record)

HEARTBEAT_SECONDS = 10.0
HEARTBEAT_EXPIRY = 6 * HEARTBEAT_SECONDS
_INDEX_FROM = 100


@dataclass(frozen=True)
class StepState:
    status: Status
    marker: Marker | None = None
    """The result if `done`. Otherwise an outdated one, where there is any."""
    failure: Failure | None = None
    heartbeat: Heartbeat | None = None


def _generations(names: list[str]) -> dict[str, str]:
    """For each step, the name of its newest marker."""
    parts = [name.split(".") for name in names]
    markers = [part for part in parts if len(part) == 3 and part[1].isdigit()]
    return {part[0]: ".".join(part) for part in sorted(markers, key=lambda part: int(part[1]))}


def read_marker(store: Store, step_id: str) -> Marker | None:
    """One step's newest marker, without listing the whole store."""
    name = _generations(store.files.names("done", prefix=f"{step_id}.")).get(step_id)
    return _marker(store, name, store.files.read(f"done/{name}")) if name else None


def read_failures(store: Store, step_id: str) -> dict[str, Failure]:
    """One step's failures, by attempt."""
    names = filter(_is_record, store.files.names("failures", prefix=f"{step_id}."))
    contents = store.files.read_many([f"failures/{name}" for name in names])
    return {failure.attempt: failure for failure in _readable(Failure, contents)}


class Ledger:
    """A snapshot of the store. Make a new one to see later writes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._time = time.time()
        # A step writes its marker and then drops its heartbeat, so list in the other order.
        self._heartbeat_names = store.files.names("heartbeats")
        self._marker_names = _generations(store.files.names("done"))
        self._markers: dict[str, Marker] = {}

    @property
    def finished(self) -> list[str]:
        """The id of every step that has a marker."""
        return list(self._marker_names)

    def states(self, step_ids: list[str]) -> dict[str, StepState]:
        """Ask for many steps at once: what no index holds is then fetched concurrently."""
        self._fetch([self._closest_finished(step_id) for step_id in step_ids])
        return {step_id: self._state(step_id) for step_id in step_ids}

    def last_heartbeat(self, step_id: str) -> Heartbeat | None:
        """However old. If the step is not running, its worker was lost at about this point."""
        return self._heartbeats.get(step_id)

    def write_index(self) -> None:
        """Pack the markers that no index holds into one file, to spare readers a request each."""
        loose = [name for name in self._marker_names.values() if name not in self._index]
        if len(loose) >= _INDEX_FROM:
            contents = self.store.files.read_many([f"done/{name}" for name in loose])
            packed = {}
            for name, content in zip(loose, contents, strict=True):
                # A damaged marker must not outlive its mending here.
                if any(_readable(Marker, [content])):
                    packed[name] = content.decode()
            path = f"index/{uuid.uuid4().hex}.json.gz"
            self.store.files.write(path, gzip.compress(json.dumps(packed).encode()))

    def _state(self, step_id: str) -> StepState:
        marker = self._markers.get(self._closest_finished(step_id) or "")
        if marker and marker.step_id == step_id and self._is_current(marker):
            return StepState("done", marker)
        heartbeat, failure = self._heartbeats.get(step_id), self._failures.get(step_id)
        if heartbeat and self._time - heartbeat.time < HEARTBEAT_EXPIRY:
            return StepState("running", marker, heartbeat=heartbeat)
        if failure and not (marker and marker.attempt > failure.attempt):
            return StepState(failure.status, marker, failure)
        return StepState("outdated" if marker else "missing", marker)

    def _is_current(self, marker: Marker) -> bool:
        """False once a training that the result came from has been redone."""
        if marker.parent is None:
            return True
        self._fetch([marker.parent])
        parent = self._markers.get(marker.parent)
        return bool(parent and parent.attempt == marker.parent_attempt and self._is_current(parent))

    def _closest_finished(self, step_id: str) -> str | None:
        return step_id if step_id in self._marker_names else self._by_key.get(step_key(step_id))

    def _fetch(self, step_ids: list[str | None]) -> None:
        names = {
            self._marker_names[step_id]
            for step_id in step_ids
            if step_id and step_id in self._marker_names and step_id not in self._markers
        }
        indexed = names & self._index.keys() if len(names) >= _INDEX_FROM else set()
        loose = list(names - indexed)
        read = self.store.files.read_many([f"done/{name}" for name in loose])
        contents = {name: self._index[name].encode() for name in indexed}
        for name, content in (contents | dict(zip(loose, read, strict=True))).items():
            marker = _marker(self.store, name, content)
            self._markers[marker.step_id] = marker

    @cached_property
    def _by_key(self) -> dict[str, str]:
        by_revision = sorted(self._marker_names, key=lambda step_id: (len(step_id), step_id))
        return {step_key(step_id): step_id for step_id in by_revision}

    @cached_property
    def _index(self) -> dict[str, str]:
        names = [name for name in self.store.files.names("index") if name.endswith(".json.gz")]
        index: dict[str, str] = {}
        for pack in self.store.files.read_many([f"index/{name}" for name in names]):
            # An index only holds copies, so a damaged one costs nothing but requests.
            with contextlib.suppress(ValueError, EOFError, gzip.BadGzipFile, zlib.error):
                index |= json.loads(gzip.decompress(pack))
        return index

    @cached_property
    def _heartbeats(self) -> dict[str, Heartbeat]:
        contents = []
        for name in filter(_is_record, self._heartbeat_names):
            with contextlib.suppress(FileNotFoundError):
                contents.append(self.store.files.read(f"heartbeats/{name}"))
        heartbeats = _readable(Heartbeat, contents)
        return {each.step_id: each for each in sorted(heartbeats, key=lambda each: each.time)}

    @cached_property
    def _failures(self) -> dict[str, Failure]:
        names = filter(_is_record, self.store.files.names("failures"))
        newest = {name.partition(".")[0]: f"failures/{name}" for name in names}
        failures = _readable(Failure, self.store.files.read_many(list(newest.values())))
        return {failure.step_id: failure for failure in failures}


def _marker(store: Store, name: str, content: bytes) -> Marker:
    try:
        return Marker.from_bytes(content)
    except ValueError as error:
        raise InputError(
            f"{store.url}/done/{name} is damaged. Restore it, or delete it and the folder "
            f"{store.url}/index, and the step will run again."
        ) from error


def _readable(kind: type[R], contents: Iterable[bytes]) -> Iterator[R]:
    """A node that loses power may leave an empty file."""
    for content in contents:
        try:
            yield kind.from_bytes(content)
        except ValueError:
            continue


def _is_record(name: str) -> bool:
    # A store that has been through a Mac or a zip file gains hidden files.
    return name.endswith(".json") and not name.startswith(".")
