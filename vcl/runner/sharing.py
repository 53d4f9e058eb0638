"""Makes sure that a cluster's other nodes can see what the driver sees."""

import hashlib
import os
from functools import cache
from pathlib import Path

from vcl.errors import InputError
from vcl.runner.resources import Capacity
from vcl.store.records import Step
from vcl.store.store import Store


def check_visible(store: Store, capacity: Capacity) -> None:
    """A store on a path is fine only if every node has it mounted."""
    if not store.files.local:
        return
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    token = f"scratch/visible-{os.urandom(8).hex()}"
    store.files.write(token, b"")
    try:
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        sees = ray.remote(num_cpus=0)(lambda path: os.path.exists(path))
        for node in nodes:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            if not ray.get(
                sees.options(scheduling_strategy=there).remote(store.files.locate(token))
            ):
                raise InputError(
                    _refusal(store, f"the node {node['NodeManagerHostname']} cannot see")
                )
        if not nodes and capacity.nodes:
            raise InputError(_refusal(store, "workers that are yet to start may not see"))
    finally:
        store.files.delete(token)


def share_weights(step: Step, store: Store) -> Step:
    """The step with a weights file of this machine replaced by a copy in the store."""
    weights = step.settings["backbone.weights"]
    if weights is None or not os.path.isabs(weights) or not os.path.isfile(weights):
        return step
    url = _upload(weights, os.stat(weights).st_mtime_ns, store.url)
    return step.model_copy(update={"settings": step.settings | {"backbone.weights": url}})


@cache
def _upload(path: str, modified: int, store_url: str) -> str:
    files, content = Store(store_url, patience=60).files, Path(path).read_bytes()
    target = f"uploads/{hashlib.sha256(content).hexdigest()}/{Path(path).name}"
    if not files.exists(target):
        files.write(target, content)
    return f"{store_url}/{target}"


def _refusal(store: Store, problem: str) -> str:
    return (
        f"The store {store.url} is a path that {problem}. "
        "Use a bucket, as in --store s3://BUCKET/vcl, or a folder that every node mounts."
    )
