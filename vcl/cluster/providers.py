"""The fields under `provider` and `node_config`, where Ray's own schema accepts anything."""

import importlib.util
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from vcl.cluster.config_file import ClusterConfig, Keys, Problem
from vcl.cluster.fields import field_problems, names
from vcl.errors import notify

_SHARED = """type use_internal_ips use_external_head_ip disable_node_updaters foreground_node_launch
    disable_launch_config_check worker_liveness_check worker_rpc_drain"""
_CLOUD = f"{_SHARED} region availability_zone cache_stopped_nodes"
_FIELDS = {
    "aws": names(f"{_CLOUD} security_group key_pair cloudwatch aws_credentials"),
    "gcp": names(f"{_CLOUD} project_id gcp_credentials"),
    "local": names(f"{_SHARED} head_ip external_head_ip coordinator_address")
    | {"worker_ips": [str]},
}
_REQUIRED = {
    "aws": ("region",),
    "gcp": ("project_id", "region", "availability_zone"),
    "local": ("head_ip", "worker_ips"),
}
_OTHER_TYPES = {
    *("azure", "aliyun", "vsphere", "external", "spark"),
    *("kuberay", "readonly", "fake_multinode", "fake_multinode_docker"),
}

# The Instance resource of Compute Engine's v1 API, and Ray's two additions.
_GCP_DISK = names(
    """autoDelete boot deviceName diskEncryptionKey diskSizeGb forceAttach guestOsFeatures interface
    mode source type"""
) | {
    "initializeParams": names(
        """architecture description diskName diskSizeGb diskType enableConfidentialCompute labels
        licenses onUpdateAction provisionedIops provisionedThroughput replicaZones
        resourceManagerTags resourcePolicies sourceImage sourceImageEncryptionKey sourceSnapshot
        sourceSnapshotEncryptionKey storagePool"""
    )
}
_GCP_SCHEDULING = names(
    """availabilityDomain exposeHostTopology gracefulShutdown hostErrorTimeoutSeconds
    localSsdRecoveryTimeout locationHint maxRunDuration minNodeCpus nodeAffinities
    onInstanceStopAction preemptionNoticeDuration protectionTier skipGuestOsShutdown
    terminationTime"""
) | {
    "automaticRestart": bool,
    "preemptible": bool,
    "instanceTerminationAction": {"DELETE", "STOP"},
    "onHostMaintenance": {"MIGRATE", "TERMINATE"},
    "provisioningModel": {"FLEX_START", "RESERVATION_BOUND", "SPOT", "STANDARD"},
}
GCP_INSTANCE = names(
    """advancedMachineFeatures canIpForward confidentialInstanceConfig deletionProtection
    description displayDevice hostname instanceEncryptionKey keyRevocationActionType labels
    localSsdEncryptionMode metadata minCpuPlatform networkInterfaces networkPerformanceConfig params
    privateIpv6GoogleAccess reservationAffinity resourcePolicies shieldedInstanceConfig
    shieldedInstanceIntegrityPolicy sourceMachineImage sourceMachineImageEncryptionKey tags
    workloadIdentityConfig networkConfig sourceInstanceTemplate"""
) | {
    "machineType": str,
    "disks": [_GCP_DISK],
    "guestAccelerators": [names("acceleratorCount acceleratorType")],
    "scheduling": _GCP_SCHEDULING,
    "serviceAccounts": [{"email": str, "scopes": [str]}],
}


def provider_problems(config: ClusterConfig) -> Iterator[Problem]:
    provider = config.get("provider", default={})
    kind = config.get("provider", "type", default="")
    if kind not in _FIELDS:
        if kind:
            yield from field_problems(kind, {*_FIELDS, *_OTHER_TYPES}, ("provider", "type"))
        return
    yield from field_problems(provider, _FIELDS[kind], ("provider",))
    for key in () if "coordinator_address" in provider else _REQUIRED[kind]:
        if provider.get(key) is None:
            yield Problem(("provider", key), f"provider.{key} is missing.")
    cluster = config.get("cluster_name", default="a")
    if kind == "gcp" and not re.fullmatch(r"[a-z0-9-]+", cluster):
        yield Problem(
            ("cluster_name",),
            "cluster_name goes into the machines' names, so use only a to z, digits and hyphens.",
        )
    for name in config.get("available_node_types", default={}):
        keys = ("available_node_types", name, "node_config")
        if node := config.get(*keys, default={}):
            yield from _NODE_CHECKS.get(kind, lambda *_: ())(node, keys)


def _gcp_node(node: dict[str, Any], keys: Keys) -> Iterator[Problem]:
    # Ray's own examples write `scheduling` as a list, and the API takes that too.
    listed = {"scheduling": [_GCP_SCHEDULING]} if isinstance(node.get("scheduling"), list) else {}
    if "acceleratorType" not in node:  # A TPU, which has another API.
        yield from field_problems(node, GCP_INSTANCE | listed, keys)


def _aws_node(node: dict[str, Any], keys: Keys) -> Iterator[Problem]:
    if (outline := _run_instances()) is None:
        return
    types, wanted = outline["InstanceType"], str(node.get("InstanceType"))
    # A family that botocore does not know may be newer than it.
    family_known = any(name.startswith(wanted.partition(".")[0] + ".") for name in types)
    yield from field_problems(node, outline | ({} if family_known else {"InstanceType": str}), keys)


_NODE_CHECKS = {"aws": _aws_node, "gcp": _gcp_node}


@cache
def _run_instances() -> dict[str, Any] | None:
    """The parameters of EC2's RunInstances, from the model that comes with botocore."""
    if importlib.util.find_spec("botocore") is None:
        notify("node_config is not checked, since botocore is not installed. vcl[s3] brings it.")
        return None
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    def outline(shape: Any) -> Any:
        if shape.type_name == "structure":
            return {name: outline(member) for name, member in shape.members.items()}
        if shape.type_name == "list":
            return [outline(shape.member)]
        if shape.type_name == "string":
            return set(shape.enum) or str
        return {"integer": int, "long": int, "boolean": bool}.get(shape.type_name)

    model = ServiceModel(Loader().load_service_model("ec2", "service-2"))
    # Ray picks the subnet from a list of its own.
    return outline(model.operation_model("RunInstances").input_shape) | {"SubnetIds": [str]}
