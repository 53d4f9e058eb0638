"""The `vcl` command in a process of its own."""

import contextlib
import gc
import importlib
import io
import json
import subprocess
import sys
import time
from unittest import mock

import psutil
import pytest

from vcl.cli.main import main
from vcl.driver import run
from vcl.environment import collector_paused

VCL = (sys.executable, "-m", "vcl")
ALWAYS_ON_RAY = "import vcl.driver.short_runs; vcl.driver.short_runs.MOST_STEPS = 0"
LIBRARIES = ("vcl.worker.execute", "vcl.backbones.tiny.model", "deepspeed", "vcl.api.sweeps")


def vcl_with(statement):
    return sys.executable, "-c", f"{statement}; from vcl.cli.main import main; main()"


def vcl_command(*arguments, **options):
    command = [*VCL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


class Driver:
    """A `vcl run` that goes on while the test does things to it."""

    def __init__(self, log, *arguments, on_ray=True, prelude=""):
        self._log = log
        with log.open("wb") as file:
            program = vcl_with(prelude + ALWAYS_ON_RAY) if on_ray else VCL
            command = [*program, "run", *map(str, arguments)]
            self.process = psutil.Popen(command, stdout=file, stderr=file, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()

    @property
    def output(self):
        return self._log.read_text()

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.output

    def exit_code(self):
        wait_until(lambda: self.process.poll() is not None)
        return self.process.returncode


def wait_until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)


def write_sweep(path, base, **blocks):
    """On `shapes` with `tiny` and one thread a step, as in `tests.methods.harness`."""
    defaults = {"data.name": "shapes", "backbone.name": "tiny", "resources.cpus": 1}
    path.write_text(json.dumps({"base": defaults | base, **blocks}))
    return path


def import_libraries(*more):
    """For a script that forks, so that they are imported once, and never searched for garbage."""
    with collector_paused():
        for module in (*LIBRARIES, *more):
            importlib.import_module(module)
    gc.freeze()


def in_this_process(*arguments):
    return run.run_in_process(*arguments[:5])


def steps_in_this_process():
    """`vcl run` keeps its results as usual, but starts no worker. See also `without_ray`."""
    return mock.patch.object(run, "_run_on_workers", in_this_process)


def call_vcl(*arguments):
    """The command in this process, which is quicker: its exit code, and all that it printed."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["vcl", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    printed = (stream.buffer.getvalue().decode() for stream in (out, err))
    return subprocess.CompletedProcess(arguments, ended.value.code, *printed)
