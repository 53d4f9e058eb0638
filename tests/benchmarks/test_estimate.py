"""`vcl estimate`: the papers' sweeps on a 24 GB card, and timed estimates against real runs."""

import time

import pytest

import vcl
from tests.command import vcl_command
from vcl.store.ledger import read_marker

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(3600)]


@pytest.mark.parametrize("paper", ["p2a", "costep"])
def test_every_cell_of_a_paper_fits_an_a10g(paper, store, tmp_path, monkeypatch):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    started = time.perf_counter()
    estimate = vcl.estimate(paper, store=store.url, gpu="a10g")
    cells = estimate["cells"]
    print(
        f"\n{paper}: {len(cells)} cells, estimated in {time.perf_counter() - started:.0f} s. "
        f"At most {estimate['peak_memory_gb']:.1f} GiB, with "
        f"{sum(it['activation_checkpointing'] for it in cells)} cells checkpointed. "
        f"{estimate['steps']} steps, {estimate['hours']:,.0f} hours by arithmetic, "
        f"{estimate['cache_gb']:,.0f} GB of cache and {estimate['store_gb']:,.0f} GB of store."
    )
    assert all(0 < cell["peak_memory_gb"] < 22 for cell in cells)
    started = time.perf_counter()
    again = vcl_command("estimate", paper, "--gpu", "a10g", "--store", store.url)
    seconds = time.perf_counter() - started
    print(f"Once more, as a command: {seconds:.1f} s")
    assert again.returncode == 0, again.stderr
    assert seconds < 5


def test_a_timed_estimate_is_within_a_third_of_the_run(sample_store):
    """The run's steps also load the model and decode, which the estimate leaves out."""
    sweep, url = "samples/p2a", sample_store.url
    cells = ("method.name=p2a", "data.frames=2", "eval.ways=5", "train.epochs=5")
    arguments = (sweep, *cells, "resources.cpus=1")
    started = time.perf_counter()
    estimated = 3600 * vcl.estimate(*arguments, store=url)["hours"]
    took = time.perf_counter() - started
    ran = vcl_command("run", *arguments, "--store", url)
    assert ran.returncode == 0, ran.stderr
    steps = vcl.status(*arguments, store=url)["id"].unique()
    real = sum(read_marker(sample_store, step).seconds for step in steps)
    print(
        f"\n{sweep}: estimated {estimated:.0f} s, in {took:.0f} s. "
        f"Its steps took {real:.0f} s: the estimate is {estimated / real:.0%} of that."
    )
    assert estimated == pytest.approx(real, rel=1 / 3)
