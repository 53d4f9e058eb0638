"""The process that measures steps: a `Request` on its input, and replies on its output."""

import gc
import os
import pickle
import sys
import traceback
from collections.abc import Iterator

from vcl.costs.process import Request
from vcl.costs.work import StepCost
from vcl.credentials import adopt_credentials
from vcl.errors import InputError, StepError, StorageError


def replies(request: Request) -> Iterator[str | StepCost]:
    """The device's name, and then each step's cost."""
    import torch

    from vcl.costs.cards import CARDS
    from vcl.costs.measure import Measurer
    from vcl.costs.meters import Clock, Counter
    from vcl.methods.registry import Registry
    from vcl.store.store import Store
    from vcl.worker import gpu
    from vcl.worker.provenance import cpu_model

    store, registry = Store(request.store), Registry(request.code)
    if request.gpu:
        yield request.gpu
        yield from map(Measurer(Counter(CARDS[request.gpu]), store, registry).cost, request.steps)
        return

    asked = any(step.settings["resources.gpus"] for step in request.steps)
    # With a driver that is too old, torch sees no GPU, and the CPU would be timed instead.
    on_gpu = asked or torch.cuda.is_available() or gpu.driver_sees_gpu()
    if on_gpu and (problem := gpu.gpu_problem()):
        raise InputError(f"This machine {problem}")
    yield torch.cuda.get_device_name() if on_gpu else cpu_model()
    timing = Measurer(Clock(on_gpu), store, registry)
    counting = Measurer(Counter(None, on_gpu), store, registry)
    threads = torch.get_num_threads()
    for step in request.steps:
        torch.set_num_threads(step.settings["resources.cpus"] or threads)
        yield timing.cost(step).with_counts(counting.cost(step))


def main() -> None:
    # A full collection frees next to nothing of what imports and data sets leave, and is slow.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    # Libraries and methods print, so the replies get a descriptor of their own.
    with os.fdopen(os.dup(1), "wb", buffering=0) as output:
        os.dup2(2, 1)
        request: Request = pickle.load(sys.stdin.buffer)
        adopt_credentials(request.credentials)
        try:
            for reply in replies(request):
                pickle.dump(reply, output)
        except (InputError, StepError, StorageError) as error:
            pickle.dump(InputError(str(error)), output)
        except Exception as error:
            pickle.dump(InputError(_explained(error)), output)


def _explained(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    place = next(it for it in reversed(frames) if f"{os.sep}torch{os.sep}" not in it.filename)
    message = next(iter(str(error).splitlines()), "")
    return f"{type(error).__name__}: {message} ({place.filename}:{place.lineno})"


if __name__ == "__main__":
    main()
