"""One attempt at a step, which writes in a folder of its own."""

import io
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self

import polars as pl

from vcl.errors import InputError, did_you_mean
from vcl.store.records import Failure, Heartbeat, Marker, Provenance
from vcl.store.store import Store

Table = Literal["curves", "episodes", "videos", "features"]
"""The Parquet files of an attempt. docs/store.md has their columns."""


@dataclass(frozen=True)
class Attempt:
    store: Store
    step_id: str
    name: str
    """Starts with the time, so that a step's attempts sort in the order they began."""

    @classmethod
    def new(cls, store: Store, step_id: str) -> Self:
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")
        return cls(store, step_id, f"{stamp}-{uuid.uuid4().hex[:6]}")

    def path(self, name: str) -> str:
        return f"steps/{self.step_id}/{self.name}/{name}"

    def write_provenance(self, provenance: Provenance) -> None:
        self.store.files.write(self.path("provenance.json"), provenance.to_bytes())

    def read_provenance(self) -> Provenance:
        return Provenance.from_bytes(self.store.files.read(self.path("provenance.json")))

    def write_log(self, text: str) -> None:
        self.store.files.write(self.path("log.txt"), text.encode(errors="replace"))

    def read_log(self) -> str:
        try:
            return self.store.files.read(self.path("log.txt")).decode()
        except FileNotFoundError:
            return ""

    def write_table(self, table: Table, frame: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        self.store.files.write(self.path(f"{table}.parquet"), buffer.getvalue())

    def read_table(self, table: Table) -> pl.DataFrame | None:
        try:
            return pl.read_parquet(self.store.files.read(self.path(f"{table}.parquet")))
        except FileNotFoundError:
            return None

    def beat(self, heartbeat: Heartbeat) -> None:
        self.store.files.write(self._flag("heartbeats"), heartbeat.to_bytes())

    def stop_beating(self) -> None:
        self.store.files.delete(self._flag("heartbeats"))

    def read_heartbeat(self) -> Heartbeat:
        return Heartbeat.from_bytes(self.store.files.read(self._flag("heartbeats")))

    def fail(
        self, cause: str, traceback: str = "", status: Literal["failed", "stopped"] = "failed"
    ) -> None:
        failure = Failure(
            step_id=self.step_id, attempt=self.name, status=status, cause=cause, traceback=traceback
        )
        self.store.files.write(self._flag("failures"), failure.to_bytes())

    def finish(self, marker: Marker) -> bool:
        """Make this the attempt that counts, unless another has finished first."""
        path = f"done/{self.step_id}.{marker.generation}.json"
        return self.store.files.create(path, marker.to_bytes())

    def _flag(self, folder: str) -> str:
        # Flat folders, so that one listing tells the state of a whole sweep.
        return f"{folder}/{self.step_id}.{self.name}.json"


def attempts_at(store: Store, step_id: str) -> list[Attempt]:
    """Oldest first."""
    names = store.files.names(f"steps/{step_id}")
    return [Attempt(store, step_id, name) for name in names if not name.startswith(".")]


def find_step(store: Store, prefix: str) -> str:
    """The id of the one attempted step that starts with `prefix`."""
    known = store.files.names("steps")
    matches = [step_id for step_id in known if step_id.startswith(prefix)]
    if prefix in matches:
        return prefix
    if not matches:
        raise InputError(
            f"No step {prefix} has started in {store.url}.{did_you_mean(prefix, known)} "
            "`vcl results SWEEP` lists the ids."
        )
    if len(matches) > 1:
        raise InputError(f"{len(matches)} step ids start with {prefix!r}. Give more of the id.")
    return matches[0]
