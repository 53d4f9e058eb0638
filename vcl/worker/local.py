"""The driver's end of a worker on this machine that needs no Ray. See `fork_server`."""

import atexit
import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import psutil

from vcl.environment import library_environment, library_path, step_environment
from vcl.worker.family import end_family, signals_blocked, with_descendants
from vcl.worker.inheritance import Inheritance
from vcl.worker.job import WORKER_LOST, Job, StepResult


class _Server:
    """One for the process, so that a notebook's later runs find the libraries imported."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._made_from: object = None
        self._is_used = False
        atexit.register(self.end)

    def ask(self, modules: Iterable[str], threads: int, *descriptors: int) -> None:
        """To import the modules, and to fork a worker for a socket, if one is given."""
        variables = {"OMP_NUM_THREADS": str(threads)} | library_environment() | step_environment()
        # DeepSpeed would take any GPU that it sees.
        variables["CUDA_VISIBLE_DEVICES"] = ""
        made_from = os.getpid(), os.getcwd(), variables, _installed_packages()
        with self._lock:
            has_died = self._running and self._running[0].poll() is not None
            if has_died or made_from != self._made_from:
                self.end()
            self._running, self._made_from = self._running or _start(variables), made_from
            # If it has just died, the worker's socket closes, and the worker counts as lost.
            with contextlib.suppress(OSError):
                request = " ".join(["vcl.worker.execute", *modules]).encode()
                socket.send_fds(self._running[1], [request], descriptors)
            self._is_used |= bool(descriptors)

    def end_if_unused(self) -> None:
        with self._lock:
            if not self._is_used:
                self.end()

    def end(self) -> None:
        if self._running:
            (process, control), self._running = self._running, None
            control.close()
            process.kill()
            process.wait()


def _start(variables: dict[str, str]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs, signals_blocked(signal.SIGINT, signal.SIGTERM):
        # Unbuffered, so that what a step prints is in its log at once, and after a crash.
        process = subprocess.Popen(
            [sys.executable, "-uP", "-m", "vcl.worker.fork_server", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=variables,
        )
    return process, ours


def _installed_packages() -> set[Path]:
    """Libraries look for their optional packages just once, as they are imported."""
    return {path for folder in library_path() for path in Path(folder).glob("*.dist-info")}


server = _Server()


class LocalWorker:
    def __init__(self, modules: Iterable[str], threads: int) -> None:
        """It starts in the background, with `modules` imported."""
        self._connection: Connection
        self._connection, theirs = Pipe()
        self._process: psutil.Process | None = None
        self._waiting: tuple[Job, Inheritance, str] | None = None
        with theirs:
            server.ask(modules, threads, theirs.fileno())

    def begin(self, job: Job, folder: str) -> None:
        self._waiting = job, Inheritance.of_driver(), folder

    def next_word(self, seconds: float) -> tuple[float, str, float] | StepResult | None:
        """The job's progress or its result, if either comes in time."""
        try:
            # Only once it reads, or a large job would hold the driver up through the imports.
            if self._process and self._waiting:
                self._connection.send(self._waiting)
                self._waiting = None
            if not self._connection.poll(seconds):
                # A process that the step has forked may keep a dead worker's socket open.
                is_dead = self._process and self._process.status() == psutil.STATUS_ZOMBIE
                return WORKER_LOST if is_dead and not self._connection.poll() else None
            word = self._connection.recv()
            if isinstance(word, int):
                self._process = psutil.Process(word)
                return None
            return word
        except (EOFError, OSError, psutil.NoSuchProcess):
            return WORKER_LOST

    def end(self) -> None:
        family = with_descendants([self._process] if self._process else [])
        self._connection.close()
        end_family(family)
