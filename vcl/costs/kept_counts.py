"""Keeps each step's count in the node cache, so that only new or edited cells are counted."""

import pickle

import numpy as np

from vcl.costs.work import StepCost
from vcl.data.cache import NodeCache
from vcl.methods.registry import Registry
from vcl.methods.released import PACKAGE
from vcl.planning.identity import digest
from vcl.store.records import Step
from vcl.worker.provenance import library_versions


class KeptCounts:
    """Unlike a timing, a count follows from the step, the card and the code alone."""

    def __init__(self, registry: Registry, gpu: str) -> None:
        self._registry, self._cache = registry, NodeCache.default()
        vcl_sources = [path.read_text("utf-8") for path in sorted(PACKAGE.rglob("*.py"))]
        self._version = digest([gpu, library_versions(), vcl_sources])

    def get(self, step: Step) -> StepCost | None:
        kept = self._cache.get(self._key(step))
        # Only this user can write to the cache.
        return None if kept is None else pickle.loads(kept.tobytes())

    def put(self, step: Step, cost: StepCost) -> None:
        self._cache.put(self._key(step), np.frombuffer(pickle.dumps(cost), np.uint8))

    def _key(self, step: Step) -> str:
        sources = list(self._registry.own_sources(step.method).values())
        reads = step.data_hash, step.inputs
        return f"count/{digest([self._version, sources, shape_of(step), reads])}"


def shape_of(step: Step) -> str:
    """Any of a method's settings may change its work. The seed and the learning rate do not."""
    ignored = ("train.lr", "eval.") if step.kind == "train" else ("train.lr",)
    settings = {key: it for key, it in step.settings.items() if not key.startswith(ignored)}
    videos = len(step.inputs["videos"]) if step.kind == "encode" else None
    return repr([step.kind, step.dataset, step.weights, settings, videos])
