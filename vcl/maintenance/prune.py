"""`vcl store prune`: finds the files that no result needs, and deletes them."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from vcl.errors import DamagedFile
from vcl.maintenance.activity import Demand, running_ids
from vcl.maintenance.inventory import Inventory, StoredFile
from vcl.maintenance.stored_features import is_shard, shards_for, stored_shards, unused_shards
from vcl.store import paths
from vcl.store.attempt import Attempt, attempts_at
from vcl.store.cancellations import KEPT_SECONDS
from vcl.store.claims import read_runs
from vcl.store.ledger import Ledger, marker_names, read_markers
from vcl.store.records import Marker
from vcl.store.store import Store

CHECKPOINTS, LOSERS, WEIGHTS = "Abandoned checkpoints", "Losing attempts", "Weights"
HEARTBEATS, SCRATCH, PARTIALS = "Expired heartbeats", "Stale scratch", "Half-written files"
STAGES, SUBMISSIONS = "Shared stages", "Old submissions"
FEATURES, UNFINISHED_SHARDS = "Features", "Unfinished shards"
_IN_FLIGHT_SECONDS = 3600
"""A copy or a stalled worker has no heartbeat, and may yet write a marker for what it has left."""


class Prune:
    """Making one deletes nothing.

    Files are listed before heartbeats and markers are read. So a file that is written later is
    never deleted, and an attempt that finishes meanwhile is seen as running or as finished.
    """

    def __init__(self, store: Store, days: float) -> None:
        """Work is abandoned after `days` with no write."""
        self._store, self._inventory = store, (inventory := Inventory(store))
        self._cutoff = inventory.time - days * 86_400
        running = running_ids(store)
        self._markers = _all_markers(store)
        self._states = Ledger(store).states(list(inventory.attempts))
        with ThreadPoolExecutor(16) as pool:
            idle = sorted(inventory.attempts.keys() - running)
            self._waste = dict(zip(idle, pool.map(self._waste_of, idle), strict=True))
        self._strays = self._find_strays()
        self._trainings: list[Marker] = []
        self._shards: list[Marker] = []

    @property
    def by_reason(self) -> dict[str, list[StoredFile]]:
        groups = defaultdict(list)
        for waste in (*self._waste.values(), self._strays):
            for file, reason in waste.items():
                groups[reason].append(file)
        return groups

    def add_weights(self, only: Collection[str] | None) -> int:
        """Those of all trainings, or `only` of some. Returns how many stay, as they are needed."""
        staying = set()
        for step_id, markers in self._markers.items():
            if only is not None and step_id not in only:
                continue
            present = self._inventory.of_steps([step_id])
            for marker in markers:
                files = [file for file in present if file.path in marker.weights]
                if files and (step_id in self._demand.trainings or step_id not in self._waste):
                    staying.add(step_id)
                elif files:
                    self._trainings.append(marker)
                    self._waste[step_id] |= dict.fromkeys(files, WEIGHTS)
        return len(staying)

    def add_features(self, only: Collection[str] | None, unused: bool = False) -> int:
        """All shards, `only` some, or the `unused`. Returns how many stay, as they are needed."""
        store, shards = self._store, stored_shards(self._store)
        shards = [shard for shard in shards if only is None or shard.step.id in only]
        shards = unused_shards(store, shards) if unused else shards
        needed = {shard.step.id for shard in shards_for(store, shards, self._demand.steps)}
        needed |= {shard.step.id for shard in shards} - self._waste.keys()
        for step_id in {shard.step.id for shard in shards} - needed:
            self._shards += self._markers[step_id]
            for marker in self._markers[step_id]:
                files = self._inventory.attempts[step_id].get(marker.attempt, [])
                self._waste[step_id] |= dict.fromkeys(files, FEATURES)
        return len(needed)

    def carry_out(self) -> None:
        files = self._store.files
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda it: Attempt.of(self._store, it).mark_pruned(), self._trainings))
            # Markers first, so that no run is sent to a shard whose files are gone.
            list(pool.map(files.delete, (marker.path for marker in self._shards)))
            list(pool.map(self._clean, self._waste))
            list(pool.map(files.delete, (file.path for file in self._strays)))
        for name, scratch in self._inventory.by_folder(paths.SCRATCH).items():
            if scratch[0] in self._strays:
                files.delete_empty_folders(f"{paths.SCRATCH}/{name}")

    @cached_property
    def _demand(self) -> Demand:
        return Demand(self._store, self._inventory, self._is_recent)

    def _is_recent(self, files: Iterable[StoredFile]) -> bool:
        return any(file.modified > self._cutoff for file in files)

    def _is_stale(self, files: Iterable[StoredFile]) -> bool:
        cutoff = min(self._cutoff, self._inventory.time - _IN_FLIGHT_SECONDS)
        return all(file.modified <= cutoff for file in files)

    def _waste_of(self, step_id: str) -> dict[StoredFile, str]:
        """Each file with the reason to delete it."""
        markers, failure = self._markers[step_id], self._states[step_id].failure
        outputs = {path for marker in markers for path in (*marker.weights, *marker.checksums)}
        # A resumed training's first tasks have their weights in an earlier attempt's folder.
        counted = {it for marker in markers for it in marker.attempts}
        counted |= {paths.attempt_of(path) for path in outputs}
        all_files, waste = self._inventory.of_steps([step_id]), {}
        in_use, stale = self._is_recent(all_files), self._is_stale(all_files)
        for name, files in self._inventory.attempts[step_id].items():
            attempt = Attempt(self._store, step_id, name)
            settled = name in counted or self._has_lost(attempt)
            if not settled and in_use:
                continue
            has_failed = failure and failure.attempt == name
            keeps_logs = name in counted or not settled or has_failed
            # A shard's videos may be cut otherwise next time, so that no attempt ever replaces it.
            is_left_over = is_shard(step_id) and stale and not settled
            for file in (it for it in files if it.path not in outputs):
                if file.path == attempt.flag(paths.HEARTBEATS):
                    waste[file] = HEARTBEATS
                elif not keeps_logs:
                    waste[file] = LOSERS
                elif file.kind == "Checkpoints" or (file.kind == "Weights" and stale):
                    waste[file] = CHECKPOINTS
                elif is_left_over and (file.kind == "Features" or not has_failed):
                    waste[file] = UNFINISHED_SHARDS
        return waste

    def _has_lost(self, attempt: Attempt) -> bool:
        """Whether another attempt has finished its generation. None can then resume from it."""
        if markers := self._markers[attempt.step_id]:
            with contextlib.suppress(DamagedFile):
                return attempt.read_provenance().generation <= max(it.generation for it in markers)
        return False

    def _find_strays(self) -> dict[StoredFile, str]:
        taken = {file for waste in self._waste.values() for file in waste}
        stale = [file for file in self._inventory.files if self._is_stale([file])]
        partials = (file for file in stale if file.matches(paths.HALF_WRITTEN_PATH))
        strays = {file: PARTIALS for file in partials if file not in taken}
        strays |= {file: STAGES for file in stale if file.matches(paths.SHARED_STAGE_PATH)}
        for name, files in self._inventory.by_folder(paths.SCRATCH).items():
            if re.fullmatch(paths.SCRATCH_NAME, name) and self._is_stale(files):
                strays |= dict.fromkeys(files, SCRATCH)
        return strays | dict.fromkeys(self._old_submissions(stale), SUBMISSIONS)

    def _old_submissions(self, stale: Iterable[StoredFile]) -> list[StoredFile]:
        """A job may wait unseen in a queue, so its record stays as long as a cancellation does."""
        runs = (run for run in read_runs(self._store) if run.is_alive)
        live = {paths.submission(str(run.submitted)) for run in runs}
        old = (file for file in stale if file.modified < self._inventory.time - KEPT_SECONDS)
        return [
            file for file in old if file.matches(paths.SUBMISSION_PATH) and file.path not in live
        ]

    def _clean(self, step_id: str) -> None:
        """In an order that leaves the step whole wherever it is cut short."""
        if not (waste := self._waste[step_id]):
            return
        files, known = self._store.files, self._inventory.attempts[step_id]
        # A checkpoint names the weights of earlier tasks, so it goes before them.
        for file in (it for it in waste if it.kind == "Checkpoints"):
            files.delete(file.path)
        # A new attempt writes its provenance before it looks for checkpoints. So one that found any
        # is seen here, and keeps the weights that they name.
        attempts = attempts_at(self._store, step_id)
        if any(attempt.name not in known and attempt.has_begun() for attempt in attempts):
            return
        # A failure goes before its log, and last goes the provenance, which shows who has lost.
        for file in sorted(
            waste, key=lambda file: (file.path.endswith(paths.PROVENANCE), file.path)
        ):
            files.delete(file.path)
        for name in (name for name in known if not waste.keys().isdisjoint(known[name])):
            files.delete_empty_folders(paths.attempt_folder(step_id, name))


def _all_markers(store: Store) -> dict[str, list[Marker]]:
    """Those of every generation, by step. A damaged one stops the prune."""
    markers = defaultdict(list)
    for marker in read_markers(store, marker_names(store)):
        markers[marker.step_id].append(marker)
    return markers
