"""Reads all of a store that results rest on, and says what is damaged."""

import gzip
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import safetensors

from vcl.backbones.catalog import RECORD
from vcl.data.manifests import Manifest, removed_versions, versions
from vcl.errors import DamagedFile
from vcl.planning.plan import Plan
from vcl.planning.stored import plan_paths
from vcl.protocols.registry import protocol_named
from vcl.search.trials import Rung, Trial
from vcl.store import paths
from vcl.store.attempt import Attempt
from vcl.store.ledger import marker_names, newest_markers
from vcl.store.records import Failure, Marker, Provenance
from vcl.store.store import Store

_ADD_AGAIN = "Restore it, or add the data set again with --replace."


@dataclass(frozen=True)
class Damage:
    path: str
    problem: str
    consequence: str
    to_set_aside: Sequence[str]
    """Without these files the store is whole again. Empty if vcl cannot repair it."""


class StoreCheck:
    def __init__(self, store: Store) -> None:
        store.check_exists()
        self.store, self._files = store, store.files
        self._problems: dict[str, str] = {}
        self._read_count = self._without_checksum = 0
        self._datasets: set[str] = set()
        """The versions that steps and sweeps name."""
        self.damage = [
            *self._steps(),
            *self._sweeps(),
            *self._searches(),
            *self._others(),
            *self._data_sets(),
        ]

    @property
    def summary(self) -> str:
        counts = f"Checked {self._read_count:,} files: {len(self.damage) or 'none'} damaged."
        if not self._without_checksum:
            return counts
        return f"{counts} {self._without_checksum:,} steps have no checksums, so were only opened."

    def _read(self, path: str, parse: Callable[[bytes], Any], checksum: str | None = None) -> Any:
        """None if it is damaged."""
        self._read_count += 1
        try:
            return self.store.read(path, parse, checksum)
        except DamagedFile as error:
            missing = isinstance(error.__cause__, FileNotFoundError)
            self._problems[path] = "is missing" if missing else "is damaged"
            return None

    def _damage(self, path: str, consequence: str, to_set_aside: Sequence[str]) -> Damage:
        return Damage(path, self._problems.get(path, "is missing"), consequence, to_set_aside)

    def _steps(self) -> Iterator[Damage]:
        names = marker_names(self.store)
        newest = {
            step_id: f"{paths.DONE}/{name}" for step_id, name in newest_markers(names).items()
        }
        # Weights can be large, so only a few are held at once.
        with ThreadPoolExecutor(4) as pool:
            checked = dict(zip(newest, pool.map(self._step, newest.values()), strict=True))
        generations, children = defaultdict(list), defaultdict(list)
        for name in names:
            generations[paths.step_of(name)].append(f"{paths.DONE}/{name}")
        for marker, _ in checked.values():
            if marker and marker.parent:
                children[marker.parent].append(marker)

        def markers_from(step_id: str) -> list[str]:
            # Every generation goes, or an older one would count again.
            return [
                *generations[step_id],
                *(it for c in children[step_id] for it in markers_from(c.step_id)),
            ]

        def affected_by(step_id: str) -> list[str]:
            marker, _ = checked.get(step_id, (None, []))
            if not (marker and marker.stands_in_for and len(generations[step_id]) > 1):
                return markers_from(step_id)
            # The pruned generation counts again, and what was computed from it stays.
            own = [it.step_id for it in children[step_id] if it.parent_attempt == marker.attempt]
            return [newest[step_id], *(it for child in own for it in markers_from(child))]

        damaged = {step_id: files for step_id, (_, files) in checked.items()}
        damaged |= {parent: [paths.marker(parent, 0)] for parent in children.keys() - newest.keys()}
        for step_id, files in damaged.items():
            for path in files:
                yield self._damage(path, f"It affects the step {step_id}.", affected_by(step_id))

    def _step(self, marker_path: str) -> tuple[Marker | None, list[str]]:
        marker = self._read(marker_path, Marker.from_bytes)
        damaged = self._damaged_files(marker) if marker else [marker_path]
        # A prune that runs now deletes a shard's marker before its files.
        return marker, damaged if damaged and self._files.exists(marker_path) else []

    def _damaged_files(self, marker: Marker) -> list[str]:
        attempt = Attempt.of(self.store, marker)
        provenance = self._read(attempt.path(paths.PROVENANCE), Provenance.from_bytes)
        outputs = {*marker.weights, *marker.checksums}
        # A shard serves every data set that has its videos, and outlives the first of them.
        if provenance and marker.kind != "encode":
            self._datasets.add(provenance.step.dataset)
            outputs |= {attempt.path(paths.table_name(table)) for table in _tables_of(provenance)}
        self._without_checksum += not marker.checksums
        for path in outputs:
            self._read(path, _parser_of(path), marker.checksums.get(path))
        # Asked last, since a prune that runs now sets the flag before it deletes.
        if any(path in self._problems for path in marker.weights) and attempt.is_pruned():
            self._read_count -= len(marker.weights)
            outputs -= set(marker.weights)
        files = [attempt.path(paths.PROVENANCE), *sorted(outputs)]
        return [path for path in files if path in self._problems]

    def _sweeps(self) -> Iterator[Damage]:
        for path in plan_paths(self.store):
            if plan := self._read(path, lambda it: Plan.from_bytes(gzip.decompress(it))):
                self._datasets |= {step.dataset for step in plan.steps.values()}
            else:
                yield self._damage(path, "Running the sweep's file stores it again.", [path])

    def _searches(self) -> Iterator[Damage]:
        for search_id in self._files.names(paths.SEARCHES):
            folder = paths.search_folder(search_id)
            trials = self._files.paths(folder, paths.TRIAL_PREFIX, paths.SEARCH_RECORD_NAME)
            rungs = self._files.paths(folder, paths.RUNG_PREFIX, paths.SEARCH_RECORD_NAME)
            for number in range(max(map(paths.trial_of, trials), default=-1) + 1):
                path = paths.trial(search_id, number)
                if not self._read(path, Trial.from_bytes):
                    later = [other for other in rungs + trials if paths.trial_of(other) >= number]
                    yield self._damage(path, "It affects the search from that trial on.", later)
            for path in rungs:
                if not self._read(path, Rung.from_bytes):
                    yield self._damage(path, "It held one validation score.", [path])

    def _others(self) -> Iterator[Damage]:
        def under(folder: str, pattern: str) -> list[str]:
            return self._files.paths(folder, pattern=pattern)

        failures, packs = (
            under(paths.FAILURES, paths.FLAG_NAME),
            under(paths.INDEX, paths.INDEX_NAME),
        )
        checks = [
            *(partial(self._read, path, Failure.from_bytes) for path in failures),
            *(partial(self._read, path, gzip.decompress) for path in packs),
            *(
                partial(self._read, path, len, checksum)
                for checksum in self._files.names(paths.UPLOADS, pattern=paths.UPLOAD_FOLDER_NAME)
                for path in under(paths.upload_folder(checksum), paths.UPLOAD_NAME)
            ),
        ]
        for check in checks:
            if check() is None:
                yield self._damage(check.args[0], "No result depends on it.", check.args[:1])
        for path in under(paths.BACKBONE_RECORDS, paths.BACKBONE_RECORD_NAME):
            if not self._read(path, RECORD.validate_json):
                yield self._damage(path, "It said which weights a backbone's name meant.", [path])

    def _data_sets(self) -> Iterator[Damage]:
        for name in self._files.names(paths.DATASETS):
            named = {
                int(it.partition("@")[2]) for it in self._datasets if it.startswith(f"{name}@")
            }
            named -= set(removed_versions(self.store, name))
            for version in sorted(named | set(versions(self.store, name, with_removed=True))):
                path = paths.dataset_version(name, version)
                if manifest := self._read(path, Manifest.from_bytes):
                    path = paths.dataset_rows(name, manifest.rows)
                    self._read(path, len, manifest.rows.removesuffix(paths.TABLE_SUFFIX))
                if path in self._problems:
                    yield self._damage(path, _ADD_AGAIN, [])


def _parser_of(path: str) -> Callable[[bytes], Any]:
    if path.endswith(paths.FEATURES_SUFFIX):
        return lambda content: np.load(io.BytesIO(content))
    return pl.read_parquet if path.endswith(paths.TABLE_SUFFIX) else safetensors.deserialize


def _tables_of(provenance: Provenance) -> list[str]:
    """Those that a step must have written, though its marker may list no checksums."""
    settings = provenance.step.settings
    if provenance.step.kind == "train":
        return ["curves"]
    outcomes = protocol_named(settings["protocol"]).outcome_table
    return [outcomes, *(["features"] if settings["eval.save_features"] else [])]
