"""A cluster that Ray's launcher manages, in a cloud or over SSH."""

import shlex
import subprocess
import tempfile
from dataclasses import replace

from vcl.cluster.bundle import LAUNCH_SCRIPT, Request
from vcl.cluster.config_file import ClusterConfig
from vcl.cluster.target import Target, read_verdict, tail
from vcl.errors import InputError, notify
from vcl.tune.capacity import declared_capacity
from vcl.tune.ray_internals import NO_HEAD_MESSAGE, RAY_COMMAND

_PROBE = 'pgrep -x -u "$(id -u)" gcs_server; echo "vcl-probe=$?"'
_UP = ("up", "--yes", "--disable-usage-stats")
_SDKS = {"boto3": "boto3", "google": "google-api-python-client"}


class Launcher(Target):
    def __init__(self, config: ClusterConfig) -> None:
        self._path, self._quoted = config.path, shlex.quote(config.path)
        self.may_share_folders = not config.is_cloud
        types = config.values.get("available_node_types", {}).values()
        # On AWS, Ray looks up the GPUs that a node type omits.
        if all("GPU" in node["resources"] or node["resources"].get("CPU") == 0 for node in types):
            self.capacity = declared_capacity(config.values)

    def preview(self, request: Request) -> str:
        request = request.with_private_file()
        detach = [] if "--smoke" in request.options else ["--tmux"]
        lines = ["# Only if the cluster is not running:", shlex.join(["ray", *_UP, self._path])]
        if name := request.private_file:
            lines += ["# The passwords that the sweeps need, in a file that only you can read:"]
            lines += [shlex.join(["ray", "rsync-up", self._path, name, f"~/{name}"])]
        submit = shlex.join(["ray", "submit", *detach, *self._script(request)])
        return "\n".join([*lines, request.as_comment(), submit])

    def prepare(self, request: Request) -> None:
        if not self._is_running():
            notify(f"Starting the cluster of {self._path}.")
            if self._shown(*_UP, self._path):
                raise InputError(
                    "`ray up` failed, as shown above. Fix that and repeat the command. "
                    f"To remove what it did start: ray down {self._quoted}"
                )
        notify("Checking the sweep on the cluster's head.")
        try:
            script = self._sent(replace(request, check_only=True))
            read_verdict(self._captured("submit", *script).stdout, self._path)
        except InputError as error:
            raise InputError(
                f"{error}\nThe cluster is up. To end it: ray down {self._quoted}"
            ) from None

    def launch(self, request: Request) -> dict[str, str]:
        done = self._captured("submit", "--tmux", *self._sent(request))
        if done.returncode:
            raise InputError(f"`ray submit --tmux` failed:\n{tail(done.stdout)}")
        return {"Watch the driver": f"ray attach --tmux {self._quoted}"}

    def run_attached(self, request: Request) -> bool:
        return not self._shown("submit", *self._sent(request))

    def shutdown_hint(self) -> dict[str, str]:
        return {"Shut the cluster down": f"ray down {self._quoted}"}

    def _is_running(self) -> bool:
        """`ray up` restarts a cluster that runs, so any doubt is an error."""
        output = self._captured("exec", self._path, _PROBE).stdout
        if "vcl-probe=0" in output:
            return True
        if "vcl-probe=1" in output.split() or NO_HEAD_MESSAGE in output:
            return False
        missing = [
            package for name, package in _SDKS.items() if f"No module named '{name}" in output
        ]
        if missing:
            raise InputError(f"Ray needs the cloud's client here. Run: pip install {missing[0]}")
        raise InputError(f"Cannot tell whether the cluster of {self._path} runs:\n{tail(output)}")

    def _sent(self, request: Request) -> list[str]:
        """`_script`, once the head has the request's passwords."""
        request = request.with_private_file()
        if name := request.private_file:
            with tempfile.TemporaryDirectory() as folder:
                file = request.write_private_file(folder)
                done = self._captured("rsync-up", self._path, str(file), f"~/{name}")
            if done.returncode:
                raise InputError(f"`ray rsync-up` failed:\n{tail(done.stdout)}")
        return self._script(request)

    def _script(self, request: Request) -> list[str]:
        return [self._path, str(LAUNCH_SCRIPT), "--", request.token]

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
