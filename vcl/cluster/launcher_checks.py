"""What can be wrong with a config for Ray's cluster launcher (`ray up`)."""

import importlib.metadata
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft7Validator

from vcl.cluster.config_file import ClusterConfig, Keys, Problem, dotted
from vcl.cluster.fields import close_to, unknown_field
from vcl.cluster.pins import image_problems, install_problems
from vcl.cluster.providers import provider_problems

_TYPES = "available_node_types"
_HEAD_START = "head_start_ray_commands"
_ROLE_FIELDS = {"aws": "IamInstanceProfile", "gcp": "serviceAccounts"}
_TEMPLATE_FIELDS = {"LaunchTemplate", "sourceInstanceTemplate"}
_RAY_PORTS = (6379, 8265, 10001)
_DASHBOARD_HOST = re.compile(r"--dashboard-host(?:=|\s+)['\"]?([^\s'\";]*)")
_DANGER = "Whoever can use it can run any code on the cluster"


def launcher_problems(config: ClusterConfig) -> Iterator[Problem]:
    checks = (_schema, provider_problems, _node_types, _commands, _dashboard, _local_files)
    for check in checks:
        yield from check(config)


def is_cloud(config: ClusterConfig) -> bool:
    return config.get("provider", "type") in ("aws", "gcp", "azure", "aliyun")


def _schema(config: ClusterConfig) -> Iterator[Problem]:
    # Read as a file, since importing Ray takes longer than all the checks.
    file = importlib.metadata.distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    schema = json.loads(file.read_text())
    # Ray removes this before it validates.
    schema["properties"]["min_workers"] = {"type": "integer"}
    for error in Draft7Validator(schema).iter_errors(_with_text_keys(config.values)):
        keys, part = tuple(error.absolute_path), error.schema
        if error.validator == "additionalProperties":
            known = part.get("properties", {})
            yield from (unknown_field(keys, it, known) for it in error.instance if it not in known)
        elif error.validator == "required":
            for key in (it for it in part["required"] if it not in error.instance):
                yield Problem((*keys, key), f"{dotted((*keys, key))} is missing.")
        else:
            # Not the validator's own message, which repeats the value, and that may be a key.
            wanted = error.validator_value
            wanted = " or ".join(map(str, wanted)) if isinstance(wanted, list) else wanted
            rule = {"type": "of type ", "minimum": "at least "}.get(str(error.validator), "")
            yield Problem(keys, f"{dotted(keys)} should be {rule}{wanted}.")


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return value


def _node_types(config: ClusterConfig) -> Iterator[Problem]:
    types, head = config.get(_TYPES, default={}), config.get("head_node_type", default="")
    kind = config.get("provider", "type", default="")
    if kind == "local":
        if types:
            yield Problem((_TYPES,), f"Machines over SSH have no {_TYPES}. Remove the block.")
        if config.get("provider", "head_ip") in config.get("provider", "worker_ips", default=[]):
            yield Problem(("provider", "worker_ips"), "The head is in worker_ips too. Remove it.")
        return
    if not types:
        if is_cloud(config):
            yield Problem((_TYPES,), f"{_TYPES} is missing. Copy the block from clusters/.")
        return
    if head not in types:
        hint = close_to(head, [*map(str, types)]) or f" There are: {', '.join(map(str, types))}."
        yield Problem(("head_node_type",), f"head_node_type should name a node type.{hint}")
        return
    workers = [name for name in types if name != head]
    least = sum(config.get(_TYPES, name, "min_workers", default=0) for name in types)
    if workers and "max_workers" not in config.values:
        yield Problem(("max_workers",), "max_workers is missing, and Ray's default is 2. Set it.")
    elif least > config.get("max_workers", default=least):
        yield Problem(("max_workers",), f"max_workers is below the {least} of all min_workers.")
    yield from _head(config, (_TYPES, head), has_workers=bool(workers))
    for name in workers:
        yield from _worker(config, (_TYPES, name), kind)


def _head(config: ClusterConfig, keys: Keys, has_workers: bool) -> Iterator[Problem]:
    node = (*keys, "node_config")
    scheduling = config.get(*node, "scheduling")
    spot = {
        "InstanceMarketOptions": config.get(*node, "InstanceMarketOptions", "MarketType") == "spot",
        "scheduling": any(
            isinstance(it, dict)
            and (it.get("preemptible") or it.get("provisioningModel") == "SPOT")
            for it in (scheduling if isinstance(scheduling, list) else [scheduling])
        ),
        "azure_arm_parameters": config.get(*node, "azure_arm_parameters", "priority") == "Spot",
    }
    for field in (field for field, is_spot in spot.items() if is_spot):
        yield Problem(
            (*node, field),
            "The head is a spot instance. When it is taken back the run stops, and its workers are "
            f"left running. Remove the spot setting from its {field}.",
        )
    if has_workers and config.get(*keys, "resources", "CPU") != 0:
        yield Problem(
            (*keys, "resources"),
            "The head offers its CPUs, so steps may run on it and starve the driver. "
            "Set its resources to {CPU: 0}.",
        )


