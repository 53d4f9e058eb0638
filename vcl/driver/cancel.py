"""`vcl cancel`: asks every run on a store to drop the steps of some cells."""

from collections.abc import Sequence

from vcl.errors import InputError
from vcl.planning.plan import Plan
from vcl.store.cancellations import Cancellation, write_cancellation
from vcl.store.ledger import Ledger
from vcl.store.store import Store


def cancel_steps(plans: Sequence[Plan], store: Store, selected: bool) -> dict[str, int]:
    """`selected` says whether `--where` chose the cells."""
    searches = [plan.search.id for plan in plans if plan.search]
    if searches and selected:
        raise InputError("A search chooses its own steps, so it is cancelled without --where.")
    store.check_exists()
    # Finished steps too, since a run may be redoing them.
    steps = list({step_id: None for plan in plans for step_id in plan.steps})
    statuses = [state.status for state in Ledger(store).states(steps).values()]
    write_cancellation(store, Cancellation(steps=steps, searches=searches))
    return {"unfinished": len(steps) - statuses.count("done"), "running": statuses.count("running")}
