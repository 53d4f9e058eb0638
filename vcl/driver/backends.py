"""The two places where steps run: on Ray, or for `--debug` in this process."""

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from vcl.driver.dispatcher import Dispatcher
from vcl.driver.progress import Display
from vcl.driver.queue import QueuedStep, StepQueue
from vcl.errors import notify
from vcl.search.scheduler import Searcher
from vcl.store.records import Step
from vcl.store.store import Store
from vcl.tune.capacity import cluster_capacity
from vcl.tune.connection import connect
from vcl.tune.visibility import check_data_visible, check_visible, share_weights
from vcl.worker.job import Allocation, RunContext, StepResult


def on_ray(
    todo: list[QueuedStep],
    campaign: RunContext,
    address: str | None,
    width: int,
    searches: Sequence[Searcher] = (),
) -> dict[str, StepResult]:
    """`width` is how many steps could run at once."""
    dispatcher = None
    try:
        with connect(address):
            from vcl.tune.tuner import run_on_tune

            capacity = cluster_capacity()
            allocate = partial(capacity.allocate, width=width)
            first = todo + [it for search in searches for it in search.next_steps(StepQueue(), 1)]
            slots = max(capacity.slots(allocate(item.step)) for item in first)
            store = Store(campaign.results_store)
            if address is not None:
                check_visible(store, capacity)
                check_data_visible([it.step for it in first], Store(campaign.data_store), capacity)

            def shared(items: list[QueuedStep]) -> list[QueuedStep]:
                if address is None:
                    return items
                return [replace(item, step=share_weights(item.step, store)) for item in items]

            def more(search: Searcher, queue: StepQueue) -> list[QueuedStep]:
                return shared(search.next_steps(queue, slots))

            queue = StepQueue(shared(todo), [partial(more, search) for search in searches])
            with Display(queue) as display:
                dispatcher = Dispatcher(queue, campaign, allocate, display, capacity.slots)
                # Tune keeps an idle actor for reuse, whose CPUs Train's workers would wait for.
                alone = all(allocate(item.step).workers == 1 for item in first)
                run_on_tune(dispatcher, slots, reuse_actors=alone)
    except KeyboardInterrupt:
        notify("Stopped. Repeat the command to go on from here.")
        raise
    finally:
        # Only once the workers are gone, or one might beat again.
        if dispatcher:
            dispatcher.abandon()
    return queue.endings


def in_process(
    todo: list[QueuedStep], campaign: RunContext, searches: Sequence[Searcher] = ()
) -> dict[str, StepResult]:
    """An error is raised as it is, for a debugger."""
    import torch

    # DeepSpeed logs to whatever is standard output as it is imported.
    with contextlib.redirect_stdout(sys.stderr):
        from vcl.worker.execute import execute

    def allocate(step: Step) -> Allocation:
        on_gpu = torch.cuda.is_available() and step.settings["resources.gpus"] != 0
        return Allocation(cpus=step.settings["resources.cpus"] or threads, gpus=int(on_gpu))

    threads = torch.get_num_threads()
    queue = StepQueue(todo, [partial(search.next_steps, slots=1) for search in searches])
    # The display is not entered: live bars would fight a debugger for the terminal.
    dispatcher = Dispatcher(queue, campaign, allocate, Display(queue))
    while job := dispatcher.next_job():
        dispatcher.ended(job, execute(job, partial(dispatcher.advanced, job), reraise=True))
    return queue.endings
