"""A store that format 1 wrote. Every later release must open it whole, so never regenerate it."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch

import vcl
from tests.command import call_vcl
from vcl.data.catalog import open_dataset
from vcl.data.pools import few_shot_pool
from vcl.protocols.few_shot.episodes import scored_episodes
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
    for name in ("few-shot", "incremental"):
        table = vcl.table(name, store=old, metric="accuracy")
        assert table["interval_over"].str.ends_with("videos").all()
        assert all(
            0 < low < mean <= high <= 100 for mean, low, high in table["mean", "low", "high"].rows()
        )
    compared = call_vcl("compare", "few-shot", "--baseline=method.name=prototype", "--store", old)
    assert "+6.00" in compared.stdout


def test_its_episodes_can_be_drawn_again(old):
    """The intervals of few-shot results that kept no scores rest on this."""
    store = Store(old)
    [attempt] = attempts_at(store, vcl.results("few-shot", store=old)["eval_id"][0])
    step = attempt.read_provenance().step
    pool = few_shot_pool(open_dataset(store, step.dataset), "test")
    shape = {name: step.settings[f"eval.{name}"] for name in ("ways", "shots", "queries")}
    [places] = scored_episodes(pool, **shape, seed=step.seed, count=step.settings["eval.episodes"])
    asked = Counter(pool.videos[at].content_hash for at in places[:, :, shape["shots"] :].flat)
    assert asked == Counter(dict(attempt.read_table("videos")["video", "total"].rows()))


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
