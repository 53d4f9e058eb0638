"""Keeps each step's count in the node cache, so that only new or edited cells are counted."""

import zlib
from functools import cache

import numpy as np
from pydantic import TypeAdapter

from vcl.costs.work import StepCost
from vcl.data.cache import NodeCache
from vcl.driver.paces import settings_that_take_time
from vcl.methods.registry import Registry
from vcl.methods.released import PACKAGE
from vcl.planning.identity import digest
from vcl.store.records import Step
from vcl.worker.provenance import library_versions

_COST = TypeAdapter(StepCost)


class KeptCounts:
    """Unlike a timing, a count follows from the step, the card and the code alone."""

    def __init__(self, registry: Registry, gpu: str) -> None:
        self._cache = NodeCache.default()
        vcl_files = sorted(PACKAGE.rglob("[!.]*.py"))
        checksums = [zlib.crc32(path.read_bytes()) for path in vcl_files]
        self._version = digest([gpu, library_versions(), checksums])
        # Read once, or an edit during the count would get the old code's figures.
        self._own_sources = cache(registry.own_sources)

    def get(self, step: Step) -> StepCost | None:
        kept = self._cache.get(self._key(step))
        return None if kept is None else _COST.validate_json(kept.tobytes())

    def put(self, step: Step, cost: StepCost) -> None:
        self._cache.put(self._key(step), np.frombuffer(_COST.dump_json(cost), np.uint8))

    def _key(self, step: Step) -> str:
        sources = list(self._own_sources(step.method).values())
        return f"count/{digest([self._version, sources, step.id, shape_of(step)])}"


def shape_of(step: Step) -> str:
    """The same for steps that cost the same, such as a cell's seeds."""
    videos = len(step.inputs["videos"]) if step.kind == "encode" else None
    return repr([step.kind, step.dataset, step.weights, settings_that_take_time(step), videos])
