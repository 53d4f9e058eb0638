"""Step ids: a hash of all that can change a result, and of nothing else.

Changing what is hashed here orphans every stored result. Tests pin the ids.
"""

import hashlib
import json
from typing import Any

from vcl.planning.cells import Resolved
from vcl.store.records import step_key


def train_id(cell: Resolved, seed: int, reads: dict[str, Any], parent: str | None) -> str:
    """`reads` stands for the step's data: digests of manifest rows, task lists, negatives."""
    return _step_id(
        cell,
        kind="train",
        seed=seed,
        reads=reads,
        parent=parent and step_key(parent),
        model=_model(cell),
        data=cell.parts["data"].identity,
        train=cell.parts["train"].identity,
    )


def evaluate_id(cell: Resolved, seed: int, reads: dict[str, Any], parent: str | None) -> str:
    return _step_id(
        cell,
        kind="evaluate",
        seed=seed,
        reads=reads,
        model=step_key(parent) if parent else _model(cell),
        data=cell.parts["data"].identity,
        eval=cell.parts["eval"].identity,
        timed_on=_timed_on(cell) if cell.settings.eval.timing else None,
    )


def digest(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _step_id(cell: Resolved, **content: Any) -> str:
    # The revision stands apart, so that results of an older one are still found, as outdated.
    return f"{digest(content)}-r{cell.schema.spec.revision}"


def _model(cell: Resolved) -> dict[str, Any]:
    return {
        "method": cell.parts["method"].identity,
        "backbone": cell.backbone.name,
        "weights": cell.backbone.weights_id,
    }


def _timed_on(cell: Resolved) -> list[Any]:
    """The device as the sweep asks for it, since a laptop must find a cluster's results."""
    resources = cell.settings.resources
    kind = "any" if resources.gpus is None else "gpu" if resources.gpus else "cpu"
    return [resources.accelerator or kind, cell.settings.eval.batch_size]
