"""A running cluster behind Ray's job server."""

import contextlib
import logging
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vcl.cluster.bundle import LAUNCH_SCRIPT, Request
from vcl.cluster.target import Target, read_verdict
from vcl.config.secrets import set_aside
from vcl.credentials import with_credentials
from vcl.environment import environment
from vcl.errors import InputError, import_extra, notify


class JobServer(Target):
    def __init__(self, address: str) -> None:
        self._address = set_aside(address).rstrip("/")
        self._client: Any = None

    def preview(self, request: Request) -> str:
        options = ["--address", self._address, "--working-dir", str(LAUNCH_SCRIPT.parent)]
        command = f"ray job submit {shlex.join(options)} -- {_entrypoint(request)}"
        return f"{request.as_comment()}\n{command}"

    def prepare(self, request: Request) -> None:
        import_extra("aiohttp", "cluster", purpose="Submitting to a job server")
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        # Ray prefers its variables to the address that it is given.
        login = with_credentials(self._address)
        with self._translating_errors(), environment(RAY_API_SERVER_ADDRESS=login):
            self._client = JobSubmissionClient(login)
        notify("Checking the sweep on the cluster's head.")
        with self._translating_errors():
            job = self._submit(replace(request, check_only=True))
            while not (details := self._client.get_job_info(job)).status.is_terminal():
                time.sleep(0.5)
            output = f"{details.message}\n{self._client.get_job_logs(job)}"
            self._client.delete_job(job)
        read_verdict(output, self._address)

    def launch(self, request: Request) -> dict[str, str]:
        with self._translating_errors():
            which = f"--address {shlex.quote(self._address)} {self._submit(request)}"
        return {
            "Watch the driver": f"ray job logs --follow {which}",
            "Stop the run": f"ray job stop {which}",
        }

    def run_attached(self, request: Request) -> bool:
        with self._translating_errors():
            job, shown, over = self._submit(request), 0, False
            while not over:
                time.sleep(1)
                status = self._client.get_job_status(job)
                log, over = self._client.get_job_logs(job), status.is_terminal()
                sys.stderr.write(log[shown:])
                shown = len(log)
        return status == "SUCCEEDED"

    def _submit(self, request: Request) -> str:
        request = request.with_private_file()
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(LAUNCH_SCRIPT, folder)
            # Ray keeps a file's mode, where it would put a variable on command lines.
            if request.private_file:
                request.write_private_file(folder)
            return self._client.submit_job(
                entrypoint=_entrypoint(request), runtime_env={"working_dir": folder}
            )

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError as error:
            raise InputError(
                f"The job server at {self._address} refuses this machine's token. "
                "Put the cluster's token in RAY_AUTH_TOKEN, or if it has none, "
                "set RAY_AUTH_MODE=disabled."
            ) from error
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"No Ray job server answers at {self._address}: {str(error).splitlines()[0]} "
                "`ray dashboard CONFIG` or `kubectl port-forward` brings one to this machine."
            ) from error


def _entrypoint(request: Request) -> str:
    return f"python {LAUNCH_SCRIPT.name} {request.token}"
