"""A cluster that Ray's launcher manages, in a cloud or over SSH."""

import shlex
import subprocess
from dataclasses import replace

from vcl.cluster.bundle import LAUNCH_SCRIPT, Request
from vcl.cluster.config_file import ClusterConfig
from vcl.cluster.target import Target, read_verdict, tail
from vcl.errors import InputError, notify
from vcl.tune.capacity import declared_capacity
from vcl.tune.ray_internals import NO_HEAD_MESSAGE, RAY_COMMAND

_PROBE = 'pgrep -x -u "$(id -u)" gcs_server; echo "vcl-probe=$?"'
_SDKS = {"boto3": "boto3", "google": "google-api-python-client"}


class Launcher(Target):
    def __init__(self, config: ClusterConfig) -> None:
        self._path, self._quoted = config.path, shlex.quote(config.path)
        self.may_share_folders = not config.is_cloud
        types = config.values.get("available_node_types", {}).values()
        # On AWS, Ray looks up the GPUs that a node type omits.
        if all(
            it["resources"].keys() >= {"GPU"} or it["resources"].get("CPU") == 0 for it in types
        ):
            self.capacity = declared_capacity(config.values)

    def prepare(self, request: Request) -> None:
        if not self._is_running():
            notify(f"Starting the cluster of {self._path}.")
            if self._shown("up", "--yes", "--disable-usage-stats", self._path):
                raise InputError(
                    "`ray up` failed, as shown above. Fix that and repeat the command. "
                    f"To remove what it did start: ray down {self._quoted}"
                )
        notify("Checking the sweep on the cluster's head.")
        token = replace(request, check_only=True).token
        try:
            read_verdict(self._captured("submit", *self._script(token)).stdout, self._path)
        except InputError as error:
            raise InputError(
                f"{error}\nThe cluster is up. To end it: ray down {self._quoted}"
            ) from None

    def launch(self, request: Request) -> dict[str, str]:
        done = self._captured("submit", "--tmux", *self._script(request.token))
        if done.returncode:
            raise InputError(f"`ray submit --tmux` failed:\n{tail(done.stdout)}")
        return {"Watch the driver": f"ray attach --tmux {self._quoted}"}

    def run_attached(self, request: Request) -> bool:
        return not self._shown("submit", *self._script(request.token))

    def shutdown_hint(self) -> dict[str, str]:
        return {"Shut the cluster down": f"ray down {self._quoted}"}

    def _is_running(self) -> bool:
        """`ray up` restarts a cluster that runs, so any doubt is an error."""
        output = self._captured("exec", self._path, _PROBE).stdout
        if "vcl-probe=0" in output:
            return True
        if "vcl-probe=1" in output.split() or NO_HEAD_MESSAGE in output:
            return False
        missing = [it for name, it in _SDKS.items() if f"No module named '{name}" in output]
        if missing:
            raise InputError(f"Ray needs the cloud's client here. Run: pip install {missing[0]}")
        raise InputError(f"Cannot tell whether the cluster of {self._path} runs:\n{tail(output)}")

    def _script(self, token: str) -> list[str]:
        return [self._path, str(LAUNCH_SCRIPT), "--", token]

    def _captured(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*RAY_COMMAND, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

    def _shown(self, *arguments: str) -> int:
        # Descriptor 2, since standard output is for results.
        command = [*RAY_COMMAND, *arguments]
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2).returncode
