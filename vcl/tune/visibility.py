"""Makes sure that a cluster's other nodes can see what the driver sees."""

import os
from collections.abc import Iterable, Sequence

from vcl.backbones.catalog import Catalog
from vcl.backbones.copies import share, share_sentence_encoder
from vcl.backbones.weight_files import MissingWeights
from vcl.data.catalog import Dataset
from vcl.data.moves import locate_dataset
from vcl.errors import DownloadError, InputError, notify
from vcl.store import paths
from vcl.store.files import is_local
from vcl.store.mounts import on_network_filesystem
from vcl.store.records import Step
from vcl.store.store import Store
from vcl.store.uploads import uploaded
from vcl.tune.capacity import Capacity


def check_visible(store: Store, capacity: Capacity) -> None:
    """A store on a path is fine only if every node has it mounted."""
    check_outlives_process(store)
    if not store.files.local:
        return
    # A folder of the same name on another machine would not hold this.
    token = paths.new_visibility_token()
    store.files.write(token, b"")
    try:
        if who := _who_cannot_see(store.files.locate(token), capacity):
            raise unseen_store(store.url, who)
    finally:
        store.files.delete(token)


def check_data_visible(steps: Iterable[Step], store: Store, capacity: Capacity) -> None:
    """The same for the data sets that these steps read."""
    for dataset in datasets_of(steps, store):
        if is_local(dataset.root):
            video = os.path.join(dataset.root, dataset.videos["path"][0])
            if who := _who_cannot_see(video, capacity):
                raise unseen_dataset(dataset, who)


def check_outlives_process(store: Store) -> None:
    if store.url.startswith("memory://"):
        raise unseen_store(store.url, "no other process can see")


def datasets_of(steps: Iterable[Step], store: Store) -> list[Dataset]:
    return [locate_dataset(store, name) for name in dict.fromkeys(step.dataset for step in steps)]


def share_weights(step: Step, store: Store) -> Step:
    """The step with a weights file of this machine replaced by a copy in the store."""
    weights = uploaded(store, step.settings["backbone.weights"])
    return step.model_copy(update={"settings": step.settings | {"backbone.weights": weights}})


def share_models(
    steps: Iterable[Step], backbones: Catalog, store: Store, from_hub: bool, required: bool = False
) -> None:
    """Copy model folders into the store, and with `from_hub` the hub's models too."""
    for step in {step.weights: step for step in steps}.values():
        try:
            info = backbones.of_step(step)
            if from_hub or info.folder:
                share(info, store)
            if from_hub and not info.aligned:
                share_sentence_encoder(store)
        except MissingWeights:
            continue  # Only steps on stored features get this far without them.
        except DownloadError as error:
            if required:
                raise
            notify(f"{error} Each node will try for itself.")


def unseen_store(url: str, who: str) -> InputError:
    return InputError(
        f"The store {url} is a path that {who}. "
        "Use a bucket, as in --store s3://BUCKET/vcl, or a folder that every node mounts."
    )


def unseen_dataset(dataset: Dataset, who: str) -> InputError:
    return InputError(
        f"The videos of {dataset.name} are under {dataset.root}, which {who}. Copy them to a "
        f"bucket, or a folder that every node mounts, and run: {dataset.add_command} --replace"
    )


def _who_cannot_see(path: str, capacity: Capacity) -> str | None:
    import ray

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    for node, sees in zip(nodes, _exists_on(nodes, path), strict=True):
        if not sees:
            return f"the node {node['NodeManagerHostname']} cannot see"
    # Asking a worker that does not exist would start a GPU, so the kind of mount has to decide.
    if capacity.scales and not on_network_filesystem(path):
        return "workers that are yet to start will not see"
    return None


def _exists_on(nodes: Sequence[dict], path: str) -> list[bool]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    exists = ray.remote(num_cpus=0)(lambda: os.path.exists(path))
    # Soft, so that a node that is lost meanwhile does not fail the run.
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
    return ray.get([exists.options(scheduling_strategy=place).remote() for place in places])
