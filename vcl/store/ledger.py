"""What a store knows about its steps, read in a handful of requests."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from vcl.errors import InputError
from vcl.store import index, paths
from vcl.store.attempt import find_step
from vcl.store.records import Failure, Heartbeat, Marker, Record, step_key
from vcl.store.store import Store

Status = Literal["done", "failed", "running", "missing", "stopped", "outdated"]
R = TypeVar("R", bound=Record)

REVISED = "its method has been revised"
HEARTBEAT_SECONDS = 10.0
HEARTBEAT_EXPIRY = 6 * HEARTBEAT_SECONDS


@dataclass(frozen=True)
class StepState:
    status: Status
    marker: Marker | None = None
    """The result if `done`. Otherwise an outdated one, where there is any."""
    failure: Failure | None = None
    heartbeat: Heartbeat | None = None
    reason: str | None = None
    """Why it is `outdated`."""


def newest_markers(names: Iterable[str]) -> dict[str, str]:
    """For each step, the name of its newest generation's."""
    return {paths.step_of(name): name for name in sorted(names, key=paths.generation_of)}


def marker_names(store: Store, prefix: str = "") -> list[str]:
    return store.files.names(paths.DONE, prefix, paths.MARKER_NAME)


def read_markers(store: Store, names: Iterable[str]) -> list[Marker]:
    """One that a prune or a repair has removed since it was listed is left out."""
    contents = store.files.read_present([f"{paths.DONE}/{name}" for name in names])
    return [store.parse(path, content, Marker.from_bytes) for path, content in contents.items()]


def read_marker(store: Store, step_id: str) -> Marker | None:
    """One step's newest marker, without listing the whole store."""
    return next(iter(markers_starting_with(store, paths.step_prefix(step_id))), None)


def read_generations(store: Store, step_id: str) -> list[Marker]:
    return read_markers(store, marker_names(store, paths.step_prefix(step_id)))


def markers_starting_with(store: Store, prefix: str) -> list[Marker]:
    """The newest of each step whose id does, in the order in which they finished."""
    markers = read_markers(store, newest_markers(marker_names(store, prefix)).values())
    return sorted(markers, key=lambda marker: (marker.finished, marker.step_id))


def finished_marker(store: Store, prefix: str) -> Marker:
    """That of the one step whose id starts with `prefix`."""
    step_id = find_step(store, prefix)
    marker = read_marker(store, step_id)
    if marker is None:
        raise InputError(f"The step {step_id} has not finished. `vcl logs {step_id}` says why.")
    return marker


def read_failures(store: Store, step_id: str) -> dict[str, Failure]:
    """One step's failures, by attempt."""
    names = store.files.names(paths.FAILURES, paths.step_prefix(step_id), paths.FLAG_NAME)
    return {flag.attempt: flag for flag in read_flags(store, paths.FAILURES, names, Failure)}


