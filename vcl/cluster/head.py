"""A submission's side on the cluster's head, which launch/sweep.py calls."""

import os
from pathlib import Path

from vcl.cluster.bundle import Request
from vcl.cluster.demands import check_resources, steps_to_run
from vcl.credentials import adopt_credentials
from vcl.driver.planner import Planner
from vcl.errors import InputError, StorageError
from vcl.methods.registry import CodeFile, Registry
from vcl.store.files import Files, is_local
from vcl.store.store import Store
from vcl.tune.capacity import cluster_capacity
from vcl.tune.connection import start_driver
from vcl.tune.visibility import check_data_visible, check_visible, datasets_of, unseen_dataset


def join_cluster(request: Request, folder: Path) -> None:
    """Workers then import the vcl in `folder`, whatever they have installed."""
    os.environ.update(VCL_REVISION=request.revision, RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    adopt_credentials(request.credentials)
    try:
        start_driver(address="auto", runtime_env={"py_modules": [str(folder / "vcl")]})
    except ConnectionError as error:
        raise InputError(f"Ray does not run on the head: {error}") from error


def check_request(request: Request, folder: Path) -> None:
    """Raises what would end the run at its start, while the user is still there to see it."""
    store = Store(request.store)
    planner = Planner(store, Registry(CodeFile.read(folder / name) for name in request.code_files))
    everything = any(option.startswith(("--redo", "--smoke")) for option in request.options)
    steps = steps_to_run(planner.plan_all(request.sweeps), planner, everything)
    capacity = cluster_capacity()
    check_resources(steps, planner, capacity)
    check_visible(store, capacity)
    check_data_visible(steps, store, capacity)
    for dataset in datasets_of(steps, store):
        if not is_local(dataset.root) and dataset.manifest.format != "generated":
            try:
                Files(dataset.root).size(dataset.videos["path"][0])
            except (FileNotFoundError, PermissionError, StorageError) as error:
                raise unseen_dataset(dataset, f"the head cannot read ({error})") from error
