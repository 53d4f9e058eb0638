"""What an error means for a step: try again, try on another node, or stop and say why."""

import re
import socket
from typing import Any

import torch

from vcl.config.section import DefinesTest, OnlyTakesTime, marks
from vcl.config.settings import Settings
from vcl.data.decoder_pool import DecoderLost
from vcl.errors import DownloadError, InputError, StepError, StepPaused, StorageError
from vcl.methods.registry import Registry
from vcl.planning.schema import Schemas
from vcl.store.records import Step
from vcl.training.workers import Workers
from vcl.worker.gpu import NO_MEMORY, describe_gpu_error, gpu_problem
from vcl.worker.job import GPU, OUT_OF_MEMORY, PAUSED, WORKER_LOST, Job, NodeFault, StepResult

_BROKEN_GPU = re.compile(r"uncorrectable|busy or unavailable|no kernel image|CUDA driver", re.I)


def interruption(error: Exception, workers: Workers) -> StepResult | None:
    """None for an error that another attempt would meet again."""
    if isinstance(error, StepPaused):
        return PAUSED
    if workers.lost_contact(error):
        return WORKER_LOST
    passing = isinstance(error, StorageError | DecoderLost)
    return StepResult("interrupted", str(error)) if passing else None


def retry_with_less_memory(error: Exception, step: Step) -> StepResult | None:
    """Unless the sweep has decided about activation checkpointing, or this was the retry."""
    undecided = step.settings.get("resources.activation_checkpointing") is None
    trains = step.kind == "train" or (step.timed and step.parent)
    return OUT_OF_MEMORY if undecided and trains and _is_out_of_memory(error) else None


def failure(error: Exception, job: Job) -> StepResult:
    """Its cause is one line, the same for every step that fails in the same way."""
    message = next(iter(str(error).splitlines()), "")
    if isinstance(error, DownloadError):
        return node_fault(job.step.weights, f"lacks the model. {error}", bad_input=True)
    if isinstance(error, StepError | InputError):
        return StepResult("failed", str(error), bad_input=isinstance(error, InputError))
    if _is_out_of_memory(error):
        return StepResult("failed", _memory_advice(job.step, Schemas(Registry(job.run.code))))
    if job.allocation.gpus and _BROKEN_GPU.search(message):
        return node_fault(GPU, describe_gpu_error(message))
    hint = "(`vcl run --debug` reproduces it in-process)"
    return StepResult("failed", f"{type(error).__name__}: {message} {hint}")


def check_gpu(card: int | None = None) -> StepResult | None:
    """None if it computes, or is only full: the steps that share it will end."""
    problem = gpu_problem(card)
    return node_fault(GPU, problem) if problem and not NO_MEMORY.search(problem) else None


def node_fault(lacks: str, problem: str, bad_input: bool = False) -> StepResult:
    cause = f"The node {socket.gethostname()} {problem}"
    return StepResult("failed", cause, bad_input, NodeFault(lacks))


def _is_out_of_memory(error: Exception) -> bool:
    kinds = torch.OutOfMemoryError | MemoryError
    return isinstance(error, kinds) or bool(NO_MEMORY.search(str(error)))


def _memory_advice(step: Step, schemas: Schemas) -> str:
    """Blames the size that is furthest above its default."""
    settings = schemas.settings_of(step)
    defaults, training = schemas.of(settings).defaults, step.kind == "train"
    growth = {
        key: step.settings[key] / max(defaults[key], 1)
        for key in _sizes(settings, "train" if training else "eval")
        if type(step.settings.get(key)) is int and type(defaults[key]) is int
    }
    culprit = max(growth, key=growth.__getitem__)
    if growth[culprit] > 1:
        value, default = step.settings[culprit], defaults[culprit]
        advice = f"{culprit} is {value:,}, against a default of {default:,}. Lower it"
        advice += "" if training or culprit == "eval.batch_size" else ", or eval.batch_size"
    else:
        batch = "train.micro_batch" if training else "eval.batch_size"
        advice = f"Lower {batch if step.settings[batch] > 1 else 'data.frames'}"
    if training and not settings.resources.activation_checkpointing:
        advice += ", or set resources.activation_checkpointing=true"
    return f"Out of memory. {advice}."


def _sizes(settings: Settings[Any], section: str) -> list[str]:
    sections = {name: type(getattr(settings, name)) for name in ("method", "data", section)}
    return [
        f"{name}.{field}"
        for name, kind in sections.items()
        for field in kind.model_fields
        if field not in {*marks(kind, OnlyTakesTime), *marks(kind, DefinesTest)}
    ]
