"""A store that format 1 wrote. Every later release must open it whole, so never regenerate it."""

import shutil
from pathlib import Path

import pytest
import torch

import vcl
from tests.command import vcl_command
from vcl.data.catalog import open_dataset
from vcl.store.attempt import attempts_at
from vcl.store.store import Store

KEPT = Path(__file__).with_name("format-1")
ACCURACIES = {"few-shot": [90, 96], "incremental": [100, 100], "search": [86, 86, 90]}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(KEPT / "store", tmp_path / "store")


@pytest.mark.parametrize("name", ACCURACIES)
def test_results_are_found_by_stored_name_and_by_the_sweep_file(old, name):
    for sweep in (name, KEPT / f"{name}.yaml"):
        results = vcl.results(sweep, store=old)
        assert results["accuracy"].to_list() == pytest.approx(ACCURACIES[name])
        assert set(results["status"]) == {"done"}


def test_intervals_and_comparisons_are_read_from_it(old):
    assert vcl.table("few-shot", store=old)["low"].to_list() == pytest.approx(
        [77.841, 86.951], 1e-4
    )
    compared = vcl_command(
        "compare", "few-shot", "--baseline=method.name=prototype", "--store", old
    )
    assert "+6.00" in compared.stdout


def test_its_data_set_weights_and_records_open(old):
    store = Store(old)
    assert open_dataset(store, "four-shapes").root == "s3://vcl/four-shapes"
    method = vcl.load(vcl.results("few-shot", store=old)["train_id"][1], store=old)
    assert not torch.equal(method.state()["image_blocks.3.up"], torch.zeros(3, 64, 2))
    steps = store.files.names("steps")
    assert len(steps) == 8
    for step_id in steps:
        [attempt] = attempts_at(store, step_id)
        provenance = attempt.read_provenance()
        assert provenance.step.id == step_id
        assert "Finished." in attempt.read_logs()["log.txt"]
        assert len(attempt.read_table("curves" if provenance.step.kind == "train" else "videos"))
