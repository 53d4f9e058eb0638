"""Every use of Ray's private interfaces. Each has a test that fails when Ray changes it."""

import contextlib
import copy
import importlib.resources
import io
import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import psutil

from vcl.errors import did_you_mean

RAY_COMMAND = (sys.executable, "-P", "-m", "ray.scripts.scripts")
"""The `ray` of this environment, which need not be on PATH."""
NO_HEAD_MESSAGE = "Head node of cluster"
"""Part of what `ray exec` prints when a cluster has no head."""
HEAD_RESOURCE = "node:__internal_head__"
_RAYLET_SECONDS = 5


@contextlib.contextmanager
def _replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in attributes.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def _do_nothing(*arguments: Any, **options: Any) -> None:
    pass


@contextlib.contextmanager
def loopback_without_dashboard() -> Iterator[None]:
    """For an embedded Ray.

    Even when it is switched off, the dashboard's process starts and asks for cloud metadata.
    And Ray reads its loopback switch once, as it is imported, which the caller may have done.
    """
    from ray._private import ray_constants
    from ray._private.node import Node

    with (
        _replaced(Node, start_api_server=_do_nothing),
        _replaced(ray_constants, ENABLE_RAY_CLUSTER=False),
    ):
        yield


@contextlib.contextmanager
def quick_start_and_end(meanwhile: Callable[[], object]) -> Iterator[None]:
    """For an embedded Ray, which has nothing to scale and relays no logs.

    `meanwhile` is called while the raylet starts. At the end Ray would wait a second for each
    process to heed SIGTERM, which they have blocked.
    """
    from ray._private import utils
    from ray._private.node import Node

    start, kill = Node.start_ray_processes, Node.kill_all_processes

    def start_ray_processes(node: Any) -> None:
        # A raylet needs its agent, but not the HTTP server that a minimal install goes without.
        with _replaced(utils, get_dashboard_dependency_error=ImportError):
            start(node)
        meanwhile()
        # Ray itself looks for the raylet just once a second.
        deadline = time.monotonic() + _RAYLET_SECONDS
        while not node.get_gcs_client().get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)

    def kill_all_processes(node: Any, **options: Any) -> None:
        kill(node, **options | {"allow_graceful": False})

    with _replaced(
        Node,
        start_monitor=_do_nothing,
        start_log_monitor=_do_nothing,
        start_ray_processes=start_ray_processes,
        kill_all_processes=kill_all_processes,
    ):
        yield


@contextlib.contextmanager
def signals_left_alone() -> Iterator[None]:
    """As it starts, Ray would make SIGTERM abort the driver, with a native stack dump."""
    from ray._private import ray_constants, utils

    with (
        _replaced(utils, set_sigterm_handler=_do_nothing),
        _replaced(ray_constants, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True),
    ):
        yield


@contextlib.contextmanager
def token_read_afresh() -> Iterator[None]:
    """Ray keeps the first token that it reads, and would show it to every later cluster."""
    from ray._private.authentication.authentication_token_setup import AuthenticationTokenLoader

    forget = AuthenticationTokenLoader.instance().reset_cache
    forget()
    try:
        yield
    finally:
        forget()


class _Complete(list[str]):
    def extend(self, more: Iterable[str]) -> None:
        """Ray would add the script's folder and the current one."""


def job_importing_from(folders: list[str]) -> Any:
    """A `JobConfig` whose workers have just these folders before their own libraries."""
    from ray.job_config import JobConfig

    config = JobConfig()
    config._py_driver_sys_path = _Complete(folders)
    return config


@contextlib.contextmanager
def aws_keys_withheld() -> Iterator[dict[str, str]]:
    """Gives those that Tune would put on each worker's command line, where `ps` shows them."""
    from ray.tune.execution import class_cache

    before = class_cache.ENV_VARS_TO_PROPAGATE
    keys = {name for name in before if name.startswith("AWS_")}
    with _replaced(class_cache, ENV_VARS_TO_PROPAGATE=before - keys):
        yield {name: os.environ[name] for name in keys if name in os.environ}


def autoscaler_process() -> tuple[psutil.Process, str | None] | None:
    """This cluster's autoscaler, if it runs on this node, and the path of its config, if any."""
    from ray._private.worker import global_worker

    # The folder tells it from another cluster's on the same machine.
    ours = f"--logs-dir={global_worker.node.get_logs_dir_path()}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if ours in words and any(Path(word).name == "monitor.py" for word in words):
            options = dict(word.partition("=")[::2] for word in words)
            return process, options.get("--autoscaling-config")
    return None


def launcher_config_errors(config: dict[str, Any]) -> list[tuple[str, str]]:
    """What `ray up` would refuse, each as a field's full name and a message."""
    from ray.autoscaler._private.util import prepare_config, validate_config

    try:
        # The schema goes first, since prepare_config trusts the types.
        if errors := list(_schema_errors(config)):
            return errors
        with _silenced():
            validate_config(prepare_config(copy.deepcopy(config)))
    # Ray raises anything from an AssertionError to a ClickException.
    except Exception as error:
        message = str(error).partition("\n")[0]
        named = [word for word in re.findall(r"`(\w+)`", message) if word in config]
        return [(named[0] if named else "provider", f"Ray refuses this config: {message}")]
    return []


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Ray logs each default that it fills in, and prints each error before it raises it."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _schema_errors(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from jsonschema import Draft7Validator

    schema = json.loads(
        (importlib.resources.files("ray.autoscaler") / "ray-schema.json").read_text()
    )
    # Ray removes this field before it validates.
    schema["properties"]["min_workers"] = {"type": "integer"}
    for error in Draft7Validator(schema).iter_errors(config):
        name = "".join(
            f"[{part}]" if type(part) is int else f".{part}" for part in error.path
        ).lstrip(".")
        prefix = f"{name}." if name else ""
        if error.validator == "additionalProperties":
            known = error.schema.get("properties", {})
            for key in (str(field) for field in error.instance if field not in known):
                hint = did_you_mean(key, known) or " Remove it, or check its indentation."
                yield prefix + key, f"{name or 'A config'} has no field {key}.{hint}"
        elif error.validator == "required":
            for key in (field for field in error.validator_value if field not in error.instance):
                yield name, f"{prefix}{key} is missing."
        else:
            # Not the validator's own message, which repeats the value, and that may be a secret.
            wanted = error.validator_value
            wanted = " or ".join(map(str, wanted)) if isinstance(wanted, list) else wanted
            rule = {"type": "of type ", "minimum": "at least "}.get(str(error.validator), "")
            yield name, f"{name} should be {rule}{wanted}."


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
