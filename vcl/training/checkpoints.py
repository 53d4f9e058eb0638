"""Checkpoints: one safetensors file each, found in the store by whichever attempt comes next."""

import io
import json
import logging
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
import safetensors.torch
import torch
from torch import Tensor

from vcl.store import paths
from vcl.store.attempt import Attempt

log = logging.getLogger(__name__)
KEPT = 2


class Position(NamedTuple):
    """What comes next. At a task's start, `stage` is -1."""

    task: int = 0
    stage: int = -1
    update: int = 0


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    method: Mapping[str, Tensor]
    curves: pl.DataFrame
    seconds: float
    weights: list[str]
    """The saved states of the tasks that are finished."""
    checksums: Mapping[str, str]
    optimizer: Mapping[str, Tensor] = field(default_factory=dict)


def pack_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    # Copies, since safetensors refuses views of one buffer, which ZeRO makes of the parameters.
    return safetensors.torch.save(
        {
            name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }
    )


class Checkpoints:
    """Writes in this attempt's folder, and reads in those of the attempts that it may resume."""

    def __init__(self, attempt: Attempt, earlier: Sequence[Attempt]) -> None:
        self._attempt, self._files = attempt, attempt.store.files
        found = [path for each in earlier for path in checkpoint_paths(each)]
        self._paths = sorted(found, key=lambda path: path.rpartition("/")[2])
        self._uploader = ThreadPoolExecutor(1, "vcl-checkpoints")
        self._upload: Future[None] | None = None

    def latest(self) -> Checkpoint | None:
        """The furthest checkpoint that is whole."""
        while self._paths:
            path = self._paths[-1]
            try:
                content = self._files.read(path)
            except FileNotFoundError:
                content = b""
            if path.endswith(paths.checkpoint_ending(zlib.crc32(content))):
                return _unpack(content)
            log.warning("Passing over %s, which is damaged or gone.", self._paths.pop())
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        """Training goes on during the upload. The next call, or `wait`, raises its error."""
        self.wait()
        self._upload = self._uploader.submit(self._write, checkpoint.position, _pack(checkpoint))

    def wait(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            upload.result()

    def _write(self, position: Position, content: bytes) -> None:
        name = paths.checkpoint_name(*position, zlib.crc32(content))
        self._paths.append(self._attempt.path(name))
        self._files.write(self._paths[-1], content)
        while len(self._paths) > KEPT:
            self._files.delete(self._paths.pop(0))


def checkpoint_paths(attempt: Attempt) -> list[str]:
    return attempt.store.files.paths(attempt.path(paths.CHECKPOINTS), pattern=paths.CHECKPOINT_NAME)


def _pack(checkpoint: Checkpoint) -> bytes:
    curves = io.BytesIO()
    checkpoint.curves.write_parquet(curves)
    header = [checkpoint.position, checkpoint.seconds, checkpoint.weights, checkpoint.checksums]
    blobs = {"header": json.dumps(header).encode(), "curves": curves.getvalue()}
    return pack_tensors(
        {name: torch.frombuffer(bytearray(it), dtype=torch.uint8) for name, it in blobs.items()}
        | {f"method/{name}": tensor for name, tensor in checkpoint.method.items()}
        | {f"optimizer/{name}": tensor for name, tensor in checkpoint.optimizer.items()}
    )


def _unpack(content: bytes) -> Checkpoint:
    tensors = safetensors.torch.load(content)

    def under(prefix: str) -> dict[str, Tensor]:
        return {name[len(prefix) :]: it for name, it in tensors.items() if name.startswith(prefix)}

    # The first release wrote no checksums.
    position, seconds, weights, *later = json.loads(tensors["header"].numpy().tobytes())
    checksums = later[0] if later else {}
    curves = pl.read_parquet(tensors["curves"].numpy().tobytes())
    return Checkpoint(
        Position(*position),
        under("method/"),
        curves,
        seconds,
        weights,
        checksums,
        under("optimizer/"),
    )
