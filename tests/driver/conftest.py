from pathlib import Path

import psutil
import pytest
import torch

from tests.cells import PAPERS, outcomes_of, weights_of
from tests.command import Driver, write_sweep
from tests.methods.harness import run_here
from vcl.driver.planner import Planner
from vcl.methods.registry import CodeFile, Registry

PAUSING = Path(__file__).with_name("pausing.py")
MICRO_BATCHES_IN_AN_UPDATE = 3


class PausingSweep:
    """A sweep of one cell whose training stops at `place`. See pausing.py."""

    def __init__(self, folder, new_store, method, place):
        self.folder, self.store, self._new_store = folder, new_store(), new_store
        cell = PAPERS[method] | {"method.name": f"pausing_{method}", "method.notes": str(folder)}
        self.file = write_sweep(folder / "sweep.yaml", cell | {"resources.checkpoint_seconds": 0})
        (folder / "place").write_text(place)
        self._registry = Registry([CodeFile.read(PAUSING)])
        self.plan = Planner(self.store, self._registry).plan(str(self.file))
        self.train_id = self.plan.runs[0].train_ids[0]

    def start(self, *arguments):
        options = ("--store", self.store.url, "--code", PAUSING)
        return Driver(self.folder / "driver.log", self.file, *options, *arguments)

    def paused_worker(self, driver):
        driver.wait_until((self.folder / "paused").exists)
        return psutil.Process(int((self.folder / "paused").read_text()))

    def assert_as_if_undisturbed(self, tolerance=0):
        calls = self.folder / "calls"
        made, calm = len(calls.read_text().splitlines()), self._new_store()
        calls.unlink()
        run_here(calm, self.plan, self._registry.code)
        ours, theirs = (weights_of(store, self.plan) for store in (self.store, calm))
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
        if not tolerance:
            assert outcomes_of(self.store, self.plan) == outcomes_of(calm, self.plan)
            assert 0 < made - len(calls.read_text().splitlines()) <= MICRO_BATCHES_IN_AN_UPDATE


@pytest.fixture
def pausing(tmp_path, new_store):
    return lambda method, place: PausingSweep(tmp_path, new_store, method, place)
