import json

import numpy as np
import pytest
import yaml

from tests.report.sweeps import BASE, curves, episodes, fail, fill, finish, train
from vcl.driver.planner import Planner
from vcl.errors import InputError
from vcl.methods.registry import Registry
from vcl.report.plots.draw import draw
from vcl.report.results.runs import SweepResults
from vcl.search.trials import Trial, TrialLog

SPACE = {"train.lr": {"loguniform": [1e-5, 0.1]}, "method.rank": {"choice": [1, 2, 4]}}
TRIALS = [
    {"train.lr": 0.001, "method.rank": 4},
    {"train.lr": 0.01, "method.rank": 1},
    {"train.lr": 0.1, "method.rank": 1},
]


def write_search(folder, base, space, trials):
    search = {"space": space, "trials": trials}
    path = folder / "search.yaml"
    path.write_text(yaml.safe_dump({"base": BASE | base, "search": search, "seeds": [0, 1]}))
    return str(path)


def planned(store, sweep, trials=()):
    planner = Planner(store, Registry())
    log = TrialLog(store, planner.plan(sweep).search.id)
    for number, values in enumerate(trials):
        log.add(Trial(number=number, values=values))
    return planner.plan(sweep)


@pytest.fixture
def sweep(tmp_path):
    return write_search(tmp_path, {"method.name": "p2a"}, SPACE, len(TRIALS))


@pytest.fixture
def finished(store, sweep):
    """Trial 1 wins with 80, trial 2 is stopped, and the winner scores 50 on one test seed."""
    plan = planned(store, sweep, TRIALS)
    for run, correct in zip(plan.runs, ([2, 4, 3, 3], [3, 5, 3, 5]), strict=False):
        train(store, plan, run, curves(correct))
        finish(store, plan, run, *episodes(correct))
    fail(store, plan, plan.runs[2].train_ids[0], status="stopped")
    plan = planned(store, sweep)
    finish(store, plan, plan.runs[3], *episodes([2, 3, 2, 3]))
    return SweepResults(plan, store)


def test_a_search_with_no_trials_says_so_everywhere(vcl, sweep, tmp_path):
    assert "no trials yet" in vcl("table", sweep).stdout
    assert r"\begin{tabular}{l}" in vcl("table", sweep, "--format", "latex").stdout
    assert json.loads(vcl("results", sweep, "--format", "json").stdout) == []
    assert "0 of 3 trials" in vcl("status", sweep).stdout
    vcl("report", sweep, "--out", tmp_path / "report.html")
    assert "no trials yet" in (tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match="No trial"):
        vcl("plot", sweep, "--out", tmp_path / "plot.png")
    with pytest.raises(InputError, match="no trials to compare"):
        vcl("compare", sweep, "--baseline", "trial=0")


def test_status_counts_trials_and_misses_no_evaluation_of_a_stopped_one(vcl, sweep, finished):
    title, *_, evaluations = vcl("status", sweep).stdout.splitlines()
    assert title.endswith("3 of 3 trials (2 done, 1 stopped), and the winner done on 1 of 2 seeds")
    assert evaluations.split() == ["evaluate", "5", "3", "0", "0", "1", "0", "1"]


def test_trials_are_compared_with_each_other_and_never_with_the_test(vcl, sweep, finished):
    rows = json.loads(vcl("compare", sweep, "--baseline", "trial=0", "--json").stdout)
    assert [(row["trial"], row["difference"]) for row in rows] == [("1", 20), ("2", None)]
    assert (rows[0]["low"], rows[0]["p_value"], rows[0]["verdict"]) == (None, None, "not tested")
    assert "chosen on these videos" in vcl("compare", sweep, "--baseline", "trial=0").stdout
    with pytest.raises(InputError, match="Only the winner is scored on test data"):
        vcl("compare", sweep, "--baseline", "trial=winner")


def test_the_plot_sets_validation_scores_against_each_searched_setting(finished):
    panels = {panel.get_xlabel(): panel for panel in draw(finished, "line").axes}
    assert panels.keys() == {"trial", *SPACE}
    trials, best, stopped = panels["train.lr"].lines
    assert trials.get_xydata().tolist() == [[0.001, 60], [0.01, 80]]
    assert best.get_xydata().tolist() == [[0.01, 80]]
    assert list(stopped.get_xdata()) == [0.1]
    assert panels["train.lr"].get_xscale() == "log"
    assert np.round(panels["method.rank"].lines[0].get_xdata()).tolist() == [2, 0]


def test_the_report_of_a_long_search_draws_the_winner_and_leaves_nothing_out(vcl, store, tmp_path):
    base = {"method.name": "finetune", "tasks.count": 2, "data.validation_fraction": 0.2}
    sweep = write_search(tmp_path, base, {"train.lr": SPACE["train.lr"]}, 30)
    rng = np.random.default_rng(0)
    fill(store, planned(store, sweep, [{"train.lr": n / 1000} for n in range(1, 31)]), rng)
    plan = planned(store, sweep)
    fill(store, plan, rng, plan.runs[30:])
    vcl("report", sweep, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "left out" not in page
    assert page.count("<figure>") == 5
