"""A RayJob, for which KubeRay makes a cluster."""

import secrets
import shlex
import shutil
import subprocess
from typing import Any

import yaml

from vcl.cluster.bundle import Request
from vcl.cluster.config_file import RAY_CLUSTER, ClusterConfig
from vcl.cluster.target import Target, tail
from vcl.errors import InputError
from vcl.tune.autoscaler import kuberay_config
from vcl.tune.capacity import declared_capacity

ENTRYPOINT = "spec.entrypoint"
_SCRIPT_IN_IMAGE = "/opt/vcl/launch/sweep.py"
# KubeRay takes 47 characters, and the suffix has 7.
_LONGEST_STEM = 40
# The other kinds of volume, such as the cache's, belong to one pod.
_SHARED_VOLUME = r"\.volumes\[\d+]\.(?!name$|emptyDir|ephemeral|secret|configMap|projected)"


class Kubernetes(Target):
    can_attach = False

    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        stem = config.fields.get("metadata.name") or config.fields.get("metadata.generateName")
        self._name = f"{str(stem or 'vcl')[:_LONGEST_STEM].rstrip('-')}-{secrets.token_hex(3)}"
        namespace = config.fields.get("metadata.namespace")
        self._kubectl = shlex.join(["kubectl", *(["-n", str(namespace)] if namespace else [])])
        self.may_share_folders = bool(config.find(_SHARED_VOLUME))
        if RAY_CLUSTER in config.fields:
            spec = config.values["spec"]["rayClusterSpec"]
            self.capacity = declared_capacity(kuberay_config(spec))

    def prepare(self, request: Request) -> None:
        """There is no head to ask until the job exists."""
        if not shutil.which("kubectl"):
            raise InputError(f"{self._config.path} is a RayJob, which needs kubectl. Install it.")

    def launch(self, request: Request) -> dict[str, str]:
        manifest = f"{self._config.other_documents}\n---\n{yaml.safe_dump(self.ray_job(request))}"
        done = subprocess.run(
            ["kubectl", "apply", "-f", "-"], input=manifest, capture_output=True, text=True
        )
        if done.returncode:
            raise InputError(f"kubectl refused {self._config.path}:\n{tail(done.stderr)}")
        return {"Watch the driver": f"{self._kubectl} logs --follow job/{self._name}"}

    def shutdown_hint(self) -> dict[str, str]:
        return {"Shut the cluster down": f"{self._kubectl} delete rayjob {self._name}"}

    def ray_job(self, request: Request) -> dict[str, Any]:
        job = self._config.values
        words = str(self._config.fields.get(ENTRYPOINT)).split()
        script = next((word for word in words if word.endswith("sweep.py")), _SCRIPT_IN_IMAGE)
        metadata = {key: it for key, it in job["metadata"].items() if key != "generateName"}
        return job | {
            "metadata": metadata | {"name": self._name},
            "spec": job["spec"] | {"entrypoint": f"python {script} {request.token}"},
        }
