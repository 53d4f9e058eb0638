"""Trainings of two workers, on a cluster of two CPUs."""

import signal
import subprocess
import sys

import pytest

import vcl
from tests.cells import COSTEP, P2A
from tests.command import wait_until, write_sweep
from vcl.store.ledger import read_marker

pytestmark = pytest.mark.slow

FREE_CPUS = """
import sys, ray
ray.init(sys.argv[1], logging_level="ERROR")
print(ray.available_resources().get("CPU", 0))
"""


def free_cpus(address):
    return float(subprocess.check_output([sys.executable, "-c", FREE_CPUS, address]))


@pytest.mark.parametrize(
    ("cell", "seeds"),
    [(P2A, [0, 1]), (COSTEP, [0, 1, 2])],
    ids=["p2a", "costep"],
)
def test_trainings_that_each_need_the_whole_cluster_take_turns(
    cell, seeds, new_store, ray_address, tmp_path
):
    store, parallel = new_store(), {"resources.workers": 2, "resources.zero_stage": 2}
    sweep = write_sweep(tmp_path / "sweep.yaml", cell | parallel, seeds=seeds)
    results = vcl.run(sweep, store=store.url, address=ray_address)
    assert results["status"].to_list() == ["done"] * len(seeds)
    assert {read_marker(store, step_id).workers for step_id in results["train_id"]} == {2}
    assert vcl.plan(sweep, "resources.workers=1", store=store.url)["train"]["todo"] == 0


def test_a_stopped_training_frees_its_workers(pausing, ray_address):
    sweep = pausing("p2a", "0 train 11")
    with sweep.start("resources.workers=2", "--address", ray_address) as driver:
        worker = sweep.paused_worker(driver)
        assert free_cpus(ray_address) == 0
        addresses = {socket.laddr.ip for socket in worker.net_connections()}
        assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        driver.process.send_signal(signal.SIGINT)
        assert driver.exit_code() == 130
    wait_until(lambda: free_cpus(ray_address) == 2, 60)


def test_losing_one_of_two_workers_resumes_both(pausing):
    sweep = pausing("costep", "1 joint 8")
    with sweep.start("resources.workers=2", "resources.zero_stage=1") as driver:
        sweep.paused_worker(driver).kill()
        assert driver.exit_code() == 0, driver.output
    assert read_marker(sweep.store, sweep.train_id).restarts == 1
    sweep.assert_as_if_undisturbed(tolerance=2e-5)


def test_an_error_in_the_workers_fails_the_step_with_its_cause(store, ray_address, tmp_path):
    sweep = write_sweep(tmp_path / "s.yaml", P2A | {"resources.workers": 2, "train.lr": 1e30})
    with pytest.raises(vcl.RunError, match="1 failed: The loss became nan"):
        vcl.run(sweep, store=store.url, address=ray_address)
    assert vcl.results(sweep, store=store.url)["status"].to_list() == ["failed"]
