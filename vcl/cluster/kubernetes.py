"""A RayJob, for which KubeRay makes a cluster."""

import copy
import json
import secrets
import shlex
import shutil
import subprocess
from typing import Any

import yaml

from vcl.cluster.bundle import PRIVATE_VARIABLE, Request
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
        self._in_namespace = ["-n", str(namespace)] if namespace else []
        self._kinds = "rayjob"
        self.may_share_folders = bool(config.find(_SHARED_VOLUME))
        if RAY_CLUSTER in config.fields:
            spec = config.values["spec"]["rayClusterSpec"]
            self.capacity = declared_capacity(kuberay_config(spec))

    def check_reachable(self) -> None:
        if not shutil.which("kubectl"):
            raise InputError(f"{self._config.path} is a RayJob, which needs kubectl. Install it.")

    def preview(self, request: Request) -> str:
        note = f"# The Secret {self._name} is made first, with the passwords that the sweeps need."
        notes = [request.as_comment(), *([note] if request.credentials else [])]
        return "\n".join([*notes, self._manifest(request)])

    def prepare(self, request: Request) -> None:
        """There is no head to ask until the job exists."""

    def launch(self, request: Request) -> dict[str, str]:
        manifest = self._manifest(request)
        if request.credentials:
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self._name}}
            secret["stringData"] = {"private": request.private_part}
            # `apply` would copy the data into an annotation.
            self._hand_over(json.dumps(secret), *self._in_namespace, "create")
            self._kinds += ",secret"
        self._hand_over(manifest, "apply")
        return {"Watch the driver": self._typed("logs", "--follow", f"job/{self._name}")}

    def shutdown_hint(self) -> dict[str, str]:
        return {"Shut the cluster down": self._typed("delete", self._kinds, self._name)}

    def ray_job(self, request: Request) -> dict[str, Any]:
        job = copy.deepcopy(self._config.values)
        words = str(self._config.fields.get(ENTRYPOINT)).split()
        script = next((word for word in words if word.endswith("sweep.py")), _SCRIPT_IN_IMAGE)
        job["metadata"].pop("generateName", None)
        job["metadata"]["name"] = self._name
        job["spec"]["entrypoint"] = f"python {script} {request.token}"
        if request.credentials:
            self._give_secret(job["spec"])
        return job

    def _give_secret(self, spec: dict[str, Any]) -> None:
        if RAY_CLUSTER not in self._config.fields:
            raise InputError(
                "The sweeps need a URL's password or query, which a RayJob cannot give to a "
                "cluster that it only selects. Submit to that cluster's job server instead."
            )
        containers = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
        source = {"secretKeyRef": {"name": self._name, "key": "private"}}
        variables = [*containers[0].get("env", []), {"name": PRIVATE_VARIABLE, "valueFrom": source}]
        containers[0] = containers[0] | {"env": variables}

    def _manifest(self, request: Request) -> str:
        job = yaml.safe_dump(self.ray_job(request), sort_keys=False)
        others = self._config.other_documents
        return f"{others}\n---\n{job}" if others.strip() else job

    def _hand_over(self, document: str, *arguments: str) -> None:
        command = ["kubectl", *arguments, "-f", "-"]
        done = subprocess.run(command, input=document, capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"kubectl refused {self._config.path}:\n{tail(done.stderr)}")

    def _typed(self, *arguments: str) -> str:
        return shlex.join(["kubectl", *self._in_namespace, *arguments])
