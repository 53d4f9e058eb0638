"""Finds the config of the connected cluster's autoscaler.

Ray tells a driver nothing of nodes that are yet to start: neither version of its autoscaler fills
in `get_cluster_config`. So the head is asked for what the autoscaler itself reads.
"""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from vcl.errors import InputError
from vcl.tune import ray_internals
from vcl.tune.ray_internals import HEAD_RESOURCE

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_KEPT = ("available_node_types", "head_node_type", "max_workers")


@dataclass(frozen=True)
class Autoscaler:
    config: dict[str, Any]
    """The node types and their limits, as in a cluster launcher's file."""
    age: float | None = None
    """Seconds since it started, where that is known."""


def find_autoscaler() -> Autoscaler | None:
    import ray

    here = ray.get_runtime_context().get_node_id()
    if any(node["NodeID"] == here and HEAD_RESOURCE in node["Resources"] for node in ray.nodes()):
        return _on_head()
    try:
        return ray.get(ray.remote(num_cpus=0, resources={HEAD_RESOURCE: 0.001})(_on_head).remote())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


def _on_head() -> Autoscaler | None:
    # The process, and not ~/ray_bootstrap_config.yaml, which may belong to another cluster.
    if found := ray_internals.autoscaler_process():
        process, path = found
        if path is None:
            return None
        config = _read_as(process, path)
        return Autoscaler(_without_secrets(config), time.time() - process.create_time())
    # Under KubeRay, the autoscaler runs in a container of its own.
    name = os.environ.get("RAY_CLUSTER_NAME")
    return Autoscaler(_without_secrets(_from_kubernetes(name))) if name else None


def _read_as(process: psutil.Process, path: str) -> dict[str, Any]:
    """The driver may have another home and working folder than the autoscaler."""
    try:
        if path.startswith("~/"):
            path = process.environ().get("HOME", str(Path.home())) + path[1:]
        return yaml.safe_load(Path(process.cwd(), path).read_bytes())
    except (OSError, psutil.Error) as error:
        raise InputError(
            f"Cannot read the autoscaler's config {path}, to learn what its workers will have: "
            f"{error}. Run as the user who started Ray on the head."
        ) from None


def _from_kubernetes(name: str) -> dict[str, Any]:
    """The head's pod may read its RayCluster, since the autoscaler shares its service account."""
    try:
        namespace = os.environ.get("RAY_CLUSTER_NAMESPACE") or _NAMESPACE_FILE.read_text().strip()
        cluster_spec = ray_internals.read_ray_cluster(namespace, name)
    except OSError as error:
        raise InputError(
            f"The head cannot read the RayCluster {name}, to learn what its workers will have: "
            f"{error}. Let its service account get rayclusters."
        ) from None
    return kuberay_config(cluster_spec)


def kuberay_config(cluster_spec: dict[str, Any]) -> dict[str, Any]:
    """A RayCluster's node types and limits, as in a cluster launcher's file."""
    # Kubernetes' defaults, which a file that it has not seen yet may lack.
    defaults = {"minReplicas": 0, "maxReplicas": 2**31 - 1}
    groups = [defaults | group for group in cluster_spec.get("workerGroupSpecs", [])]
    if not cluster_spec.get("enableInTreeAutoscaling"):
        groups = [group | {"maxReplicas": group.get("replicas", 0)} for group in groups]
    return ray_internals.autoscaling_config(cluster_spec | {"workerGroupSpecs": groups})


def _without_secrets(config: dict[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in _KEPT if key in config}
