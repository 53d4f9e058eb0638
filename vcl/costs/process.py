"""Measures steps in a process of their own.

A method may remember what it computed from fake tensors or random weights, and CUDA keeps memory
until its process ends. Neither must reach a run that follows in the same notebook.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vcl.credentials import known_credentials
from vcl.environment import library_path, step_environment
from vcl.errors import InputError
from vcl.methods.registry import CodeFile
from vcl.store.records import Step
from vcl.tune.connection import check_temp_folder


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
    with tempfile.TemporaryDirectory(prefix="vcl-estimate-") as folder:
        path = sys.path if request.code else library_path()
        variables = {"VCL_CACHE": folder, "PYTHONPATH": os.pathsep.join(path)}
        if request.gpu or all(step.settings["resources.gpus"] == 0 for step in request.steps):
            variables["CUDA_VISIBLE_DEVICES"] = ""
        asked, log = Path(folder, "request"), Path(folder, "log")
        asked.write_bytes(pickle.dumps(request))
        with (
            asked.open("rb") as stdin,
            log.open("wb") as stderr,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "vcl.costs.child"],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=os.environ | step_environment() | variables,
            ) as child,
        ):
            assert child.stdout
            try:
                for _ in range(1 + len(request.steps)):
                    if isinstance(reply := pickle.load(child.stdout), InputError):
                        raise reply
                    yield reply
            except EOFError:
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise InputError(
                    f"The process ended with code {child.wait()}, as it does when the machine "
                    f"runs out of memory. It last printed: {last or 'nothing'}"
                ) from None
            finally:
                child.kill()
