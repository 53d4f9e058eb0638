import time
from pathlib import Path

import psutil
import torch

from tests.cells import PAPERS, outcomes_of, weights_of
from tests.command import Driver, call_vcl, wait_until, write_sweep
from tests.methods.harness import run_here
from vcl.driver.planner import Planner
from vcl.methods.registry import CodeFile, Registry
from vcl.worker.heartbeat import POLL_SECONDS

PAUSING = Path(__file__).with_name("pausing.py")
MICRO_BATCHES_IN_AN_UPDATE = 3


class PausingSweep:
    """A sweep of one cell whose training stops at `place`. See pausing.py."""

    def __init__(self, folder, store, new_store, method, place, checkpoint_seconds=0):
        self.folder, self.store, self._new_store = folder, store, new_store
        cell = PAPERS[method] | {"method.name": f"pausing_{method}", "method.notes": str(folder)}
        cell["resources.checkpoint_seconds"] = checkpoint_seconds
        self.file = write_sweep(folder / "sweep.yaml", cell)
        (folder / "place").write_text(place)
        self._registry = Registry([CodeFile.read(PAUSING)])
        self.plan = Planner(self.store, self._registry).plan(str(self.file))
        self.train_id = self.plan.runs[0].train_ids[0]

    def start(self, *arguments, on_ray=True):
        options = ("--store", self.store.url, "--code", PAUSING)
        return Driver(self.folder / "driver.log", self.file, *options, *arguments, on_ray=on_ray)

    def call(self, command):
        return call_vcl(command, self.file, "--store", self.store.url, "--code", PAUSING)

    def is_paused(self):
        return (self.folder / "paused").exists()

    def paused_worker(self, driver):
        driver.wait_until(self.is_paused)
        return psutil.Process(int((self.folder / "paused").read_text()))

    def kill_and_await_another(self, worker, driver, place):
        """The next worker starts the training afresh, and stops at `place`."""
        (self.folder / "place").write_text(place)
        (self.folder / "calls").unlink()
        worker.kill()
        driver.wait_until(lambda: not (self.folder / "place").exists())

    def go_on_once_asked_to_stop(self):
        wait_until(lambda: self.store.files.names("cancellations", self.train_id), 30)
        time.sleep(POLL_SECONDS + 1)
        (self.folder / "paused").unlink()

    def finish_here(self):
        run_here(self.store, self.plan, self._registry.code)

    def assert_as_if_undisturbed(self, tolerance=0):
        """Returns how many micro-batches were computed twice."""
        calls = self.folder / "calls"
        made, calm = len(calls.read_text().splitlines()), self._new_store()
        calls.unlink()
        run_here(calm, self.plan, self._registry.code)
        ours, theirs = (weights_of(store, self.plan) for store in (self.store, calm))
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
        repeated = made - len(calls.read_text().splitlines())
        if not tolerance:
            assert outcomes_of(self.store, self.plan) == outcomes_of(calm, self.plan)
            assert 0 <= repeated <= MICRO_BATCHES_IN_AN_UPDATE
        return repeated
