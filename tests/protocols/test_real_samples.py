"""Real clips and real features, with both the videos and the store in a real S3 server."""

import pytest

import vcl
from tests.command import vcl_command
from tests.ray_cluster import RayCluster
from vcl.store.files import Files

CUT_DOWN = {
    "samples/p2a": [
        *("method.name=p2a", "method.alpha=0.1", "data.frames=2"),
        *("train.epochs=1", "train.episodes=3", "eval.episodes=200"),
    ],
    "samples/costep": [
        *("method.name=costep", "method.diffusion_steps=10", "method.prompt_length=2"),
        *("data.frames=1", "data.size=56", "tasks.count=2", "train.epochs=2"),
        *("method.unet_width=16", "method.diffusion_updates=100"),
    ],
}


@pytest.fixture(scope="module")
def options(samples, s3_server):
    bucket = Files(f"s3://{s3_server.bucket}/samples", retry_seconds=60)
    imports = {
        "kinetics-sample": ("--class-split", "10/5/5"),
        "ucf101-sample": ("--format", "ucf101"),
    }
    store = f"{bucket.url}/store"
    for name, arguments in imports.items():
        for video in (samples / name).glob("*/*"):
            bucket.write(video.relative_to(samples).as_posix(), video.read_bytes())
        added = vcl_command(
            "data", "add", name, f"{bucket.url}/{name}", *arguments, "--store", store
        )
        assert added.returncode == 0, added.stderr
    # A cluster of its own, since its workers must start with the address of the S3 server.
    with RayCluster() as cluster:
        cluster.add_node(cpus=2)
        yield {"store": store, "address": cluster.address}


@pytest.mark.slow
def test_the_untrained_methods_match_results_from_separate_code(options):
    """The references come from transformers and PyAV, with none of this package."""
    cell = ("method.name=prototype", "data.frames=4", "eval.ways=5", "eval.shots=1,5")
    few_shot = vcl.run("samples/p2a", *cell, **options)
    incremental = vcl.run("samples/costep", "method.name=nearest_mean", **options)
    assert few_shot["accuracy"].to_list() == pytest.approx([74.1, 93.4], abs=2)
    assert incremental["accuracy"].to_list() == pytest.approx([86.0], abs=4)


@pytest.mark.slow
@pytest.mark.parametrize(("sweep", "chance"), [("samples/p2a", 100 / 3), ("samples/costep", 10)])
def test_a_cut_down_sweep_trains_and_ends_far_above_chance(options, sweep, chance):
    results = vcl.run(sweep, *CUT_DOWN[sweep], **options)
    assert set(results["status"]) == {"done"}
    assert results["accuracy"].min() > chance + 15
