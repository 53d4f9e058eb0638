"""Stages that come out the same in several trainings, kept in the store for the later ones."""

import gzip
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

from vcl.errors import DamagedFile
from vcl.methods.interface import Stage
from vcl.store import paths
from vcl.store.store import Store
from vcl.training.checkpoints import pack_tensors
from vcl.training.workers import Workers

History = list[dict[str, float]]
"""Each update's scalars."""


@dataclass(frozen=True)
class SharedStages:
    """Only the entries that a stage changed are kept, since the others may differ by training."""

    store: Store
    workers: Workers
    identify: Callable[[Stage], str]
    """A hash of all that decides a stage's outcome in each task."""

    def apply(self, task: int, stage: Stage) -> History | None:
        """Makes the stage's changes if another training has left them, and returns its history."""
        try:
            saved = self.store.read(self._path(task, stage), _unpack)
        except DamagedFile:
            saved = {}
        readers = self.workers.total(torch.tensor(int(bool(saved)), device=self.workers.device))
        if readers < self.workers.count:
            return None
        for index, values in enumerate(trained_values(stage)):
            values[saved[f"changed/{index}"]] = saved[f"values/{index}"].to(values.device)
        return json.loads(saved["history"].numpy().tobytes())

    def save(self, task: int, stage: Stage, before: Sequence[Tensor], history: History) -> None:
        if not self.workers.leads:
            return
        text = bytearray(json.dumps(history).encode())
        tensors = {"history": torch.frombuffer(text, dtype=torch.uint8)}
        for index, (old, new) in enumerate(zip(before, trained_values(stage), strict=True)):
            tensors |= {f"changed/{index}": old != new, f"values/{index}": new[old != new]}
        # gzip's checksum shows damage. The first file stays, so that all workers read the same.
        self.store.files.create(self._path(task, stage), gzip.compress(pack_tensors(tensors)))

    def _path(self, task: int, stage: Stage) -> str:
        return paths.shared_stage(self.identify(stage), task)


def trained_values(stage: Stage) -> list[Tensor]:
    return [it.detach() for each in stage.optimizations for it in each.parameters]


def _unpack(content: bytes) -> Mapping[str, Tensor]:
    return safetensors.torch.load(gzip.decompress(content))
