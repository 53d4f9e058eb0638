"""A RayJob, for which KubeRay makes a cluster."""

import secrets
import shlex
import shutil
import subprocess
from typing import Any

import yaml

from vcl.cluster.bundle import Request
from vcl.cluster.config_file import ClusterConfig
from vcl.cluster.kuberay_checks import CLUSTER
from vcl.cluster.target import Target, tail
from vcl.errors import InputError
from vcl.tune.autoscaler import kuberay_config
from vcl.tune.capacity import declared_capacity

ENTRYPOINT = ("spec", "entrypoint")
_SCRIPT_IN_IMAGE = "/opt/vcl/launch/sweep.py"
# KubeRay takes 47 characters, and the suffix has 7.
_LONGEST_STEM = 40


class Kubernetes(Target):
    can_attach = False

    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        stem = config.get("metadata", "name") or config.get("metadata", "generateName") or "vcl"
        self._name = f"{stem[:_LONGEST_STEM].rstrip('-')}-{secrets.token_hex(3)}"
        namespace = config.get("metadata", "namespace")
        self._kubectl = shlex.join(["kubectl", *(["-n", str(namespace)] if namespace else [])])
        self.may_share_folders = any("volumeMounts" in keys for keys, _ in config.strings())
        if spec := config.get(*CLUSTER):
            try:
                self.capacity = declared_capacity(kuberay_config(spec))
            # Ray's reader trusts Kubernetes to have checked the types, so any error may come.
            except Exception as error:
                raise InputError(
                    f"{config.path}: Ray's autoscaler cannot read it: {str(error).splitlines()[0]}"
                ) from error

    def prepare(self, request: Request) -> None:
        """There is no head to ask until the job exists."""
        if not shutil.which("kubectl"):
            raise InputError(f"{self._config.path} is a RayJob, which needs kubectl. Install it.")

    def launch(self, request: Request) -> dict[str, str]:
        manifest = yaml.safe_dump_all([*self._config.companions, self.ray_job(request)])
        done = subprocess.run(
            ["kubectl", "apply", "-f", "-"], input=manifest, capture_output=True, text=True
        )
        if done.returncode:
            raise InputError(f"kubectl did not take {self._config.path}:\n{tail(done.stderr)}")
        return {"Watch the driver": f"{self._kubectl} logs --follow job/{self._name}"}

    def shutdown_hint(self) -> dict[str, str]:
        return {"Shut the cluster down": f"{self._kubectl} delete rayjob {self._name}"}

    def ray_job(self, request: Request) -> dict[str, Any]:
        job = self._config.values
        words = self._config.get(*ENTRYPOINT, default="").split()
        script = next((word for word in words if word.endswith("sweep.py")), _SCRIPT_IN_IMAGE)
        metadata = {key: it for key, it in job["metadata"].items() if key != "generateName"}
        return job | {
            "metadata": metadata | {"name": self._name},
            "spec": job["spec"] | {"entrypoint": f"python {script} {request.token}"},
        }
