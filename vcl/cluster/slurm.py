"""Slurm: a job array, in which each job is a `vcl run` with a Ray of its own."""

import contextlib
import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from vcl.allocation import SLURM_VARIABLES
from vcl.cluster.bundle import Request
from vcl.cluster.slurm_config import SlurmConfig
from vcl.cluster.slurm_script import batch_script
from vcl.cluster.target import Target, tail
from vcl.credentials import as_variable
from vcl.errors import InputError
from vcl.store.disk import make_root
from vcl.store.store import Store
from vcl.tune.capacity import Capacity, NodeType


class Slurm(Target):
    shares_all_folders = True
    reaches_hub = False

    def __init__(self, config: SlurmConfig) -> None:
        self._config, self._folder = config, Path(config.folder).expanduser().absolute()
        self.capacity = Capacity([NodeType(config.cpus, config.gpu_count, 1, accelerators=None)])

    def check_reachable(self) -> None:
        if not shutil.which("sbatch"):
            raise InputError("There is no sbatch on PATH. Submit from the cluster's login node.")

    def preview(self, request: Request) -> str:
        code = self._code_folder(request)
        jobs = min(self._config.array, request.width or self._config.array)
        arguments = request.run_arguments(code)
        return batch_script(
            self._config, request.sweeps[0], jobs, code, request.revision, arguments
        )

    def prepare(self, request: Request) -> None:
        archive, code = Store(request.store).files.read(request.archive), self._code_folder(request)
        try:
            make_root(self._folder)
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                zipfile.ZipFile(io.BytesIO(archive)).extractall(f"{scratch}/all")
                with contextlib.suppress(OSError):  # The same code was submitted before.
                    os.rename(f"{scratch}/all", code)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self._folder}: {error.strerror}. Set folder in the Slurm config."
            ) from error

    def launch(self, request: Request) -> dict[str, str]:
        job, _ = self._sbatch(request)
        return {
            "See the jobs": f"squeue -j {job}",
            "Read their logs": f"tail -F {shlex.quote(str(self._folder))}/{job}_*.log",
            "Stop them": f"scancel {job}",
        }

    def run_attached(self, request: Request) -> bool:
        job, passed = self._sbatch(replace(request, width=1), "--wait")
        for log in self._folder.glob(f"{job}_*.log"):
            print(log.read_text(errors="replace"), end="", file=sys.stderr)
        return passed

    def _sbatch(self, request: Request, *options: str) -> tuple[str, bool]:
        """The job's id, and whether sbatch exited with 0."""
        # Slurm passes the environment on. Others may be able to read the script.
        environment = os.environ | as_variable(request.credentials)
        # A shell that is itself in a job would pass that job's size off as these jobs'.
        for name in (*SLURM_VARIABLES, "CUDA_VISIBLE_DEVICES"):
            environment.pop(name, None)
        done = subprocess.run(
            ["sbatch", "--parsable", *options],
            input=self.preview(request),
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        job = "".join(done.stdout.splitlines()[-1:]).partition(";")[0]
        if not job.isdecimal():
            raise InputError(f"Slurm refuses the jobs:\n{tail(done.stderr)}")
        return job, done.returncode == 0

    def _code_folder(self, request: Request) -> Path:
        return self._folder / f"code-{os.getuid()}-{Path(request.archive).parent.name[:12]}"
