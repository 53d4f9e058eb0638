"""A node that cannot run a step is named, and the other nodes take its steps."""

import os

import pytest

import vcl
from tests.cells import FROZEN, P2A
from tests.command import call_vcl, vcl_command, write_sweep
from tests.costs.measuring import encode
from tests.methods.harness import plan_of
from tests.ray_cluster import RayCluster
from vcl.backbones.loading import load_backbone
from vcl.config.settings import BackboneSettings

SEEDS = list(range(6))


@pytest.mark.slow
def test_a_node_without_the_hub_gives_its_steps_to_the_other(store, tmp_path):
    load_backbone(BackboneSettings(name="dinov2-small"), 28)
    cell = {"method.name": "prototype", "backbone.name": "dinov2-small", "data.size": 28}
    sweep = write_sweep(
        tmp_path / "s.yaml", cell | {"data.frames": 1, "eval.episodes": 2}, seeds=SEEDS
    )
    with RayCluster() as cluster:
        cluster.add_node(1)
        cluster.add_node(1, HF_HOME=str(tmp_path / "empty"), HF_HUB_OFFLINE="1")
        # A driver with the model would copy it into the store, for both nodes.
        no_hub = os.environ | {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
        options = ("--store", store.url, "--address", cluster.address)
        ran = vcl_command("run", sweep, *options, env=no_hub)
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("lacks the model. Cannot download") == 1
    assert "Its steps go to the other nodes." in ran.stderr
    assert 1 <= len(store.files.names("failures")) <= 2
    assert set(vcl.results(sweep, store=store.url)["status"]) == {"done"}


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_broken_gpu_is_tried_once_and_steps_without_one_still_run(new_store, tmp_path, workers):
    """The node claims GPUs that its torch cannot use, as with too old a driver."""
    store, cell = new_store(), P2A | {"resources.gpus": 1, "resources.workers": workers}
    on_gpu = write_sweep(tmp_path / "gpu.yaml", cell, seeds=SEEDS)
    on_cpu = write_sweep(tmp_path / "cpu.yaml", FROZEN | {"resources.gpus": 0})
    encode(store, plan_of(store, FROZEN))  # No worker then imports a backbone's libraries.
    with RayCluster() as cluster:
        cluster.add_node(workers, f"--num-gpus={workers}", CUDA_VISIBLE_DEVICES="7,8")
        ran = call_vcl("run", on_gpu, on_cpu, "--store", store.url, "--address", cluster.address)
    assert ran.returncode == 1, ran.stderr
    assert "6 failed: The node " in ran.stderr
    assert "cannot use its GPU" in ran.stderr
    [failed] = store.files.names("failures")
    assert "nvidia-smi" in call_vcl("logs", failed.split(".")[0], "--store", store.url).stdout
    assert vcl.results(on_cpu, store=store.url)["status"][0] == "done"