class Ledger:
    """A snapshot of the store. Make a new one to see later writes."""

    def __init__(self, store: Store, only: Iterable[str] | None = None) -> None:
        """`only` is a few steps with their parents, to spare listing all of a large store."""
        self.store = store
        self._prefixes = [""] if only is None else [step_key(step_id) for step_id in only]
        self._time = time.time()
        # A step writes its marker and then drops its heartbeat, so list in the other order.
        self._heartbeat_names = _by_step(
            store.files.names(paths.HEARTBEATS, pattern=paths.FLAG_NAME)
        )
        self._etags = self._list(paths.DONE, paths.MARKER_NAME)
        self._marker_names = newest_markers(self._etags)
        self._markers: dict[str, Marker] = {}
        self._heartbeats: dict[str, Heartbeat] = {}
        self._failures: dict[str, Failure] = {}
        self._flags_fetched: set[str] = set()

    @property
    def finished(self) -> list[str]:
        """The id of every step that has a marker."""
        return list(self._marker_names)

    def live_heartbeats(self) -> list[Heartbeat]:
        """Those of the whole store."""
        names = [name for names in self._heartbeat_names.values() for name in names]
        beats = read_flags(self.store, paths.HEARTBEATS, names, Heartbeat)
        return [beat for beat in beats if self._time - beat.time < HEARTBEAT_EXPIRY]

    def states(self, step_ids: list[str], void: Mapping[str, str] = {}) -> dict[str, StepState]:
        """Ask for many steps at once: what no index holds is then fetched concurrently.

        `void` has the steps whose results do not count, each with the reason.
        """
        self._fetch([self._closest_finished(step_id) for step_id in step_ids])
        self._fetch_flags([step_id for step_id in step_ids if self._why_not_done(step_id, void)])
        return {step_id: self._state(step_id, void) for step_id in step_ids}

    def last_heartbeat(self, step_id: str) -> Heartbeat | None:
        """Of a step that `states` was asked for, however old.

        If the step is not running, its worker was lost at about this point.
        """
        return self._heartbeats.get(step_id)

    def is_pruned(self, marker: Marker) -> bool:
        """Whether a training's weights have been removed."""
        return paths.flag_name(marker.step_id, marker.attempt) in self._pruned_names

    def write_index(self) -> None:
        index.write_index(self.store, {it: self._etags[it] for it in self._marker_names.values()})

    def _list(self, folder: str, pattern: str) -> dict[str, str | None]:
        found = (self.store.files.versions(folder, prefix, pattern) for prefix in self._prefixes)
        return {name: version for each in found for name, version in each.items()}

    def _state(self, step_id: str, void: Mapping[str, str]) -> StepState:
        marker = self._markers.get(self._closest_finished(step_id) or "")
        if not (reason := self._why_not_done(step_id, void)):
            return StepState("done", marker)
        heartbeat, failure = self._heartbeats.get(step_id), self._failures.get(step_id)
        if heartbeat and self._time - heartbeat.time < HEARTBEAT_EXPIRY:
            return StepState("running", marker, heartbeat=heartbeat)
        if failure and not (marker and marker.attempt > failure.attempt):
            return StepState(failure.status, marker, failure)
        return StepState("outdated", marker, reason=reason) if marker else StepState("missing")

    def _why_not_done(self, step_id: str, void: Mapping[str, str]) -> str | None:
        marker = self._markers.get(step_id)
        if marker is None:
            return REVISED
        if step_id in void or marker.parent is None:
            return void.get(step_id)
        self._fetch([marker.parent])
        parent = self._markers.get(marker.parent)
        if parent is None or marker.parent_attempt not in parent.attempts:
            return "its training has been redone"
        return self._why_not_done(marker.parent, void)

    def _closest_finished(self, step_id: str) -> str | None:
        return step_id if step_id in self._marker_names else self._by_key.get(step_key(step_id))

    def _fetch(self, step_ids: list[str | None]) -> None:
        names = {
            self._marker_names[step_id]
            for step_id in step_ids
            if step_id and step_id in self._marker_names and step_id not in self._markers
        }
        indexed = self._index if len(names) >= index.WORTHWHILE else {}
        markers = read_markers(self.store, names - indexed.keys()) + [
            self.store.parse(f"{paths.DONE}/{name}", indexed[name], Marker.from_bytes)
            for name in names & indexed.keys()
        ]
        self._markers |= {marker.step_id: marker for marker in markers}

    def _fetch_flags(self, step_ids: list[str]) -> None:
        step_ids = [step_id for step_id in step_ids if step_id not in self._flags_fetched]
        self._flags_fetched.update(step_ids)
        names = [name for step_id in step_ids for name in self._heartbeat_names[step_id]]
        heartbeats = read_flags(self.store, paths.HEARTBEATS, names, Heartbeat)
        self._heartbeats |= {it.step_id: it for it in sorted(heartbeats, key=lambda it: it.time)}
        newest = [name for step_id in step_ids for name in self._failure_names[step_id][-1:]]
        failures = read_flags(self.store, paths.FAILURES, newest, Failure)
        self._failures |= {failure.step_id: failure for failure in failures}

    @cached_property
    def _by_key(self) -> dict[str, str]:
        by_revision = sorted(self._marker_names, key=lambda step_id: (len(step_id), step_id))
        return {step_key(step_id): step_id for step_id in by_revision}

    @cached_property
    def _index(self) -> dict[str, bytes]:
        return index.read_index(self.store, self._etags)

    @cached_property
    def _pruned_names(self) -> set[str]:
        return set(self._list(paths.PRUNED, paths.FLAG_NAME))

    @cached_property
    def _failure_names(self) -> dict[str, list[str]]:
        return _by_step(sorted(self._list(paths.FAILURES, paths.FLAG_NAME)))


def _by_step(names: list[str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name in names:
        grouped[paths.step_of(name)].append(name)
    return grouped


def read_flags(store: Store, folder: str, names: list[str], kind: type[R]) -> list[R]:
    """A heartbeat may be gone by now, and a node that loses power may leave an empty file."""

    def read(name: str) -> R | None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return kind.from_bytes(store.files.read(f"{folder}/{name}"))
        return None

    with ThreadPoolExecutor(16) as pool:
        return [flag for flag in pool.map(read, names) if flag]
