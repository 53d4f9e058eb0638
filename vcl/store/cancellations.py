"""Requests to stop, which travel through the store: from a user to runs, and on to attempts."""

import contextlib
import time
import uuid
from collections.abc import Iterable

from vcl.store.attempt import Attempt
from vcl.store.ledger import read_flags
from vcl.store.records import Record
from vcl.store.store import Store

_NAME = r"\d+-\w+\.json"
_KEPT_SECONDS = 90 * 86400


class Cancellation(Record):
    """Binds the runs that were started or submitted before it."""

    steps: list[str]
    searches: list[str] = []


def write_cancellation(store: Store, cancellation: Cancellation) -> None:
    name = f"{time.time_ns()}-{uuid.uuid4().hex[:6]}.json"
    store.files.write(f"cancellations/{name}", cancellation.to_bytes())
    for name in cancellation_names(store):
        if _time_of(name) < time.time() - _KEPT_SECONDS:
            with contextlib.suppress(OSError):
                store.files.delete(f"cancellations/{name}")


def cancellation_names(store: Store) -> list[str]:
    return store.files.names("cancellations", pattern=_NAME)


class Cancellations:
    def __init__(self, store: Store, earlier: Iterable[str]) -> None:
        """`earlier` names those that were there before the run, and so do not bind it."""
        self._store, self._seen = store, set(earlier)

    def read_new(self) -> list[Cancellation]:
        new = [name for name in cancellation_names(self._store) if name not in self._seen]
        found = read_flags(self._store, "cancellations", new, Cancellation)
        self._seen.update(new)
        return found


def request_stop(attempt: Attempt) -> None:
    attempt.store.files.write(_request(attempt), b"{}")


def withdraw_stop(attempt: Attempt) -> None:
    attempt.store.files.delete(_request(attempt))


def is_stop_requested(attempt: Attempt) -> bool:
    # On S3, asking whether a missing file exists takes a second request, and a dearer one.
    with contextlib.suppress(FileNotFoundError):
        return bool(attempt.store.files.read(_request(attempt)))
    return False


def _request(attempt: Attempt) -> str:
    return f"cancellations/{attempt.step_id}.{attempt.name}.json"


def _time_of(name: str) -> float:
    return int(name.partition("-")[0]) / 1e9
