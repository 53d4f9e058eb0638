"""`vcl run`, as a user meets it."""

import subprocess
import sys

import pytest

import vcl
from tests.cells import P2A
from tests.command import Driver, call_vcl, vcl_command, write_sweep
from vcl.planning.shipped import shipped_names
from vcl.store.attempt import attempts_at
from vcl.store.ledger import read_marker
from vcl.worker.execute import execute

WITHOUT_RAY_OR_TORCH = """
import sys
sys.modules["ray"] = sys.modules["torch"] = None
from vcl.cli.main import main
main()
"""
SHORT_WAITS = """
from vcl.driver import dispatcher
dispatcher.POLL_SECONDS, dispatcher.IDLE_WORKER_SECONDS = 0.3, 1
"""


@pytest.fixture
def failures_recorded(without_ray, monkeypatch):
    """A step in this process records its error, as in a worker, and does not raise it."""
    monkeypatch.setattr(
        "vcl.worker.execute.execute", lambda job, report, debug: execute(job, report)
    )


def test_two_drivers_leave_one_result_a_step_and_a_failing_cell_fails_alone(
    store, ray_address, tmp_path, failures_recorded
):
    cell = {key: value for key, value in P2A.items() if key != "train.lr"}
    cell["eval.episodes"] = 2
    # A worker fills the cluster, so a driver that kept an idle one would block the other.
    cell["resources.cpus"] = 2
    sweep = write_sweep(tmp_path / "rates.yaml", cell, grid={"train.lr": [1e-3, 1e30, 2e-3]})
    arguments = (sweep, "--store", store.url, "--address", ray_address)
    with (
        Driver(tmp_path / "a", *arguments, prelude=SHORT_WAITS) as first,
        Driver(tmp_path / "b", *arguments, prelude=SHORT_WAITS) as second,
    ):
        assert (first.exit_code(), second.exit_code()) == (1, 1), first.output
    assert "1 failed: The loss became nan in stage train. Lower train.lr" in first.output
    results = vcl.results(sweep, store=store.url)
    assert results["status"].to_list() == ["done", "failed", "done"]
    finished = [*results["train_id"][::2], *results["eval_id"][::2]]
    assert store.files.names("done") == sorted(f"{step_id}.0.json" for step_id in finished)
    assert [len(attempts_at(store, it)) for it in results["train_id"]] == [1, 1, 1]
    assert all(store.files.exists(read_marker(store, it).weights[0]) for it in finished[:2])

    # The next run tries the failed step again, and adds only the new value's steps.
    failed, before = results["train_id"][1], store.files.names("steps")
    tries = len(attempts_at(store, failed))
    again = call_vcl("run", sweep, "--store", store.url, "train.lr=1e-3,1e30,2e-3,3e-3")
    assert again.returncode == 1
    assert "To run: 2 train and 2 evaluate steps." in again.stderr
    assert len(attempts_at(store, failed)) == tries + 1
    assert len(store.files.names("steps")) == len(before) + 2
    assert "The loss became nan" in call_vcl("logs", failed, "--store", store.url).stdout

    command = [sys.executable, "-c", WITHOUT_RAY_OR_TORCH, "run", *arguments, "train.lr=1e-3,3e-3"]
    finished_run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "To run: 0 train and 0 evaluate steps." in finished_run.stderr
    assert "Accuracy (%)" in finished_run.stdout


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_weights_that_do_not_load_are_bad_input(
    store, tmp_path, request, on_ray, failures_recorded
):
    (tmp_path / "notes.safetensors").write_text("These are not weights.")
    cell = {"method.name": "prototype", "backbone.weights": "notes.safetensors"}
    sweep = write_sweep(tmp_path / "sweep.yaml", cell)
    where = ("--address", request.getfixturevalue("ray_address")) if on_ray else ()
    ran = (vcl_command if on_ray else call_vcl)("run", sweep, "--store", store.url, *where)
    assert ran.returncode == 2
    assert "notes.safetensors do not load into tiny" in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize(
    "toys", [("toy/p2a/ways", "eval.ways=5,6"), ("toy/costep/samples", "eval.prompt_samples=1,2")]
)
def test_a_smoke_run_takes_a_paper_through_and_keeps_nothing(toys, tmp_path, without_ray):
    ran = call_vcl("run", *toys, "--smoke", "--store", tmp_path / "store")
    assert ran.stdout == f"Smoke run passed: {vcl.plan(*toys)['cells']} cells.\n", ran.stderr
    assert not (tmp_path / "store").exists()


@pytest.mark.slow
def test_every_toy_sweep_finishes_a_smoke_run_and_leaves_no_results(tmp_path):
    papers = [name for name in shipped_names() if name.startswith(("p2a/", "costep/"))]
    assert len(papers) == 14
    toys = [f"toy/{name}" for name in papers]
    ran = vcl_command("run", *toys, "--smoke", "--store", tmp_path / "store")
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout == f"Smoke run passed: {vcl.plan(*toys)['cells']} cells.\n"
    assert not (tmp_path / "store").exists()


def test_debug_runs_here_keeps_nothing_and_raises_for_the_debugger(store, tmp_path):
    sweep = write_sweep(tmp_path / "sweep.yaml", P2A)
    assert vcl.run(sweep, store=store.url, debug=True)["status"].to_list() == ["done"]
    assert store.files.names("") == ["vcl-store.json"]
    with pytest.raises(RuntimeError, match="The loss became nan"):
        vcl.run(sweep, "train.lr=1e30", store=store.url, debug=True)
