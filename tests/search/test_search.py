import polars as pl
import pytest

import vcl
from tests.methods.harness import run_here
from vcl.data.catalog import open_dataset
from vcl.data.pools import few_shot_pool
from vcl.driver import dispatcher
from vcl.driver.planner import Planner
from vcl.driver.run import run_in_process
from vcl.features.loader import ClipSource
from vcl.methods.registry import Registry
from vcl.planning.plan import Distribution, Search
from vcl.search.samplers import is_rung, should_stop, suggest
from vcl.search.scheduler import SearchScheduler
from vcl.store.ledger import read_marker
from vcl.store.store import Store
from vcl.worker.job import RunContext

BASE = """
base:
  backbone.name: tiny
  data: {name: shapes, frames: 2}
  method: {name: p2a}
  train: {epochs: 2, episodes: 2, batch_size: 1, ways: 3, queries: 1}
  eval: {episodes: 30}
  resources.cpus: 1
seeds: [0, 1]
"""
SEARCH = """
search:
  space: {train.lr: {loguniform: [1e-5, 0.1]}}
  trials: 6
  sampler: optuna
  scheduler: asha
"""


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "lr.yaml").write_text(BASE + SEARCH)
    return str(tmp_path / "lr.yaml")


def search_here(store, *arguments):
    planner = Planner(store, Registry())
    plan = planner.plan_one(arguments)
    search = SearchScheduler(plan, planner, store)
    return run_in_process(RunContext(store.url, store.url), planner, [], [search])


def test_an_interrupted_search_ends_with_its_trials_and_reads_test_clips_last(
    store, sweep, monkeypatch
):
    test_clips = set(few_shot_pool(open_dataset(store, "shapes"), "test").videos)
    first_test_read, read, ended = [], ClipSource.clips, dispatcher.Dispatcher.ended

    def watch(source, videos, *rest, **options):
        if not first_test_read and test_clips & set(videos):
            first_test_read.append(vcl.results(sweep, store=store.url))
        return read(source, videos, *rest, **options)

    def interrupt(self, job, result):
        if len(self.queue.results) == 3:
            raise KeyboardInterrupt
        ended(self, job, result)

    monkeypatch.setattr(ClipSource, "clips", watch)
    assert vcl.plan(sweep, store=store.url)["train"] == {"total": 7, "todo": 7}
    with monkeypatch.context() as patch:
        patch.setattr(dispatcher.Dispatcher, "ended", interrupt)
        with pytest.raises(KeyboardInterrupt):
            search_here(store, sweep)
    before = vcl.results(sweep, store=store.url)
    assert 1 < len(before) < 6

    search_here(store, sweep)
    results = vcl.results(sweep, store=store.url)
    trials, winner = (results.filter(pl.col("eval.split") == it) for it in ("val", "test"))
    assert len(trials) == 6
    assert trials["train.lr"][: len(before)].to_list() == before["train.lr"].to_list()
    assert set(trials["status"]) == {"done", "stopped"}
    assert winner["seed"].to_list() == [0, 1]
    assert set(winner["status"]) == {"done"}
    best = trials.filter(pl.col("accuracy") == pl.col("accuracy").max()).row(0, named=True)
    assert set(winner["train.lr"]) == {best["train.lr"]}
    assert winner["train_id"][0] == best["train_id"]
    assert first_test_read[0].filter(pl.col("eval.split") == "val").equals(trials)
    assert search_here(store, sweep) == {}


def test_a_trial_that_was_validated_on_the_way_has_the_weights_of_the_plain_cell(
    store, sweep, tmp_path
):
    search_here(store, sweep, "search.trials=1", "seeds=0")
    trial = vcl.results(sweep, "search.trials=1", "seeds=0", store=store.url).row(0, named=True)
    other = Store(tmp_path / "other")
    run_here(
        other,
        Planner(other, Registry()).plan(
            sweep, [f"train.lr={trial['train.lr']}", "seeds=0", "search=null"]
        ),
    )
    first, second = (
        it.files.read(read_marker(it, trial["train_id"]).weights[0]) for it in (store, other)
    )
    assert first == second


@pytest.mark.slow
def test_a_search_runs_on_ray_and_more_trials_continue_it(store, sweep, ray_address):
    options = {"store": store.url, "address": ray_address, "name": "rates"}
    first = vcl.run(sweep, "search.trials=2", "seeds=0", "search.scheduler=null", **options)
    second = vcl.run(sweep, "search.trials=3", "seeds=0", "search.scheduler=null", **options)
    assert second["status"].to_list() == ["done"] * 4
    assert second["eval_id"][:2].to_list() == first["eval_id"][:2].to_list()
    assert vcl.results("rates", store=store.url).equals(second)


def test_no_choice_is_drawn_twice_while_others_are_left(store, tmp_path):
    search = "search: {space: {method.rank: {choice: [1, 2, 3, 4]}}, trials: 4}"
    (tmp_path / "rank.yaml").write_text(BASE + search)
    planner = Planner(store, Registry())
    plan = planner.plan(str(tmp_path / "rank.yaml"))
    trials = SearchScheduler(plan, planner, store).start_more({}, slots=4)
    assert {it.cells[0].settings["method.rank"] for it in trials} == {1, 2, 3, 4}


def test_asha_keeps_the_best_third():
    others = {number: {1: 10.0 * number} for number in range(1, 9)}
    verdicts = {score: should_stop(0, others | {0: {1: score}}) for score in (5, 55, 65, 95)}
    assert verdicts == {5: True, 55: True, 65: False, 95: False}
    assert not should_stop(0, others | {0: {1: 0.0, 3: 0.0}})
    assert [epoch for epoch in range(1, 21) if is_rung(epoch, 20)] == [1, 3, 9]


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", -1), ("forgetting", 1)])
def test_optuna_draws_near_the_best_values_in_the_metrics_direction(metric, sign):
    space = {"x": Distribution(spread="uniform", values=[0, 1])}
    search = Search(space=space, trials=30, sampler="optuna", metric=metric, seeds=[0])
    scored = [({"x": x / 20}, sign * abs(x / 20 - 0.8)) for x in range(21)]
    draws = sorted(suggest(search, scored, seed)["x"] for seed in range(9))
    assert draws[4] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("{space: {method.aplha: {uniform: [0, 1]}}, trials: 2}", "Did you mean method.alpha"),
        ("{space: {method.alpha: {uniform: [-1, 1]}}, trials: 2}", "method.alpha is -1"),
        ("{space: {method.alpha: {loguniform: [0, 1]}}, trials: 2}", "both above 0"),
        ("{space: {method.alpha: [0, 1]}, trials: 2}", "one of uniform, loguniform"),
        ("{space: {eval.ways: {choice: [3, 5]}}, trials: 2}", "how trials are scored"),
        ("{space: {method.alpha: {uniform: [0, 1]}}}", "number of trials"),
        ("{space: {method.alpha: {uniform: [0, 1]}}, trails: 2}", "Did you mean trials"),
        ("{space: {method.rank: {integer: [1, 4]}}, trials: 2, sampler: tpe}", "random or optuna"),
    ],
)
def test_a_bad_search_is_refused_with_its_line(store, tmp_path, search, message):
    (tmp_path / "bad.yaml").write_text(f"{BASE}search: {search}")
    with pytest.raises(vcl.InputError, match=f"bad.yaml:10: .*{message}"):
        vcl.plan(tmp_path / "bad.yaml", store=store.url)
