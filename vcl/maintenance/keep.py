"""`vcl keep`: the user vouches that an edit leaves some results as they are."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cache

from vcl.methods.registry import Registry
from vcl.planning.outdated import EDITED, Judge, done_markers
from vcl.planning.plan import Plan
from vcl.store.attempt import Attempt
from vcl.store.claims import user_at_host
from vcl.store.ledger import Ledger
from vcl.store.records import Kept
from vcl.store.store import Store
from vcl.worker.provenance import upload_sources


def keep_results(
    plans: Sequence[Plan], store: Store, registry: Registry, trainings_only: bool
) -> Counter[str]:
    """Counts the steps by kind. Each gets a marker of the next generation, for the same attempt."""
    counts = Counter[str]()
    versions = cache(registry.version)
    for plan in plans:
        ledger = Ledger(store)
        states = ledger.states(list(plan.steps))
        judge, uploads = Judge(plan, ledger, states), dict[tuple[str, str], list[str]]()
        for step_id, marker in done_markers(states).items():
            step = plan.steps[step_id]
            code = versions(step.method).code
            if judge.objection(step, marker) != EDITED or (trainings_only and step.kind != "train"):
                continue
            model = step.method, step.settings["backbone.name"]
            if model not in uploads:
                uploads[model] = upload_sources(step, registry, store, as_imported=False)
            kept = Kept(
                time=time.time(),
                by=user_at_host(),
                source_hash=marker.source_hash,
                sources=uploads[model],
            )
            changes = {"code": code, "source_hash": code.digest, "kept": [*marker.kept, kept]}
            renewed = marker.model_copy(update=changes | {"generation": marker.generation + 1})
            counts[step.kind] += Attempt.of(store, marker).finish(renewed)
    return counts
