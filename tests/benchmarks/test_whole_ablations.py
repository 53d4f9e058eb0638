"""The papers' whole grids against the plain Tune script. `make bench` runs them only by name."""

import pytest

from tests.benchmarks.test_against_plain_tune import COSTEP, assert_faster, p2a_sweep

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(7200)]


def test_p2a(sample_store, tmp_path, monkeypatch):
    """19 cells and 12 trainings."""
    alphas = [0, 0.05, 0.1, 0.25, 0.5, 1, 2]
    sweep = p2a_sweep(tmp_path, [1, 2, 3, 4, 6, 8], [5, 6, 7, 8, 9, 10], alphas)
    assert_faster(sample_store, tmp_path, monkeypatch, sweep)


def test_costep(sample_store, tmp_path, monkeypatch):
    short = "data.frames=2", "train.epochs=4", "method.diffusion_updates=120"
    assert_faster(sample_store, tmp_path, monkeypatch, *COSTEP, *short)
