"""`vcl cluster check`: all that can be known about a cluster config without a connection."""

import re
from collections.abc import Iterator

from vcl.cluster.config_file import ClusterConfig, Keys, Problem, dotted, read_config
from vcl.cluster.kuberay_checks import kuberay_problems
from vcl.cluster.launcher_checks import launcher_problems
from vcl.errors import InputError

_PLACEHOLDER = re.compile(
    r"<[A-Za-z][\w-]*>|\b(?:YOUR_[A-Z_]+|CHANGE_?ME|REPLACE_?ME|TODO|FIXME)\b"
)
_SECRET_NAMES = (
    r"(?:AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN|HF_TOKEN|RAY_AUTH_TOKEN|\w+_API_KEY)['\"]?"
)
_SECRET = re.compile(
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bhf_[A-Za-z0-9]{30,}|-----BEGIN [A-Z ]*PRIVATE KEY"
    # As NAME=value, as `aws configure set NAME value`, and as an entry of a pod's `env`.
    rf"|(?i:(?:{_SECRET_NAMES}(?: *[=:] *|,?\s+value: *)|set {_SECRET_NAMES} +)"
    r"['\"]?[\w/+-]{8,})"
)
_SECRET_FILE = re.compile(r"\.aws(/|/credentials)?$|application_default_credentials|/gcloud/?$")
_USE_A_ROLE = (
    "Ray copies the file to the cluster, and it is easily committed. "
    "Remove it, and give the nodes a role: docs/clusters.md shows how."
)


def checked_config(path: str, unused: Keys = ()) -> ClusterConfig:
    """Raises one error with a line for each problem. The value at `unused` need not be right."""
    config = read_config(path)
    specific = kuberay_problems if config.is_kubernetes else launcher_problems
    problems = [*_placeholders(config), *_secrets(config), *specific(config)]
    located = {
        (config.origin(problem.place), problem.message): None
        for problem in problems
        if not unused or problem.place != unused
    }
    if located:
        ordered = sorted(located, key=lambda pair: pair[0].line or 0)
        raise InputError("\n".join(f"{origin}: {message}" for origin, message in ordered))
    return config


def _placeholders(config: ClusterConfig) -> Iterator[Problem]:
    seen = set()
    for keys, text in config.strings():
        for placeholder in _PLACEHOLDER.findall(text):
            # An alias repeats its anchor's value, on a line that has nothing to fill in.
            if placeholder not in seen or config.text.count(placeholder) > 1:
                yield Problem(keys, f"{dotted(keys)} still has the placeholder {placeholder}.")
            seen.add(placeholder)


def _secrets(config: ClusterConfig) -> Iterator[Problem]:
    """Comments count too. No message repeats a key."""
    for found in _SECRET.finditer(config.text):
        line = config.text.count("\n", 0, found.start()) + 1
        yield Problem(line, f"This line holds a secret key. {_USE_A_ROLE}")
    for field in ("aws_credentials", "gcp_credentials"):
        if config.get("provider", field):
            yield Problem(("provider", field), f"{field} holds a secret key. {_USE_A_ROLE}")
    for keys, path in config.strings("file_mounts"):
        if _SECRET_FILE.search(path):
            yield Problem(keys, f"{path} holds your own secret keys. {_USE_A_ROLE}")
