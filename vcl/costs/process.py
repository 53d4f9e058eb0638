"""Measures steps in processes of their own.

A method may remember what it computed from fake tensors or random weights, and CUDA keeps memory
until its process ends. Neither must reach a run that follows in the same notebook.
"""

import contextlib
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import psutil

from vcl.allocation import memory_limit
from vcl.credentials import known_credentials
from vcl.environment import library_path, step_environment
from vcl.errors import InputError
from vcl.methods.registry import CodeFile
from vcl.store.records import Step
from vcl.tune.connection import check_temp_folder
from vcl.tune.machine import allocated_cpus

_STEPS_FOR_A_PROCESS = 20
"""Fewer are counted in about the time that its imports take."""
_MOST_PROCESSES, _PROCESS_BYTES = 8, 2 * 2**30


@dataclass(frozen=True)
class Request:
    store: str
    code: tuple[CodeFile, ...]
    steps: list[Step]
    gpu: str | None
    """The card to count for. None times this machine."""
    credentials: tuple[str, ...] = field(default_factory=known_credentials, repr=False)


def measure(request: Request) -> Generator[Any, None, None]:
    """The device's name, and then each step's cost."""
    check_temp_folder()
    count = _process_count(request)
    with (
        tempfile.TemporaryDirectory(prefix="vcl-estimate-") as cache,
        contextlib.ExitStack() as stack,
    ):
        shares = (replace(request, steps=request.steps[first::count]) for first in range(count))
        children = [stack.enter_context(_child(share, cache)) for share in shares]
        device, *_ = (next_reply() for next_reply in children)
        yield device
        for _, next_reply in zip(request.steps, itertools.cycle(children)):
            yield next_reply()


def _process_count(request: Request) -> int:
    """Counting is plain Python, on one core. A timing must have the machine to itself."""
    if not request.gpu:
        return 1
    in_memory = min(memory_limit(), psutil.virtual_memory().available) // _PROCESS_BYTES
    worthwhile = len(request.steps) // _STEPS_FOR_A_PROCESS
    return max(1, min(allocated_cpus(), in_memory, worthwhile, _MOST_PROCESSES))


@contextlib.contextmanager
def _child(request: Request, cache: str) -> Iterator[Callable[[], Any]]:
    """Gives a function that waits for its next reply."""
    path = sys.path if request.code else library_path()
    variables = {"VCL_CACHE": cache, "PYTHONPATH": os.pathsep.join(path)}
    if request.gpu:
        variables["OMP_NUM_THREADS"] = "1"
    if request.gpu or all(step.settings["resources.gpus"] == 0 for step in request.steps):
        variables["CUDA_VISIBLE_DEVICES"] = ""

    def next_reply() -> Any:
        assert child.stdout
        try:
            reply = pickle.load(child.stdout)
        except EOFError:
            code = child.wait()
            log.seek(0)
            last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(
                f"The process ended with code {code}, as it does when the machine "
                f"runs out of memory. It last printed: {last or 'nothing'}"
            ) from None
        if isinstance(reply, InputError):
            raise reply
        return reply

    with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as log:
        pickle.dump(request, asked)
        asked.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "vcl.costs.child"],
            stdin=asked,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | step_environment() | variables,
        ) as child:
            try:
                yield next_reply
            finally:
                child.kill()
