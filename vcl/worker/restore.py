"""`vcl.load`: a finished training as a torch module."""

from typing import Any

import torch

from vcl.errors import InputError
from vcl.methods.interface import Method
from vcl.methods.registry import Registry
from vcl.store.attempt import Attempt, find_step
from vcl.store.ledger import read_marker
from vcl.store.store import Store
from vcl.worker.context import open_context


def load_method(store: Store, train_id: str, registry: Registry) -> Method[Any]:
    step_id = find_step(store, train_id)
    marker = read_marker(store, step_id)
    if marker is None:
        raise InputError(f"The step {step_id} has not finished. `vcl logs {step_id}` says why.")
    if marker.kind != "train":
        raise InputError(f"{step_id} is an evaluation. Give a train_id from `vcl results`.")
    step = Attempt.of(store, marker).read_provenance().step
    opening = open_context(
        step,
        registry,
        store,
        torch.device("cpu"),
        own_backbone=True,
        store=store,
        parent=marker,
    )
    with torch.random.fork_rng(devices=[]), opening as context:
        return context.runner.restore(context)
