"""Requests to stop, which travel through the store: from a user to runs, and on to attempts."""

import contextlib
import time
from collections.abc import Iterable

from vcl.store import paths
from vcl.store.attempt import Attempt
from vcl.store.ledger import read_flags
from vcl.store.records import Record
from vcl.store.store import Store

KEPT_SECONDS = 90 * 86400


class Cancellation(Record):
    """Binds the runs that were started or submitted before it."""

    steps: list[str]
    searches: list[str] = []


def write_cancellation(store: Store, cancellation: Cancellation) -> None:
    store.files.write(paths.new_cancellation(), cancellation.to_bytes())
    for name in cancellation_names(store):
        if paths.leading_number(name) / 1e9 < time.time() - KEPT_SECONDS:
            with contextlib.suppress(OSError):
                store.files.delete(f"{paths.CANCELLATIONS}/{name}")


def cancellation_names(store: Store) -> list[str]:
    return store.files.names(paths.CANCELLATIONS, pattern=paths.CANCELLATION_NAME)


class Cancellations:
    def __init__(self, store: Store, earlier: Iterable[str]) -> None:
        """`earlier` names those that were there before the run, and so do not bind it."""
        self._store, self._seen = store, set(earlier)

    def read_new(self) -> list[Cancellation]:
        new = [name for name in cancellation_names(self._store) if name not in self._seen]
        found = read_flags(self._store, paths.CANCELLATIONS, new, Cancellation)
        self._seen.update(new)
        return found


def request_stop(attempt: Attempt) -> None:
    attempt.store.files.write(attempt.flag(paths.CANCELLATIONS), b"{}")


def withdraw_stop(attempt: Attempt) -> None:
    attempt.store.files.delete(attempt.flag(paths.CANCELLATIONS))


def is_stop_requested(attempt: Attempt) -> bool:
    # On S3, asking whether a missing file exists takes a second request, and a dearer one.
    with contextlib.suppress(FileNotFoundError):
        return bool(attempt.store.files.read(attempt.flag(paths.CANCELLATIONS)))
    return False
