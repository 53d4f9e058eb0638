"""The time left, on a simulated clock, against how long the simulated run then takes."""

import heapq
import itertools

import pytest

import vcl
from tests.report.sweeps import finish, plan_sweep, write_sweep
from vcl.driver.forecast import Forecast
from vcl.driver.queue import StepQueue, missing_steps, queued_shard
from vcl.store.ledger import Ledger
from vcl.worker.job import StepResult

METHODS = {"method.name": ["nearest_mean", "finetune", "costep"], "method.prompt_length": [1, 6]}
SECONDS = {
    ("evaluate", "nearest_mean"): 4,
    ("train", "finetune"): 30,
    ("evaluate", "finetune"): 2,
    ("train", "costep"): 200,
    ("evaluate", "costep"): 40,
}


def by_method(step):
    return SECONDS[step.kind, step.method]


def simulate(todo, seconds=by_method, slots=1, start_up=0, curve=lambda share: share):
    """For each report: the share of the run that is over, the forecast, and the true time left."""
    queue, now, events, order, seen = StepQueue(), 0.0, [], itertools.count(), []
    forecast, free = Forecast(lambda: now), [start_up] * slots
    queue.add(todo)
    while not queue.finished:
        while free and (item := queue.take()):
            forecast.started(item)
            began, length = now + free.pop(), seconds(item.step)
            for part in range(1, 21):
                heapq.heappush(events, (began + length * part / 20, next(order), item, part / 20))
        now, _, item, share = heapq.heappop(events)
        if share < 1:
            forecast.advanced(item, curve(share))
        else:
            queue.end(item.step.id, StepResult("done"))
            forecast.ended(item, done=True)
            free.append(0)
        seen.append((now, forecast.time_left(queue.unfinished())))
    return [(time / now, left, now - time) for time, left in seen]


def assert_within(run, error, after):
    """At the very end, a few seconds would be any share of what is left."""
    judged = [(left, true) for share, left, true in run if after <= share < 0.9]
    assert len(judged) > 10
    assert all(left.is_whole for left, _ in judged)
    assert max(abs(left.seconds / true - 1) for left, true in judged) < error


def todo_of(store, plan):
    return missing_steps([plan], Ledger(store))


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("curve", [lambda share: share, lambda share: share**1.3])
def test_methods_of_unlike_speeds_are_forecast_apart(store, slots, curve):
    run = simulate(todo_of(store, plan_sweep(store, METHODS)), by_method, slots, 20, curve)
    assert_within(run, 0.3, after=0.25)


def test_before_the_slow_method_has_begun_the_forecast_is_only_a_lower_bound(store):
    grid = {"method.name": ["finetune", "costep"], "method.prompt_length": [1, 2, 6]}
    run = simulate(todo_of(store, plan_sweep(store, grid)))
    early = [(left, true) for _, left, true in run[:40]]
    assert all(not left.is_whole and left.seconds < true for left, true in early)
    assert str(early[39][0]) == "at least 64 s left"


def test_a_slow_method_is_timed_early_though_its_cells_come_last(store):
    grid = {"method.name": ["finetune", "costep"], "train.lr": [0.1, 0.2, 0.3, 0.4]}
    assert_within(simulate(todo_of(store, plan_sweep(store, grid, [0]))), 0.3, after=0.1)


def test_evaluations_count_before_any_has_begun(store):
    plan = plan_sweep(store, {}, range(2), {"method.name": "finetune", "train.epochs": 1})
    run = simulate(todo_of(store, plan), lambda step: 30 if step.kind == "train" else 10)
    assert_within(run, 0.3, after=0.1)


def test_a_last_training_and_its_evaluation_cannot_run_side_by_side(store):
    plan = plan_sweep(store, {}, range(3), {"method.name": "finetune", "train.epochs": 1})
    assert_within(simulate(todo_of(store, plan), lambda step: 30, slots=2), 0.3, after=0.5)


def test_epochs_are_counted_before_the_longer_training_begins(store):
    plan = plan_sweep(store, {"train.epochs": [2, 20, 50]}, [0], {"method.name": "finetune"})

    def seconds(step):
        return 10 * step.settings["train.epochs"] if step.kind == "train" else 1

    assert_within(simulate(todo_of(store, plan), seconds), 0.02, after=0.03)


