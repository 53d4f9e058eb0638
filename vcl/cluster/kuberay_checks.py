"""What can be wrong with a KubeRay RayJob."""

import re
from collections.abc import Iterator
from typing import Any

from vcl.cluster.config_file import ClusterConfig, Keys, Problem, dotted
from vcl.cluster.fields import field_problems, names
from vcl.cluster.pins import image_problems

CLUSTER = ("spec", "rayClusterSpec")
_HEAD = (*CLUSTER, "headGroupSpec")
_WORKERS = (*CLUSTER, "workerGroupSpecs")

# KubeRay's ray.io/v1 and Kubernetes' pod. Both gain fields, so only near misses are reported.
_CONTAINER = names(
    """args command env envFrom imagePullPolicy lifecycle livenessProbe name ports readinessProbe
    resizePolicy restartPolicy securityContext startupProbe volumeDevices volumeMounts workingDir"""
) | {"image": str, "resources": {"limits": dict, "requests": dict, "claims": None}}
_POD = {
    "metadata": None,
    "spec": names(
        """affinity automountServiceAccountToken dnsConfig dnsPolicy hostIPC hostname hostNetwork
        hostPID imagePullSecrets initContainers nodeName priority priorityClassName restartPolicy
        runtimeClassName schedulerName securityContext serviceAccount serviceAccountName
        terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes"""
    )
    | {"containers": [_CONTAINER], "nodeSelector": dict},
}
_GROUP = names("labels resources") | {"rayStartParams": dict, "template": _POD}
_COUNTS = dict.fromkeys(("replicas", "minReplicas", "maxReplicas", "numOfHosts"), int)
_RAY_CLUSTER = names(
    "gcsFaultToleranceOptions headServiceAnnotations managedBy suspend upgradeStrategy"
) | {
    "rayVersion": str,
    "enableInTreeAutoscaling": bool,
    "authOptions": {"mode": {"token", "disabled"}, "secretName": str},
    "autoscalerOptions": names(
        "env envFrom image imagePullPolicy resources securityContext version volumeMounts"
    )
    | {"idleTimeoutSeconds": int, "upscalingMode": {"Default", "Aggressive", "Conservative"}},
    "headGroupSpec": _GROUP | names("enableIngress headService serviceType"),
    "workerGroupSpecs": [
        _GROUP | _COUNTS | names("groupName idleTimeoutSeconds priority scaleStrategy suspend")
    ],
}
_RAY_JOB = {
    "apiVersion": {"ray.io/v1"},
    "kind": {"RayJob"},
    "metadata": names("annotations labels") | {"name": str, "generateName": str, "namespace": str},
    "spec": names(
        """activeDeadlineSeconds backoffLimit clusterSelector deletionPolicy deletionStrategy
        entrypointNumCpus entrypointNumGpus entrypointResources jobId managedBy metadata
        preRunningDeadlineSeconds runtimeEnvYAML submissionMode submitterConfig
        submitterPodTemplate suspend ttlSecondsAfterFinished"""
    )
    | {"entrypoint": str, "shutdownAfterJobFinishes": bool, "rayClusterSpec": _RAY_CLUSTER},
}
_SPOT = re.compile(r"(gke-spot|gke-preemptible)=true|=spot$")


def kuberay_problems(config: ClusterConfig) -> Iterator[Problem]:
    if config.get("kind") != "RayJob":
        yield Problem(("kind",), "The file holds no RayJob. Start from clusters/kuberay.yaml.")
        return
    yield from field_problems(config.values, _RAY_JOB, (), complete=False)
    yield from _required(config, (), "apiVersion", "metadata", "spec")
    if config.get("spec", "clusterSelector"):
        return
    if not config.get(*_HEAD, default={}):
        yield Problem(_HEAD, f"{dotted(_HEAD)} is missing.")
        return
    workers = [(*_WORKERS, index) for index in range(len(config.get(*_WORKERS, default=[])))]
    for group in (_HEAD, *workers):
        yield from _group(config, group)
    for group in workers:
        yield from _worker_group(config, group)
    yield from _head(config, has_workers=bool(workers))
    yield from _dashboard(config)


def _required(config: ClusterConfig, keys: Keys, *fields: Any) -> Iterator[Problem]:
    for field in fields:
        if config.get(*keys, field) is None:
            yield Problem((*keys, field), f"{dotted((*keys, field))} is missing.")


def _ray_container(group: Keys) -> Keys:
    return (*group, "template", "spec", "containers", 0)


def _group(config: ClusterConfig, group: Keys) -> Iterator[Problem]:
    container = _ray_container(group)
    yield from _required(config, container, "name", "image")
    yield from image_problems((*container, "image"), config.get(*container, "image", default=""))
    for keys in ((*group, "rayStartParams"), (*group, "template", "spec", "nodeSelector")):
        values = config.get(*keys, default={})
        yield from field_problems(values, dict.fromkeys(values, str), keys)
    places = [(*container, "resources", it, "cpu") for it in ("limits", "requests")]
    places += [(*group, "rayStartParams", "num-cpus"), (*group, "resources", "CPU")]
    if all(config.get(*keys) is None for keys in places):
        yield Problem(
            places[0], f"{dotted(places[0])} is missing, and the autoscaler needs it. Set it."
        )


def _worker_group(config: ClusterConfig, group: Keys) -> Iterator[Problem]:
    yield from _required(config, group, "groupName")
    least = config.get(*group, "minReplicas", default=0)
    if least > config.get(*group, "maxReplicas", default=least):
        yield Problem((*group, "minReplicas"), "minReplicas is above maxReplicas.")
    if not (config.get(*CLUSTER, "enableInTreeAutoscaling") or config.get(*group, "replicas")):
        yield Problem(
            (*group, "replicas"),
            "This group has no replicas and will get none. Set enableInTreeAutoscaling: true.",
        )


def _head(config: ClusterConfig, has_workers: bool) -> Iterator[Problem]:
    selector = (*_HEAD, "template", "spec", "nodeSelector")
    for label, value in config.get(*selector, default={}).items():
        if _SPOT.search(f"{label}={value}".lower()):
            yield Problem(
                (*selector, label),
                "The head is on a spot node. When that is taken back, the run stops. "
                f"Remove {label} from its nodeSelector.",
            )
    cpus = config.get(*_HEAD, "resources", "CPU") or config.get(
        *_HEAD, "rayStartParams", "num-cpus"
    )
    if has_workers and str(cpus) != "0":
        yield Problem(
            (*_HEAD, "rayStartParams"),
            "The head offers its CPUs, so steps may run on it and starve the driver. "
            'Add num-cpus: "0" to its rayStartParams.',
        )


def _dashboard(config: ClusterConfig) -> Iterator[Problem]:
    services = [(*_HEAD, "serviceType"), (*_HEAD, "headService", "spec", "type")]
    exposed: list[Keys] = [it for it in services if config.get(*it) in ("LoadBalancer", "NodePort")]
    switches = [(*_HEAD, "enableIngress"), (*_HEAD, "template", "spec", "hostNetwork")]
    for keys in exposed + [it for it in switches if config.get(*it)]:
        yield Problem(
            keys,
            f"{keys[-1]} makes the dashboard public. Whoever can use it can run any code on the "
            "cluster. Remove it, and reach the dashboard with `kubectl port-forward`.",
        )