def _worker(config: ClusterConfig, keys: Keys, kind: str) -> Iterator[Problem]:
    node, name = config.get(*keys, "node_config", default={}), keys[-1]
    role = _ROLE_FIELDS.get(kind)
    if role and not {role, *_TEMPLATE_FIELDS} & node.keys():
        yield Problem(
            (*keys, "node_config"),
            f"{name} has no {role}, so its workers cannot use the store. Ray gives a role to the "
            "head alone. docs/clusters.md creates one for workers.",
        )
    # Ray looks these up on AWS alone.
    if kind != "aws" and not config.get(*keys, "resources", "CPU"):
        yield Problem(
            (*keys, "resources"),
            f"{name} declares no CPUs, so Ray will never start one for a step. "
            "State its resources, as in {CPU: 8, GPU: 1}.",
        )


def _commands(config: ClusterConfig) -> Iterator[Problem]:
    if is_cloud(config) and "setup_commands" not in config.values:
        yield Problem(
            ("setup_commands",),
            "setup_commands is missing, and Ray's default installs a nightly Ray and no vcl. "
            "Copy the block from clusters/.",
        )
    commands = [
        (keys, text)
        for keys, text in config.strings()
        if len(keys) > 1 and str(keys[-2]).endswith("_commands")
    ]
    yield from install_problems(commands)
    for keys, image in config.strings():
        if "docker" in keys and str(keys[-1]).endswith("image"):
            yield from image_problems(keys, image)
    start = " ".join(text for _, text in config.strings(_HEAD_START))
    has_workers = config.get("provider", "worker_ips") or len(config.get(_TYPES, default={})) > 1
    if has_workers and _HEAD_START in config.values and "--autoscaling-config" not in start:
        yield Problem(
            (_HEAD_START,),
            "The head will start no workers. Add to its `ray start`: "
            "--autoscaling-config=~/ray_bootstrap_config.yaml",
        )
    # Version 2 waits for the head to show in the provider's state, where only version 1 puts it.
    if config.get("provider", "worker_ips") and "RAY_enable_autoscaler_v2=0" not in start:
        yield Problem(
            (_HEAD_START,),
            "Version 2 of Ray's autoscaler never starts a worker over SSH. "
            "Put RAY_enable_autoscaler_v2=0 before the head's `ray start`.",
        )


def _dashboard(config: ClusterConfig) -> Iterator[Problem]:
    if is_cloud(config) and _HEAD_START not in config.values:
        yield Problem(
            (_HEAD_START,),
            f"{_HEAD_START} is missing, and Ray's default makes the dashboard public. {_DANGER}. "
            "Copy the block from clusters/.",
        )
    for keys, command in config.strings(_HEAD_START):
        for host in _DASHBOARD_HOST.findall(command):
            if host not in ("localhost", "::1") and not host.startswith("127."):
                yield Problem(
                    keys,
                    f"The dashboard is public, on {host or 'every interface'}. {_DANGER}. "
                    "Use --dashboard-host=127.0.0.1, and reach it with `ray dashboard`.",
                )
    rules = ("provider", "security_group", "IpPermissions")
    for index in range(len(config.get(*rules, default=[]))):
        rule = (*rules, index)
        low, high = (config.get(*rule, end, default=-1) for end in ("FromPort", "ToPort"))
        every = str(config.get(*rule, "IpProtocol")) == "-1"
        opened = [str(port) for port in _RAY_PORTS if every or low <= port <= high]
        if opened and any(text.endswith("/0") for _, text in config.strings(*rule)):
            yield Problem(
                (*rule, "FromPort"),
                f"This rule makes Ray's port {' and '.join(opened)} public. {_DANGER}. "
                "Remove it, and reach the dashboard with `ray dashboard`.",
            )


def _local_files(config: ClusterConfig) -> Iterator[Problem]:
    key = list(config.strings("auth", "ssh_private_key"))
    mounts = list(config.strings("file_mounts"))
    # A placeholder has its own message.
    absent = [it for it in key + mounts if "<" not in it[1] and not _exists(it[1])]
    relative = [it for it in absent if it in mounts and not it[1].startswith(("/", "~"))]
    if relative:
        yield Problem(
            relative[0][0],
            f"file_mounts names {', '.join(path for _, path in relative)}, not found in "
            f"{os.getcwd()}. Run this from the root of the checkout.",
        )
    for keys, path in (it for it in absent if it not in relative):
        shown = path if len(path) < 200 and "\n" not in path else "text"
        yield Problem(keys, f"{keys[0]} names {shown}, and there is no such file.")


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))
