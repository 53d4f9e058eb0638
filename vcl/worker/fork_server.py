"""A process that imports the libraries once, and forks a worker for each short run.

It never runs a step or a user's code, so each worker starts as a new process would.
"""

import contextlib
import gc
import importlib
import os
import queue
import select
import signal
import socket
import sys
import threading
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

from vcl.environment import collector_paused

_REQUEST_BYTES = 4096


def serve(control: socket.socket) -> None:
    """A request names modules to import, and may bring a socket for a new worker."""
    variables, imported = dict(os.environ), _module_times()
    while True:
        select.select([control], [], [])
        # A library or vcl was edited. The request stays in the socket, for the new program.
        if not imported.items() <= _module_times().items():
            os.execve(sys.executable, sys.orig_argv, variables)
        modules, sockets, _, _ = socket.recv_fds(control, _REQUEST_BYTES, 1)
        if not modules:
            return
        for module in modules.decode().split():
            # The step that needs it meets the error again, and reports it.
            with contextlib.suppress(Exception), collector_paused():
                importlib.import_module(module)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        # A worker's collections would otherwise copy every page that it shares.
        gc.freeze()
        for descriptor in sockets:
            with Connection(descriptor) as driver:
                if os.fork() == 0:
                    try:
                        _work(driver)
                    finally:
                        os._exit(1)
        imported = _module_times() | imported


def _module_times() -> dict[str, int]:
    """When the file of each imported module last changed."""
    times = {}
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and (file := vars(module).get("__file__")):
            with contextlib.suppress(OSError):
                times[file] = os.stat(file).st_mtime_ns
    return times


def _work(driver: Connection) -> None:
    """Sends its process id, and then for each job its progress and its result."""
    os.set_inheritable(driver.fileno(), False)
    driver.send(os.getpid())
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(driver, requests), daemon=True).start()
    while True:
        job, inheritance, folder = requests.get()
        os.chdir(folder)
        inheritance.adopt(job)
        driver.send(_attempt(job, driver))


def _attempt(job: Any, driver: Connection) -> Any:
    from vcl.worker.job import StepResult, throttled

    try:
        from vcl.worker.execute import execute

        return execute(job, throttled(lambda *progress: driver.send(progress)))
    except Exception as error:
        return StepResult("interrupted", f"its worker raised {error!r}.")


def _listen(driver: Connection, requests: "queue.SimpleQueue[Any]") -> None:
    """A driver that dies takes its worker along, even in the middle of a step."""
    try:
        while True:
            requests.put(driver.recv())
    finally:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # Python's own exit takes a second once torch is loaded.
