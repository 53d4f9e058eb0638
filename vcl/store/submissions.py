"""A run's outset: now, or when its job was submitted."""

from vcl.store import paths
from vcl.store.cancellations import cancellation_names
from vcl.store.claims import ended_claims
from vcl.store.ledger import marker_names
from vcl.store.records import Outset
from vcl.store.store import Store, check_name


def present_outset(store: Store, for_redo: bool) -> Outset:
    markers = marker_names(store) if for_redo else []
    return Outset(
        cancellations=frozenset(cancellation_names(store)),
        ended_claims=frozenset(ended_claims(store)),
        markers=frozenset(markers),
    )


def submitted_outset(store: Store, submission: str, for_redo: bool) -> Outset:
    """The same for every job of a submission, and every retry. The first call sets it."""
    path = paths.submission(check_name(submission, "a submission"))
    if not store.files.exists(path):
        store.initialise()
        store.files.create(path, present_outset(store, for_redo).to_bytes())
    return store.read(path, Outset.from_bytes)
