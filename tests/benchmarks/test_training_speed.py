"""Training against a bare torch loop over the same model and preloaded tensors."""

import time
from dataclasses import replace
from functools import cache
from itertools import count

import pytest
import torch

from tests.benchmarks.plain_tune import PlainOptimizers
from tests.methods.harness import train_only
from vcl.methods.registry import Registry
from vcl.training.engine import Engine

pytestmark = pytest.mark.benchmark

LEAST_SPEED = 0.9
# For updates so short that the engine's own work shows.
MOST_ADDED_MS = 6
LEAST_SECONDS = 0.5
COMMON = {"backbone.name": "dinov2-small", "data.size": 112, "data.frames": 2, "train.epochs": 1}
CELLS = {
    "few_shot": {
        **{"data.name": "kinetics-sample", "data.resize": "squash"},
        **{"train.episodes": 6, "train.queries": 1, "train.batch_size": 1},
    },
    "class_incremental": {"data.name": "ucf101-sample", "tasks.count": 1, "train.batch_size": 20},
}
COSTEP = {"data.size": 56, "method.grid_frames": 4, "method.diffusion_updates": 10}


class Preloaded:
    """Clips that remember whatever they are asked."""

    def __init__(self, clips):
        self._clips, self._frozen, self.keys, self.pixels = clips, {}, clips.keys, clips.pixels

    def __len__(self):
        return len(self.keys)

    def frozen(self, name, view, compute):
        if name not in self._frozen:
            self._frozen[name] = self._clips.frozen(name, view, compute)
        return self._frozen[name]

    def __getattr__(self, name):
        """`features` and `tokens`."""
        setattr(self, name, cache(getattr(self._clips, name)))
        return getattr(self, name)


class Race:
    """Makes each update twice, alternately, so that a change in the machine's pace hits both."""

    def __init__(self):
        self.ours = self.bare = 0.0
        self.updates = 0
        self._update = Engine.update

    def update(self, engine, micro_batches, number, updates):
        """Our time runs from the end of the last call, so it holds all that the loop does."""
        started = time.perf_counter()
        batches = [it.load() for it in micro_batches]
        batches = [batch and replace(batch, clips=Preloaded(batch.clips)) for batch in batches]
        if number == 0:
            self._optimizers = PlainOptimizers(engine._method, engine._stage, updates)
        with torch.no_grad():
            # Fills the preloaded clips.
            for batch in filter(None, batches):
                engine._stage.loss(batch)
        warm = time.perf_counter()
        scalars = self._update(engine, micro_batches, number, updates)
        halfway = time.perf_counter()
        for batch in batches:
            (engine._stage.loss(batch) / len(batches)).backward()
        self._optimizers.step()
        if number:
            self.ours += started - self._ended + halfway - warm
            self.bare += time.perf_counter() - halfway
            self.updates += 1
        self._ended = time.perf_counter()
        return scalars


@pytest.mark.parametrize("method", ["p2a", "costep", "finetune"])
def test_training_keeps_pace_with_a_bare_loop(method, sample_store, monkeypatch):
    """`finetune` trains a head on cached features, so its updates are the shortest."""
    cell = COMMON | CELLS[Registry().spec(method).protocol] | (COSTEP if method == "costep" else {})
    cell, race = cell | {"method.name": method}, Race()
    # The same batches come twice, so no clip is decoded or written during the race.
    train_only(sample_store, cell | {"train.lr": 1e-9})
    monkeypatch.setattr(Engine, "update", lambda *arguments: race.update(*arguments))
    # A few short updates are too few to time.
    for seed in count():
        train_only(sample_store, cell, seed)
        assert race.updates
        if race.ours > LEAST_SECONDS:
            break
    ours, bare = (1000 * seconds / race.updates for seconds in (race.ours, race.bare))
    print(f"\n{method}: {ours:.1f} ms an update against {bare:.1f}, {bare / ours:.0%}")
    assert ours <= max(bare / LEAST_SPEED, bare + MOST_ADDED_MS)
