"""What a training costs: its method's own hooks and updates, on a sample of the videos."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from vcl.costs.meters import Meter
from vcl.costs.stand_ins import SampledContext
from vcl.costs.work import StepCost, Work
from vcl.methods.incremental.memory import Memory
from vcl.methods.interface import Method, Stage, Task
from vcl.training.loop import PendingBatch, call_hook, micro_batches, sampler_for


def training_cost(context: SampledContext) -> StepCost:
    """A stage is updated in its first task and in the last. Between them, its cost is a line."""
    meter, cost = context.source.meter, StepCost()
    method, tasks = context.runner.prepare_training(context)
    counts: dict[tuple[str, tuple[str, ...]], list[tuple[int, float, int]]] = {}
    measured: dict[str, list[tuple[int, Work, Work]]] = {}

    def hook(call: Callable[[], None]) -> None:
        cost.work += meter.once(partial(call_hook, method, call, "estimate"))

    for data in tasks:
        task = data.task
        hook(partial(method.begin_task, task))
        for stage in method.stages(task):
            hook(stage.prepare)
            sampler, updates = sampler_for(data, stage)
            if not updates:
                continue
            each = sampler.updates_per_epoch
            full, last = sampler.batches(0), sampler.batches(each - 1)
            items = (_size(full) * (each - 1) + _size(last)) * updates / each
            key = stage.name, tuple(stage.ignores)
            counts.setdefault(key, []).append((task.index, items, updates))
            if stage.name not in measured or data is tasks[-1]:
                rates = _rates(meter, method, stage, full)
                measured.setdefault(stage.name, []).append((task.index, *rates))
            if data.validated:
                meter.once(data.validate)
                cost.work += meter.typical(data.validate) * (updates / each)
        hook(partial(method.end_task, task))
        cost.store_bytes += _state_bytes(method, task)

    for (name, ignores), stages in counts.items():
        (start, *at_start), (end, *at_end) = measured[name][0], measured[name][-1]
        work = Work()
        for index, *amounts in stages:
            along = (index - start) / (end - start) if end > start else 0.0
            for amount, early, late in zip(amounts, at_start, at_end, strict=True):
                work += (early + (late - early) * along) * amount
        if ignores:
            cost.stages.append((name, ignores, work))
        else:
            cost.work += work
    videos = sum(data.task.videos + data.validated for data in tasks)
    cost.shared = context.cached(context.source.take_reads(), "train", videos)
    return cost


def _state_bytes(method: Method[Any], task: Task) -> float:
    """A replay memory holds only the sample, so it counts as if it were full."""
    total: float = sum(tensor.nbytes for tensor in method.state().values())
    for memory in method.modules():
        if isinstance(memory, Memory) and len(memory):
            limit = getattr(method.settings, "memory_per_class", 0)
            full = min(limit, task.videos / len(task.classes)) * task.classes.stop
            total += max(0, full / len(memory) - 1) * (memory.items.nbytes + memory.labels.nbytes)
    return total


def _rates(
    meter: Meter, method: Method[Any], stage: Stage, batches: Sequence[PendingBatch]
) -> tuple[Work, Work]:
    """The work for each episode or video, and that of the optimizer for each update."""
    [part], marks = micro_batches(batches[:1]), list[Work]()

    def load() -> Any:
        marks.append(meter.reading())
        return part.load()

    # With two micro-batches, the second starts where the first ends, and the rest is the optimizer.
    parts = [replace(part, load=load)] * min(2, len(batches))
    with meter.training(method.train(), stage) as update:
        meter.once(lambda: update([part]))
        whole = meter.typical(lambda: update(parts))
    if len(parts) == 1:
        return whole * (1 / batches[0].size), Work()
    firsts = [end - start for start, end in zip(marks[::2], marks[1::2], strict=True)]
    one = sum(firsts, Work()) * (1 / len(firsts))
    return one * (1 / batches[0].size), whole - one * 2


def _size(batches: Sequence[PendingBatch]) -> int:
    return sum(batch.size for batch in batches)
