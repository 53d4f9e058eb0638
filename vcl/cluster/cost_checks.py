"""Finds settings that Ray accepts, but that leave a cluster billed for work it does not do."""

import difflib
import re
from collections.abc import Iterator

from vcl.cluster.config_file import RAY_CLUSTER, ClusterConfig, Problem

_TYPES = "available_node_types"
_COPY = "Copy the block from clusters/."
_CLOUD_DEFAULTS = {
    "setup_commands": f"installs a nightly Ray and no vcl. {_COPY}",
    _TYPES: f"has no GPUs. {_COPY}",
    "max_workers": "is 2. Set it.",
}
# Ray's schema lets a misspelling of these pass, and machines or disks then cost more.
_SAVINGS = ("cache_stopped_nodes", "InstanceMarketOptions", "provisioningModel", "preemptible")
_ROLES = {"aws": "IamInstanceProfile", "gcp": "serviceAccounts"}


def launcher_costs(config: ClusterConfig) -> Iterator[Problem]:
    for name, default in _CLOUD_DEFAULTS.items():
        if config.is_cloud and name not in config.fields:
            yield name, f"{name} is missing, and Ray's default {default}"
    for name in config.fields:
        parent, _, key = name.rpartition(".")
        if (meant := difflib.get_close_matches(key, _SAVINGS, 1, 0.85)) and key not in _SAVINGS:
            yield name, f"{parent} has no field {key}. Did you mean {meant[0]}?"
    types, head = config.fields.get(_TYPES), str(config.fields.get("head_node_type"))
    if types and "head_node_type" not in config.fields:
        yield "head_node_type", "head_node_type is missing."
    workers = (
        [name for name in types if name != head]
        if isinstance(types, dict) and head in types
        else []
    )
    yield from _spot_head(config, f"{_TYPES}.{head}.node_config.")
    for name in workers:
        yield from _worker(config, name)
    yield from _autoscaler(config, bool(workers))


def _spot_head(config: ClusterConfig, node: str) -> Iterator[Problem]:
    spot = rf"^{re.escape(node)}.*\.(MarketType|provisioningModel|preemptible|priority)$"
    for name in config.find(spot, "(?i)spot|true"):
        field = re.split(r"\W", name.removeprefix(node))[0]
        yield (
            node + field,
            "The head is a spot instance. When it is taken back the run stops, and its workers are "
            f"left running. Remove the spot setting from its {field}.",
        )


def _worker(config: ClusterConfig, name: str) -> Iterator[Problem]:
    node, resources = f"{_TYPES}.{name}.node_config", f"{_TYPES}.{name}.resources"
    provider = str(config.fields.get("provider.type"))
    role = _ROLES.get(provider)
    # A template may hold the role.
    if role and not config.find(rf"^{re.escape(node)}\.({role}|(Launch|sourceInstance)Template)\b"):
        yield (
            node,
            f"{name} has no {role}, so its workers cannot use the store. Ray gives a role to the "
            "head alone. docs/clusters.md creates one for workers.",
        )
    # Ray looks these up on AWS alone.
    if provider != "aws" and not config.fields.get(f"{resources}.CPU"):
        fix = "State its resources, as in {CPU: 8, GPU: 1}."
        yield resources, f"{name} declares no CPUs, so Ray will never start one for a step. {fix}"


def _autoscaler(config: ClusterConfig, has_workers: bool) -> Iterator[Problem]:
    start, over_ssh = "head_start_ray_commands", config.fields.get("provider.worker_ips")
    flag = "--autoscaling-config"
    if (has_workers or over_ssh) and start in config.fields and not config.find(start, flag):
        fix = f"Add to its `ray start`: {flag}=~/ray_bootstrap_config.yaml"
        yield start, f"The head will start no workers. {fix}"
    # Version 2 waits for the head to show in the provider's state, where only version 1 puts it.
    if over_ssh and not config.find(start, "RAY_enable_autoscaler_v2=0"):
        fix = "Put RAY_enable_autoscaler_v2=0 before the head's `ray start`."
        yield start, f"Version 2 of Ray's autoscaler never starts a worker over SSH. {fix}"


def ray_job_costs(config: ClusterConfig) -> Iterator[Problem]:
    for name, value in config.find(r"headGroupSpec.*\.nodeSelector\.").items():
        label = name.partition("nodeSelector.")[2]
        if re.search("(?i)(gke-spot|gke-preemptible)=true|=spot$", f"{label}={value}"):
            fix = f"Remove {label} from its nodeSelector."
            yield name, f"The head is on a spot node. When that is taken back, the run stops. {fix}"
    scales = config.fields.get(f"{RAY_CLUSTER}.enableInTreeAutoscaling")
    for name in config.find(r"workerGroupSpecs\[\d+]\.groupName$"):
        replicas = name.replace("groupName", "replicas")
        if not scales and not config.fields.get(replicas):
            fix = "Set enableInTreeAutoscaling: true."
            yield replicas, f"This group has no replicas and will get none. {fix}"
