"""Merges steps into another store. A result that is there already stays the one that counts."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from vcl.errors import DamagedFile
from vcl.features.shards import Shards
from vcl.maintenance.copy_files import FileCopier
from vcl.maintenance.stored_features import Shard, shards_for, stored_shards
from vcl.planning.outdated import step_states
from vcl.planning.plan import Plan
from vcl.store import paths
from vcl.store.attempt import Attempt
from vcl.store.ledger import Ledger, read_marker
from vcl.store.records import Failure, Marker

Outcome = Literal["copied", "present", "unmatched", "unfinished"]


class StepCopier:
    """It copies the results that count at the moment that it is made."""

    def __init__(self, files: FileCopier, plans: Sequence[Plan], weights: bool) -> None:
        self._files, self._weights = files, weights
        self._source, self._target = files.source, files.target
        self._steps = {step.id: step for plan in plans for step in plan.steps.values()}
        self._trials = {step_id for plan in plans if plan.search for step_id in plan.steps}
        ledger = Ledger(self._source)
        self._ours = {
            key: state for plan in plans for key, state in step_states(plan, ledger).items()
        }
        self._theirs = Ledger(self._target).states(list(self._steps))

    def datasets(self) -> set[str]:
        """Also those that the steps ran on, which may have had another name or version."""
        done = [it.marker for it in self._ours.values() if it.marker and it.status == "done"]
        with ThreadPoolExecutor(16) as pool:
            ran = pool.map(lambda it: Attempt.of(self._source, it).read_provenance().step, done)
            return {step.dataset for step in (*self._steps.values(), *ran)}

    def copy(self) -> Counter[Outcome]:
        depths: dict[str | None, int] = {None: 0}
        levels = defaultdict(list)
        for step in self._steps.values():
            depths[step.id] = depths[step.parent] + 1
            levels[depths[step.id]].append(step.id)
        # Parents come first. Weights can be large, so only a few are held at once.
        with ThreadPoolExecutor(4) as pool:
            return Counter(it for at in sorted(levels) for it in pool.map(self._step, levels[at]))

    def copy_features(self) -> int:
        """Returns how many shards the target has gained."""
        shards = shards_for(self._source, stored_shards(self._source), self._steps.values())
        keys = [shard.key for shard in shards]
        theirs = {key: Shards(self._target, key) for key in set(keys)}
        with ThreadPoolExecutor(4) as pool:
            return sum(pool.map(self._shard, shards, map(theirs.__getitem__, keys)))

    def _shard(self, shard: Shard, theirs: Shards) -> bool:
        present = [video in theirs for video in shard.videos]
        if all(present):
            return False
        # The first to finish counts for a video, and the target's results rest on its own.
        changes = {"finished": time.time()} if any(present) else {}
        try:
            return self._copy_result(shard.marker, 0, **changes)
        except DamagedFile:
            if self._source.files.exists(shard.marker.path):
                raise
            return False  # A prune has just removed it.

    def _step(self, step_id: str) -> Outcome:
        ours, theirs = self._ours[step_id], self._theirs[step_id]
        marker = ours.marker if ours.status == "done" else None
        generation = 0
        if (kept := theirs.marker) and kept.step_id == step_id:
            if marker and marker.attempt == kept.attempt:
                self._restore_weights(marker)
            # Only the repeat of a pruned training may follow it, since that outdates nothing.
            if not (marker and set(kept.attempts) <= set(marker.stands_in_for)):
                return "present"
            generation = kept.generation + 1
        if marker is None:
            # A search needs to know which of its trials are over.
            if ours.failure and theirs.status == "missing":
                self._copy_failure(ours.failure)
            return "unfinished"
        # A new score for a trial that is over could change a search's winner.
        if theirs.status == "running" or (theirs.failure and step_id in self._trials):
            return "present"
        if not self._has_its_training(marker):
            return "unmatched"
        return "copied" if self._copy_result(marker, generation) else "present"

    def _has_its_training(self, marker: Marker) -> bool:
        if marker.parent is None:
            return True
        parent = read_marker(self._target, marker.parent)
        if parent is None or marker.parent_attempt not in parent.attempts:
            return False
        return self._has_its_training(parent)

    def _copy_result(self, marker: Marker, generation: int, **changes: float) -> bool:
        """Generations are counted anew, or it could displace what the target gets meanwhile."""
        self._copy_folder(Attempt.of(self._source, marker), generation, marker.weights)
        if marker.weights and not self._copy_weights(marker):
            Attempt.of(self._target, marker).mark_pruned()
        record = self._changed(marker.path, generation=generation, **changes)
        return self._target.files.create(
            paths.marker(marker.step_id, generation), self._files.with_uploads(record)
        )

    def _changed(self, path: str, **changes: float) -> bytes:
        """As plain JSON, which keeps the fields of a later release."""
        record = self._source.read(path, json.loads) | changes
        return json.dumps(record, ensure_ascii=False).encode()

    def _copy_failure(self, failure: Failure) -> None:
        attempt = Attempt(self._source, failure.step_id, failure.attempt)
        self._copy_folder(attempt, 0)
        self._files.copy(attempt.flag(paths.FAILURES))

    def _copy_folder(self, attempt: Attempt, generation: int, weights: Sequence[str] = ()) -> None:
        """All but weights and checkpoints."""
        records = self._source.files.paths(attempt.folder, pattern=paths.RECORD_OF_ATTEMPT_NAME)
        for path in {*records, *attempt.checksums} - set(weights):
            if path == attempt.path(paths.PROVENANCE):
                record = self._files.with_uploads(self._changed(path, generation=generation))
                self._target.files.create(path, record)
            else:
                self._files.copy(path, attempt.checksums.get(path))

    def _restore_weights(self, marker: Marker) -> None:
        if marker.weights and self._weights and Attempt.of(self._target, marker).is_pruned():
            self._copy_weights(marker)

    def _copy_weights(self, marker: Marker) -> bool:
        """Says whether the target now has them."""
        ours = Attempt.of(self._source, marker)
        if not self._weights or ours.is_pruned():
            return False
        try:
            for path in marker.weights:
                self._files.copy(path, marker.checksums.get(path))
        except DamagedFile:
            if ours.is_pruned():  # Since the look above.
                return False
            raise
        if (theirs := Attempt.of(self._target, marker)).is_pruned():
            theirs.unmark_pruned()
        return True