@pytest.mark.parametrize(("slowdown", "after"), [(1, 0), (3, 0.02)])
def test_an_earlier_seed_gives_a_forecast_at_once_and_other_hardware_corrects_it(
    store, slowdown, after
):
    plan = plan_sweep(store, {"method.name": ["finetune", "costep"]}, range(5))
    for run in plan.runs:
        if run.seed == 0:
            method = plan.cells[run.cell].settings["method.name"]
            finish(store, plan, run, 50, seconds={"finetune": 10, "costep": 300}[method])

    def seconds(step):
        return slowdown * {"finetune": 10, "costep": 300}[step.method]

    assert_within(simulate(todo_of(store, plan), seconds), 0.02, after)


def test_shards_are_forecast_by_their_videos_and_pixels(store):
    [step] = plan_sweep(store, {}, [0], {"method.name": "prototype"}).steps.values()
    shards = [
        step.model_copy(
            update={
                "id": f"{frames}-{videos}",
                "kind": "encode",
                "settings": step.settings | {"data.frames": frames},
                "inputs": {"videos": range(videos)},
            }
        )
        for frames, videos in [(2, 50), (2, 200), (16, 100)]
    ]

    def seconds(shard):
        return shard.settings["data.frames"] * len(shard.inputs["videos"])

    assert_within(simulate(list(map(queued_shard, shards)), seconds), 0.01, after=0.01)


def trainings(store):
    todo = todo_of(store, plan_sweep(store, {}, range(3), {"method.name": "finetune"}))
    return [item for item in todo if item.step.kind == "train"]


def test_a_resumed_training_counts_as_a_whole_one(store):
    first, *others = trainings(store)
    forecast = Forecast(iter([0, 5, 15, 15, 35, 35]).__next__)
    forecast.started(first)
    forecast.advanced(first, 0.7)
    forecast.advanced(first, 0.8)
    assert forecast.time_left([first, *others]) == (pytest.approx(20 + 2 * 100), True)
    forecast.ended(first, done=True)
    assert forecast.time_left(others, elsewhere=2) == (pytest.approx(100), True)


def test_other_seeds_are_spared_the_filling_of_the_cache_and_a_failure_times_nothing(store):
    failing, first, last = trainings(store)
    forecast = Forecast(iter([0, 1, 1]).__next__)
    forecast.started(failing)
    forecast.advanced(failing, 0.5)
    forecast.ended(failing, done=False)
    assert forecast.time_left([first, last]) == (0, False)
    forecast = Forecast(iter([0, 0, 100, 100]).__next__)
    forecast.started(first)
    forecast.advanced(first, 0.0)
    forecast.ended(first, done=True, caching_seconds=70)
    assert forecast.time_left([last]) == (pytest.approx(30), True)


def test_only_cells_on_the_same_pixels_are_spared_the_filling_of_the_cache(store):
    grid = {"data.frames": [2, 4], "method.alpha": [0, 1]}
    todo = todo_of(store, plan_sweep(store, grid, [0], {"method.name": "p2a"}))
    first, same_frames, other_frames, _ = (item for item in todo if item.step.kind == "train")
    forecast = Forecast(iter([0, 0, 100, 100, 100]).__next__)
    forecast.started(first)
    forecast.advanced(first, 0.0)
    forecast.ended(first, done=True, caching_seconds=70)
    assert forecast.time_left([same_frames]) == (pytest.approx(30), True)
    assert forecast.time_left([other_frames]) == (pytest.approx(100), True)


def test_a_running_step_needs_its_time_for_the_cache_and_the_others_do_not(store):
    first, *others = trainings(store)
    forecast = Forecast(iter([0, 0, 25, 25]).__next__)
    forecast.started(first)
    forecast.advanced(first, 0.0)
    forecast.advanced(first, 0.25, caching_seconds=15)
    assert forecast.time_left([first, *others]) == (pytest.approx(75 + 2 * 40), True)


def test_a_second_workers_start_is_no_part_of_a_steps_time(store):
    first, second, third = trainings(store)
    forecast = Forecast(iter([0, 20, 20, 20, 30, 35, 35]).__next__)
    forecast.started(first)
    forecast.ended(first, done=True)
    forecast.started(second)
    forecast.started(third)
    forecast.advanced(third, 0.0)
    forecast.advanced(third, 0.5)
    assert forecast.time_left([first]) == (pytest.approx(10), True)


def test_a_worker_says_how_long_it_filled_the_cache(new_store, tmp_path, monkeypatch):
    ends = []
    monkeypatch.setattr(Forecast, "ended", lambda _, *ended, done=False: ends.append(ended))
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    base = {"method.name": "nearest_mean", "data.name": "four-shapes", "tasks.count": 2}
    vcl.run(write_sweep(tmp_path, {}, [0, 1], base), store=new_store().url, debug=True)
    first, second = (caching for _, *result in ends for caching in result[1:])
    assert first > second == 0
