"""Real processes, really killed."""

import os
import signal
import time

import psutil
import pytest

from tests.command import wait_until
from tests.ray_cluster import RayCluster
from vcl.driver.signals import GRACE_SECONDS
from vcl.store.ledger import Ledger, read_marker

PLACES = {
    "p2a": ("p2a", "0 train 11"),
    "costep-prompt": ("costep", "1 prompt 8"),
    "costep-diffusion": ("costep", "0 diffusion 3"),
    "costep-joint": ("costep", "1 joint 8"),
    "costep-between-tasks": ("costep", "1 begin 1"),
}


each_place = pytest.mark.parametrize(("method", "place"), PLACES.values(), ids=PLACES)


def alive(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(lives, processes))


def assert_private(family):
    sockets = [socket for process in alive(family) for socket in process.net_connections()]
    assert [socket for socket in sockets if socket.status == psutil.CONN_LISTEN]
    addresses = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    programs = [word for process in alive(family) for word in process.cmdline()[:3]]
    # A raylet does not start without its own agent, which serves no dashboard.
    assert {it for it in programs if "dashboard" in it.lower()} == {"ray::DashboardAgent"}


@pytest.mark.slow
@each_place
def test_a_killed_worker_is_replaced_and_the_embedded_ray_stays_private(pausing, method, place):
    sweep = pausing(method, place)
    with sweep.start() as driver:
        worker = sweep.paused_worker(driver)
        family = [driver.process, *driver.process.children(recursive=True)]
        assert worker in family
        assert_private(family)
        worker.kill()
        driver.wait_until(lambda: read_marker(sweep.store, sweep.train_id))
        family += driver.process.children(recursive=True)
        assert driver.exit_code() == 0, driver.output
    wait_until(lambda: not alive(family), 10)
    assert "interrupted, trying again: a worker died" in driver.output
    assert read_marker(sweep.store, sweep.train_id).restarts == 1
    assert sweep.assert_as_if_undisturbed() > 0


@pytest.mark.slow
def test_a_killed_driver_takes_its_worker_along_and_the_next_run_resumes(pausing):
    sweep = pausing(*PLACES["p2a"])
    family = kill_the_driver(sweep)
    # Ray's two agents take a minute to notice, which the next test waits for.
    agents = [it for it in alive(family) if "Agent" in it.name()]
    wait_until(lambda: set(alive(family)) <= set(agents), 10)
    for agent in alive(agents):
        agent.kill()
    sweep.finish_here()
    assert sweep.assert_as_if_undisturbed() > 0


@pytest.mark.slow
@each_place
def test_repeating_the_command_resumes_after_the_driver_is_killed(pausing, method, place):
    sweep = pausing(method, place)
    family = kill_the_driver(sweep)
    with sweep.start() as driver:
        assert driver.exit_code() == 0, driver.output
    assert sweep.assert_as_if_undisturbed() > 0
    wait_until(lambda: not alive(family), 90)


def kill_the_driver(sweep):
    with sweep.start() as driver:
        sweep.paused_worker(driver)
        family = driver.process.children(recursive=True)
        driver.process.kill()
    return family


@pytest.mark.slow
@each_place
def test_a_training_moves_to_another_node_when_its_own_is_lost(pausing, method, place):
    sweep = pausing(method, place)
    with RayCluster() as cluster:
        cluster.add_node(cpus=0)
        doomed = cluster.add_node(cpus=1)
        with sweep.start("--address", cluster.address) as driver:
            worker = sweep.paused_worker(driver)
            cluster.add_node(cpus=1)
            cluster.kill(doomed)
            assert driver.exit_code() == 0, driver.output
        assert not alive([worker])
    assert sweep.assert_as_if_undisturbed() > 0


def test_a_training_outlives_its_worker_and_is_saved_on_sigterm_to_every_process(
    pausing, tmp_path_factory, monkeypatch
):
    sweep = pausing("costep", "0 begin 1", checkpoint_seconds=3600)
    monkeypatch.setenv("TMPDIR", str(temp := tmp_path_factory.mktemp("t")))
    with sweep.start() as driver:
        worker = sweep.paused_worker(driver)
        family = driver.process.children(recursive=True)
        assert worker in family
        assert_private([driver.process, *family])
        sweep.kill_and_await_another(worker, driver, "1 prompt 8")
        family += driver.process.children(recursive=True)
        assert list(temp.glob("vcl-*"))
        for process in alive(dict.fromkeys([driver.process, *family])):
            process.terminate()
        sweep.go_on_once_asked_to_stop()
        assert driver.exit_code() == 143, driver.output
    assert "interrupted, trying again: a worker died" in driver.output
    assert ": checkpointed" in driver.output
    assert_nothing_is_left(sweep, driver, family)
    assert not list(temp.glob("vcl-*"))
    sweep.finish_here()
    assert read_marker(sweep.store, sweep.train_id).restarts == 2
    assert sweep.assert_as_if_undisturbed() == 0


@pytest.mark.slow
@pytest.mark.parametrize("training", ["goes on", "hangs", "is not waited for"])
def test_ctrl_c_stops_everything_within_the_grace_time(pausing, training):
    sweep = pausing(*PLACES["p2a"], checkpoint_seconds=3600)
    with sweep.start() as driver:
        sweep.paused_worker(driver)
        family = driver.process.children(recursive=True)
        assert Ledger(sweep.store).states([sweep.train_id])[sweep.train_id].status == "running"
        began = time.monotonic()
        os.killpg(driver.process.pid, signal.SIGINT)
        if training == "goes on":
            sweep.go_on_once_asked_to_stop()
        elif training == "is not waited for":
            driver.wait_until(lambda: "Checkpointing" in driver.output)
            os.killpg(driver.process.pid, signal.SIGINT)
        assert driver.exit_code() == 130, driver.output
        assert (time.monotonic() - began > GRACE_SECONDS) == (training == "hangs")
    assert (": checkpointed" in driver.output) == (training == "goes on")
    assert_nothing_is_left(sweep, driver, family)


def assert_nothing_is_left(sweep, driver, family):
    wait_until(lambda: not alive(family), 5)
    assert driver.output.endswith("Stopped. Repeat the command to go on from here.\n")
    assert "Traceback" not in driver.output
    assert Ledger(sweep.store).states([sweep.train_id])[sweep.train_id].status == "missing"
    for folder in ("claims", "heartbeats", "cancellations"):
        assert sweep.store.files.names(folder) == []
