"""Cells that are compared may differ in more than the table shows."""

import pytest

import vcl
from tests.command import call_vcl
from tests.report.sweeps import build_table, finish, plan_sweep
from vcl.planning.confounds import find_confounds

VARIANT = """
from dataclasses import replace
from vcl.methods.p2a.settings import SPEC as P2A

SPEC = replace(P2A, name="my_p2a")
"""


@pytest.mark.parametrize(
    "command", [["plan"], ["table"], ["compare", "--baseline=method.name=p2a"]]
)
def test_a_variant_that_misses_an_inherited_rule_is_pointed_out(command, store, tmp_path):
    (tmp_path / "mine.py").write_text(VARIANT)
    arguments = ["quickstart", "method.name=p2a,my_p2a", "--code", tmp_path / "mine.py"]
    ran = call_vcl(*command, *arguments, "--store", store.url)
    assert (
        "Compared cells differ in train.lr, which is on no axis: "
        "0.003 for method.name=p2a; 0.0001 for method.name=my_p2a."
    ) in ran.stdout + ran.stderr


def test_what_axes_set_or_other_test_sets_have_is_no_confound(store):
    grid = {"variant": {"A": {"train.lr": 0.1}, "B": {}}, "eval.ways": [3, 4]}
    rules = [
        {"when": {"eval.ways": 4}, "set": {"train.epochs": 3}},
        {"when": {"variant": "A"}, "set": {"resources.cpus": 3, "eval.batch_size": 3}},
    ]
    assert find_confounds(plan_sweep(store, grid, base={"method.name": "p2a"}, rules=rules)) == []


def test_no_best_mark_across_validation_fractions(new_store):
    store, base = (
        new_store(),
        {"method.name": "nearest_mean", "data.name": "four-shapes", "tasks.count": 2},
    )
    plan = plan_sweep(store, {"data.validation_fraction": [0, 0.4]}, [0, 1], base)
    for run in plan.runs:
        finish(store, plan, run, 50.0 + 10 * run.cell + run.seed)
    assert not build_table(plan, store).best


def test_a_search_may_not_change_its_test_set_by_a_default(store, tmp_path):
    search = {"space": {"train.ways": {"choice": [2, 5]}}, "trials": 2}
    with pytest.raises(vcl.InputError, match="this space changes the test set"):
        plan_sweep(store, None, base={"method.name": "p2a"}, search=search)
    plan_sweep(store, None, base={"method.name": "p2a", "eval.ways": 5}, search=search)
