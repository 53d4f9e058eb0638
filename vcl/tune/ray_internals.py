"""Every use of Ray's private interfaces. Each has a test that fails when Ray changes it."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def loopback_without_dashboard() -> Iterator[None]:
    """For an embedded Ray.

    Even when it is switched off, the dashboard's process starts and asks for cloud metadata.
    And Ray reads its loopback switch once, as it is imported, which the caller may have done.
    """
    from ray._private import ray_constants
    from ray._private.node import Node

    before = Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER
    Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER = lambda *_, **__: None, False
    try:
        yield
    finally:
        Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER = before


def logs_folder() -> str:
    """This node's. It tells the cluster's own autoscaler from another's on the same machine."""
    from ray._private.worker import global_worker

    return global_worker.node.get_logs_dir_path()


def read_ray_cluster(namespace: str, name: str) -> dict[str, Any]:
    """A RayCluster's spec, from within one of its pods."""
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    return KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")["spec"]


def autoscaling_config(cluster_spec: dict[str, Any]) -> dict[str, Any]:
    """What Ray's autoscaler makes of a RayCluster's spec."""
    from ray.autoscaler._private.kuberay import autoscaling_config as kuberay

    resource = {"metadata": {"name": "", "namespace": ""}, "spec": cluster_spec}
    return kuberay._derive_autoscaling_config_from_ray_cr(resource)


def join_process_group(backend: str, rank: int, count: int, url: str) -> None:
    """What Ray Train does in each worker, at a rendezvous that its options do not offer."""
    from ray.train.torch import config

    config._set_torch_distributed_env_vars()
    config._setup_torch_process_group(backend, rank, count, url)
