"""`eval.timing`: the seconds that a batch takes on the device, with no feature cached."""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import torch

from vcl.data.video import Video
from vcl.data.views import scored_positions
from vcl.methods.interface import Method
from vcl.protocols.context import StepContext
from vcl.protocols.metric import INFERENCE_TIME, TRAINING_TIME
from vcl.training.engine import Engine
from vcl.training.loop import call_hook, micro_batches, sampler_for
from vcl.training.workers import Workers

WARM_UP = 2
REPEATS = 5


def measure(context: StepContext, workers: Workers) -> dict[str, float]:
    """Videos are decoded before the clock starts, so the figures compare methods and not disks."""
    uncached = replace(context, source=replace(context.source, cache=None))
    seconds = {INFERENCE_TIME.name: _inference(uncached)}
    if context.parent:
        encoder = uncached.source.encoder
        encoding = replace(encoder.encoding, precision=context.settings.train.precision)
        source = replace(uncached.source, encoder=replace(encoder, encoding=encoding))
        with context.backbone.image.at_precision(None):
            seconds[TRAINING_TIME.name] = _training(replace(context, source=source), workers)
    return seconds


def _inference(context: StepContext) -> float:
    method = context.runner.restore(context)
    pool = itertools.cycle(context.runner.scored_pool(context).videos)
    videos: list[Video] = list(itertools.islice(pool, context.settings.eval.batch_size))
    positions = scored_positions(context.settings.eval)
    views = [_loaded(method, context.source.clips(videos, None, place)) for place in positions]

    @torch.no_grad()
    def infer() -> None:
        for clips in views:
            context.runner.infer(method, clips)

    return _seconds(context, infer)


def _training(context: StepContext, workers: Workers) -> float:
    """The last task's stages that read videos, weighted by their updates. The copy is dropped."""
    method, tasks = context.runner.prepare_training(context)
    data, seconds, weights = tasks[-1], [], []
    if len(tasks) > 1:
        context.load_parent(method, data.task.index - 1)
    call_hook(method, partial(method.begin_task, data.task), "timing")
    for stage in method.stages(data.task):
        call_hook(method, stage.prepare, "timing")
        if stage.epochs and not stage.updates:
            sampler, updates = sampler_for(data, stage)
            parts = []
            for part in micro_batches(sampler.batches(0)):
                batch = part.load()
                _loaded(method, batch.clips)
                parts.append(replace(part, load=partial(_same, batch)))
            with Engine(method.train(), stage, workers) as engine:
                seconds.append(_seconds(context, partial(engine.update, parts, 0, updates)))
            weights.append(updates)
    return fmean(seconds, weights)


def _same(batch: Any) -> Any:
    return batch


def _loaded(method: Method[Any], clips: Any) -> Any:
    for view in method.views():
        clips.pixels(view)
    return clips


def _seconds(context: StepContext, work: Callable[[], object]) -> float:
    def clock() -> float:
        if context.source.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    warm_up, repeats = (0, 1) if context.smoke else (WARM_UP, REPEATS)
    for _ in range(warm_up):
        work()
    start = clock()
    for _ in range(repeats):
        work()
    return (clock() - start) / repeats
