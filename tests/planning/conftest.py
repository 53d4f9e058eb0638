import pytest

from tests.planning.sweeps import write
from vcl.driver.planner import Planner
from vcl.methods.registry import Registry


@pytest.fixture
def planner(store):
    return Planner(store, Registry())


@pytest.fixture
def plan(planner, tmp_path, monkeypatch):
    """Plans a text as the file sweep.yaml in the working directory."""
    monkeypatch.chdir(tmp_path)

    def plan(text, *overrides, where=()):
        write(tmp_path, text)
        return planner.plan("sweep.yaml", overrides, where)

    return plan
