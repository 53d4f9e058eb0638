"""Connects to a Ray cluster, or starts one that talks to loopback alone."""

import contextlib
import importlib
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import psutil

from vcl.environment import environment, only_libraries, step_environment, uninstalled_checkout
from vcl.errors import InputError
from vcl.tune.machine import allocated_cpus
from vcl.tune.ray_internals import (
    job_importing_from,
    loopback_without_dashboard,
    quick_start_and_end,
    signals_left_alone,
    token_read_afresh,
)
from vcl.worker.family import end_family, signals_blocked, with_descendants

_STARTS = 3
_TEMP_BYTES = 50 * 10**6
# Ray adds about 70 characters, and a socket's path may have 107.
_MAX_FOLDER_LENGTH = 34
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Under `uv run`, each worker would build an environment of its own.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A step that asks for no GPU must not see one, or DeepSpeed takes it.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
}
_EMBEDDED = {
    # Nothing would read the metrics, and gathering them takes CPU from the steps.
    "RAY_enable_metrics_collection": "0",
    # Ray would start a worker for each CPU, and Tune can use none of them.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # In a pod of KubeRay, that cluster's autoscaler would pass for this one's.
    "RAY_CLUSTER_NAME": None,
}


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[None]:
    """A Ray that the caller has already started is used as it is, and left running."""
    if is_connected():
        yield
        return
    with contextlib.ExitStack() as stack:
        stack.enter_context(environment(**_ALWAYS))
        with only_libraries():
            if address is None:
                _start_embedded(stack)
            else:
                _join(stack, address)
        yield


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def start_driver(**options: Any) -> None:
    """`ray.init`, for workers that import nothing from the user's working folders."""
    import ray

    job = job_importing_from(uninstalled_checkout())
    with signals_left_alone():
        ray.init(job_config=job, log_to_driver=False, logging_level=logging.ERROR, **options)


def _start_embedded(stack: contextlib.ExitStack) -> None:
    # Without these, Ray listens on the machine's address and writes a token into the home folder.
    private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    stack.enter_context(environment(**private, **_EMBEDDED, **step_environment()))
    stack.enter_context(loopback_without_dashboard())
    stack.enter_context(quick_start_and_end(partial(importlib.import_module, "ray.tune")))
    stack.enter_context(token_read_afresh())
    # Ray gives its processes fixed seconds to start, which a busy machine can miss.
    for _ in range(_STARTS):
        with contextlib.ExitStack() as start:
            try:
                _start_ray(start)
            except Exception as error:
                if "timed out" not in str(error).lower():
                    raise
            else:
                stack.enter_context(start.pop_all())
                return
    raise InputError(
        f"Ray timed out in {_STARTS} tries to start, at a load of {os.getloadavg()[0]:.0f} on "
        f"{os.cpu_count()} CPUs. Repeat the command when the machine is less busy, or use --debug."
    )


def _start_ray(stack: contextlib.ExitStack) -> None:
    import ray

    folder = _ray_folder(stack)
    with _surviving_sigterm(stack, ray.shutdown):
        start_driver(
            address="local",
            num_cpus=allocated_cpus(),
            include_dashboard=False,
            # Results travel through the store, so Ray's own needs next to nothing.
            object_store_memory=200 * 2**20,
            _temp_dir=folder,
        )


@contextlib.contextmanager
def _surviving_sigterm(
    stack: contextlib.ExitStack, shut_down: Callable[[], None]
) -> Iterator[None]:
    """Slurm signals all of a job's processes, and Ray's must live until the checkpoints are saved.

    Those that start in this block inherit its signal mask, and are ended with `stack`.
    """
    earlier = set(psutil.Process().children())
    with signals_blocked(signal.SIGTERM):
        try:
            yield
        finally:
            stack.callback(_end_ray, set(psutil.Process().children()) - earlier, shut_down)


def _end_ray(started: set[psutil.Process], shut_down: Callable[[], None]) -> None:
    family = with_descendants(started)
    shut_down()
    end_family(family)


def _ray_folder(stack: contextlib.ExitStack) -> str:
    """Ray opens its folder to everyone, so it lies inside one that is the user's alone."""
    private = partial(tempfile.TemporaryDirectory, prefix="vcl-ray-", ignore_cleanup_errors=True)
    folder = stack.enter_context(private())
    if len(folder) > _MAX_FOLDER_LENGTH:
        try:
            link = os.path.join(stack.enter_context(private(dir="/tmp")), "l")
            os.symlink(folder, link)
        except OSError as error:
            raise InputError(
                f"TMPDIR is too long a path for Ray's sockets, and /tmp takes no link to it: "
                f"{error.strerror}. Set TMPDIR to a path of 17 characters or fewer."
            ) from error
        folder = link
    return os.path.join(folder, "r")


def check_temp_folder() -> None:
    """Ray and Tune keep their sockets and logs there."""
    # `tempfile` would pass over a full TMPDIR, and fill another folder unasked.
    folder = os.environ.get("TMPDIR") or "/tmp"
    free = shutil.disk_usage(folder).free if os.path.isdir(folder) else _TEMP_BYTES
    if free < _TEMP_BYTES:
        raise InputError(
            f"The temp folder {folder} has {free / 1e6:.0f} MB free, and a run needs "
            f"{_TEMP_BYTES / 1e6:.0f} MB. Make room there, or set TMPDIR to another folder."
        )


def _join(stack: contextlib.ExitStack, address: str) -> None:
    if not address:
        raise InputError("--address is empty. Name a cluster, or leave it out to run here.")
    host, _, port = address.rpartition("://")[2].rpartition(":")
    try:
        if port.isdigit():
            # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        import ray

        stack.callback(ray.shutdown)
        start_driver(address=address)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {error}. "
            "Start it, or leave out --address to run on this machine."
        ) from error
