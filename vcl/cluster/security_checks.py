"""Finds secret keys in a cluster config, and settings that open the cluster to anyone."""

import re
from collections.abc import Iterator

from vcl.cluster.config_file import ClusterConfig, Problem
from vcl.config.secrets_in_code import lines_with_secrets

_SECRET_NAMES = (
    r"(?:AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN|HF_TOKEN|RAY_AUTH_TOKEN|\w+_API_KEY)['\"]?"
)
_SECRET = re.compile(
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bhf_[A-Za-z0-9]{30,}|-----BEGIN [A-Z ]*PRIVATE KEY"
    # As NAME=value, as `aws configure set NAME value`, and as an entry of a pod's `env`.
    rf"|(?i:(?:{_SECRET_NAMES}(?: *[=:] *|,?\s+value: *)|set {_SECRET_NAMES} +)"
    r"['\"]?[\w/+-]{8,})"
)
_SECRET_FILE = r"\.aws(/|/credentials)?$|application_default_credentials|/gcloud/?$"
_USE_A_ROLE = (
    "Ray copies the file to the cluster, and it is easily committed. "
    "Remove it, and give the nodes a role: docs/clusters.md shows how."
)
_RAY_PORTS = (6379, 8265, 10001)
_DANGER = "Whoever can use it can run any code on the cluster."


def secrets_in_text(text: str) -> Iterator[tuple[int, str]]:
    """Comments count too. No message repeats a key."""
    for found in _SECRET.finditer(text):
        yield text.count("\n", 0, found.start()) + 1, "This line holds a secret key."
    for line in lines_with_secrets(text, queries=False):
        yield line, "This line holds a URL's password."


def secret_keys(config: ClusterConfig) -> Iterator[Problem]:
    for line, problem in secrets_in_text(config.text):
        yield line, f"{problem} {_USE_A_ROLE}"
    for field in ("aws_credentials", "gcp_credentials"):
        if config.fields.get(f"provider.{field}"):
            yield f"provider.{field}", f"{field} holds a secret key. {_USE_A_ROLE}"
    for name, path in config.find("^file_mounts", _SECRET_FILE).items():
        yield name, f"{path} holds your own secret keys. {_USE_A_ROLE}"


def public_dashboard(config: ClusterConfig) -> Iterator[Problem]:
    start = "head_start_ray_commands"
    if config.is_cloud and start not in config.fields:
        cause = f"{start} is missing, and Ray's default makes the dashboard public."
        yield start, f"{cause} {_DANGER} Copy the block from clusters/."
    for name, command in config.find(f"^{start}").items():
        for host in re.findall(r"--dashboard-host(?:=|\s+)['\"]?([^\s'\";]*)", command):
            if host not in ("localhost", "::1") and not host.startswith("127."):
                fix = "Use --dashboard-host=127.0.0.1, and reach it with `ray dashboard`."
                cause = f"The dashboard is public, on {host or 'every interface'}."
                yield name, f"{cause} {_DANGER} {fix}"
    for name in config.find(r"^provider\.security_group\.IpPermissions\[\d+]\.", "/0$"):
        rule = name.partition("]")[0] + "]"
        if ports := " and ".join(map(str, _ray_ports(config.fields[rule]))):
            fix = "Remove it, and reach the dashboard with `ray dashboard`."
            yield f"{rule}.FromPort", f"This rule makes Ray's port {ports} public. {_DANGER} {fix}"
    exposing = r"headGroupSpec.*\.(serviceType|headService.spec.type|enableIngress|hostNetwork)$"
    for name in config.find(exposing, "LoadBalancer|NodePort|True"):
        fix = "Remove it, and reach the dashboard with `kubectl port-forward`."
        yield name, f"{name.rpartition('.')[2]} makes the dashboard public. {_DANGER} {fix}"


def _ray_ports(rule: dict) -> list[int]:
    """Those that a security group's rule admits. Protocol -1 stands for all traffic."""
    low, high = (
        port if isinstance(port, int) else -1 for port in map(rule.get, ("FromPort", "ToPort"))
    )
    return [
        port for port in _RAY_PORTS if str(rule.get("IpProtocol")) == "-1" or low <= port <= high
    ]
