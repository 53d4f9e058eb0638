"""`eval.timing`: the seconds that a batch takes on the device, with no feature cached."""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean
from types import ModuleType
from typing import Any

import torch

from vcl.data.video import Video
from vcl.methods.interface import Method
from vcl.protocols.context import StepContext
from vcl.training.engine import Engine
from vcl.training.loop import call_hook, feed_for, micro_batches
from vcl.training.workers import Workers

WARM_UP = 2
REPEATS = 5


def measure(assignment: StepContext, protocol: ModuleType, workers: Workers) -> dict[str, float]:
    """Videos are decoded before the clock starts, so the figures compare methods and not disks."""
    uncached = replace(assignment, source=replace(assignment.source, cache=None))
    seconds = {"inference_batch_seconds": _inference(uncached, protocol)}
    if assignment.parent_weights:
        seconds["train_batch_seconds"] = _training(uncached, protocol, workers)
    return seconds


def _inference(assignment: StepContext, protocol: ModuleType) -> float:
    method = protocol.restore(assignment)
    pool = itertools.cycle(protocol.scored_pool(assignment).videos)
    videos: list[Video] = list(itertools.islice(pool, assignment.settings.eval.batch_size))
    clips = _loaded(method, assignment.source.clips(videos))
    with torch.no_grad():
        return _seconds(assignment, lambda: protocol.infer(method, clips))


def _training(assignment: StepContext, protocol: ModuleType, workers: Workers) -> float:
    """The last task's stages that read videos, weighted by their updates. The copy is dropped."""
    method, lessons = protocol.prepare_training(assignment)
    lesson, seconds, weights = lessons[-1], [], []
    if len(lessons) > 1:
        assignment.load_parent(method, lesson.task.index - 1)
    call_hook(method, partial(method.begin_task, lesson.task), "timing")
    for stage in method.stages(lesson.task):
        call_hook(method, stage.prepare, "timing")
        if stage.epochs and not stage.updates:
            feed, updates = feed_for(lesson, stage)
            parts = []
            for part in micro_batches(feed.draws(0)):
                batch = part.load()
                _loaded(method, batch.clips)
                parts.append(replace(part, load=partial(_same, batch)))
            with Engine(method.train(), stage, workers) as engine:
                seconds.append(_seconds(assignment, partial(engine.update, parts, 0, updates)))
            weights.append(updates)
    return fmean(seconds, weights)


def _same(batch: Any) -> Any:
    return batch


def _loaded(method: Method[Any], clips: Any) -> Any:
    for view in method.views():
        clips.pixels(view)
    return clips


def _seconds(assignment: StepContext, work: Callable[[], object]) -> float:
    def clock() -> float:
        if assignment.source.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    warm_up, repeats = (0, 1) if assignment.smoke else (WARM_UP, REPEATS)
    for _ in range(warm_up):
        work()
    start = clock()
    for _ in range(repeats):
        work()
    return (clock() - start) / repeats
