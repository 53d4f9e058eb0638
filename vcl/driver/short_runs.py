"""Runs that would spend most of their time starting Ray, and so take one worker without it."""

import contextlib
import math
import sys
import tempfile
import time
from collections.abc import Sequence

from vcl.driver.backends import Backend
from vcl.driver.dispatcher import Dispatcher
from vcl.driver.planner import Planner
from vcl.driver.queue import QueuedStep
from vcl.errors import InputError
from vcl.planning.encoding import reads_only_features
from vcl.store.records import Step
from vcl.tune.capacity import Capacity, NodeType
from vcl.tune.gpu_check import may_have_gpu
from vcl.tune.machine import allocated_cpus
from vcl.worker.job import Allocation, Job, StepResult
from vcl.worker.local import LocalWorker, server

MOST_STEPS = 20
RAY_START_SECONDS = 15.0
"""With its workers' imports, which the earlier steps' times may hold too."""
PATIENCE_SECONDS = 20.0
"""Steps that could run side by side go to Ray after this long. It is the most that is lost."""


def import_meanwhile() -> None:
    """A user's file is about to import torch here, so a worker's own import starts beside it."""
    if "torch" not in sys.modules and allocated_cpus() > 1 and not may_have_gpu():
        server.ask([], allocated_cpus())


class WithoutRay(Backend):
    """Each step gets what an embedded Ray would give it, and so has the same result."""

    def __init__(self, planner: Planner, width: int) -> None:
        self._planner, self._width, self._cpus = planner, width, allocated_cpus()
        self._capacity = Capacity([NodeType(self._cpus, 0, 1)])

    def suits(self, todo: Sequence[QueuedStep]) -> bool:
        steps, schemas = [item.step for item in todo], self._planner.schemas
        if not 0 < len(steps) <= MOST_STEPS:
            return False
        for asked in (schemas.settings_of(step).resources for step in steps):
            if asked.workers > 1 or asked.gpus or (asked.gpus is None and may_have_gpu()):
                return False
        on_features = all(reads_only_features(step, schemas) for step in steps)
        were_quick = sum(item.earlier_seconds or math.inf for item in todo) < RAY_START_SECONDS
        return on_features or were_quick or not self._are_independent(steps)

    def allocate(self, step: Step) -> Allocation:
        settings = self._planner.schemas.settings_of(step)
        return self._capacity.allocate(settings, step.kind, self._width)

    def run(self, dispatcher: Dispatcher) -> None:
        """It returns early, and drops the running step, where Ray would finish sooner."""
        steps = [item.step for item in dispatcher.queue.todo.values()]
        # So that a step which does not fit this machine is refused before any has run.
        for step in steps:
            self.allocate(step)
        modules, began = self._modules(steps), time.monotonic()
        worker, job = LocalWorker(modules, self._cpus), None
        # As in a trial, a step does not run in the user's folder.
        scratch = tempfile.TemporaryDirectory(prefix="vcl-step-", ignore_cleanup_errors=True)
        with dispatcher.display, scratch as folder:
            try:
                while not dispatcher.finished:
                    dispatcher.poll()
                    if not job and (job := dispatcher.next_job()):
                        worker.begin(job, folder)
                    if not job:
                        time.sleep(0.1)
                    elif result := _follow(job, worker, dispatcher):
                        if result.status == "interrupted":
                            worker.end()
                            worker = LocalWorker(modules, self._cpus)
                        dispatcher.ended(job, result)
                        job = None
                    elif time.monotonic() > began + PATIENCE_SECONDS and not dispatcher.is_stopping:
                        left = [step for step in steps if step.id not in dispatcher.queue.results]
                        if self._are_independent(left) and any(map(self._leaves_room, left)):
                            return
            finally:
                worker.end()

    def _are_independent(self, steps: Sequence[Step]) -> bool:
        """Whether they are more than one cell's run, or shards that could run side by side."""
        ids = {step.id for step in steps}
        shards = [step for step in steps if step.kind == "encode"]
        chains = sum(step.kind != "encode" and step.parent not in ids for step in steps)
        return chains > 1 or (len(shards) > 1 and self._leaves_room(shards[0]))

    def _leaves_room(self, step: Step) -> bool:
        """Whether this machine could run a second such step beside it."""
        return self._capacity.slots(self.allocate(step)) > 1

    def _modules(self, steps: Sequence[Step]) -> list[str]:
        """The slow imports that these steps will make, which later runs are then spared."""
        trains = any(step.kind == "train" for step in steps)
        # Torch's optimizers import its compiler.
        modules = {"deepspeed", "torch._dynamo"} if trains else set()
        for step in steps:
            if not reads_only_features(step, self._planner.schemas):
                with contextlib.suppress(InputError):
                    source = self._planner.backbones.of_step(step).source
                    modules.add(f"vcl.backbones.{source}.model")
        return sorted(modules)


def _follow(job: Job, worker: LocalWorker, dispatcher: Dispatcher) -> StepResult | None:
    word = worker.next_word(0.1)
    if isinstance(word, tuple):
        dispatcher.advanced(job, *word)
        return None
    return word
