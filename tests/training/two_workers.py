"""Two workers: python -m tests.training.two_workers MEETING_FILE JOBS_FILE"""

import contextlib
import json
import sys
from pathlib import Path
from unittest import mock

import torch.distributed as dist
import torch.multiprocessing

from tests.command import import_libraries
from vcl.store.records import Step
from vcl.training.engine import Engine
from vcl.worker.execute import execute
from vcl.worker.job import Allocation, Job, RunContext


def cut_after(updates):
    update, left = Engine.update, iter(range(updates))

    def limited(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return update(*arguments)

    return mock.patch.object(Engine, "update", limited)


def work(rank, meeting, jobs):
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    for number, (url, step, updates) in enumerate(json.loads(Path(jobs).read_text())):
        name = f"20000101T{number:012}-000000"
        job = Job(RunContext(url, url), Step(**step), name, allocation=Allocation(2))
        with cut_after(updates), contextlib.suppress(KeyboardInterrupt):
            execute(job, lambda *progress: None, debug=True)
        dist.barrier()


if __name__ == "__main__":
    import_libraries()
    torch.multiprocessing.start_processes(work, sys.argv[1:], nprocs=2, start_method="fork")
