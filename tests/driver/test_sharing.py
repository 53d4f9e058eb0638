"""Several runs on one store, and `vcl cancel`."""

import contextlib
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import vcl
from tests.cells import BRIEF_P2A, FROZEN, P2A, weights_of
from tests.command import VCL, call_vcl, vcl_with, write_sweep
from tests.methods.harness import plan_of, run_here
from vcl.driver import dispatcher
from vcl.driver.backends import Backend
from vcl.driver.dispatcher import Dispatcher
from vcl.driver.planner import Planner
from vcl.driver.queue import missing_steps
from vcl.driver.run import RunOptions, outset_of
from vcl.driver.signals import StopSignals
from vcl.methods.registry import Registry
from vcl.store.attempt import Attempt, attempts_at
from vcl.store.cancellations import is_stop_requested
from vcl.store.claims import ActiveRun, Claims
from vcl.store.ledger import HEARTBEAT_EXPIRY, Ledger, read_marker
from vcl.store.store import Store
from vcl.worker.job import PAUSED, Allocation, RunContext, StepResult

# One process imports the libraries for all four, which then start at the same moment.
FOUR_WITHOUT_RAY = """
import os, sys
from vcl.cli.main import main
from vcl.driver import dispatcher, run
from vcl.methods.registry import shipped_specs
from tests.command import import_libraries
import_libraries("s3fs", "scipy.sparse", "scipy.special", "vcl.methods.p2a.model")
shipped_specs()
dispatcher.POLL_SECONDS = 0.3
run._run_on_workers = lambda *arguments: run.run_in_process(*arguments[:5])
folder, *arguments = sys.argv[1:]
for number in range(4):
    if os.fork() == 0:
        os.dup2(os.open(f"{folder}/{number}.out", os.O_WRONLY | os.O_CREAT), 1)
        sys.argv = ["vcl", "run", f"{folder}/{number}.yaml", *arguments]
        main()
sys.exit(any([os.wait()[1] for _ in range(4)]))
"""
QUICK_WATCH = "from vcl.report.render import terminal; terminal.WATCH_SECONDS = 0.3"
RANKS = [[1, 2, 3, 4], [1, 2, 3, 4], [3, 4, 5], [5, 1]]


@pytest.mark.parametrize(
    ("place", "on_ray"),
    [
        ("s3", False),
        pytest.param("folder", False, marks=pytest.mark.slow),
        pytest.param("s3", True, marks=pytest.mark.slow),
        pytest.param("folder", True, marks=pytest.mark.slow),
    ],
)
def test_four_drivers_share_overlapping_sweeps(request, tmp_path, place, on_ray):
    store = Store(request.getfixturevalue("s3_url") if place == "s3" else tmp_path / "store")
    sweeps = [
        write_sweep(tmp_path / f"{number}.yaml", BRIEF_P2A, grid=grid, seeds=[0, 1])
        for number, grid in enumerate({"method.rank": ranks} for ranks in RANKS)
    ]

    def run(*command):
        done = subprocess.run([*command, "--store", store.url], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    if on_ray:
        with ThreadPoolExecutor(4) as pool:
            runs = list(pool.map(lambda sweep: run(*VCL, "run", sweep), sweeps))
        tables, progress = [it.stdout for it in runs], "".join(it.stderr for it in runs)
    else:
        progress = run(sys.executable, "-c", FOUR_WITHOUT_RAY, tmp_path).stderr
        tables = [sweep.with_suffix(".out").read_text() for sweep in sweeps]
    assert tables == [call_vcl("table", sweep, "--store", store.url).stdout for sweep in sweeps]
    assert not any("missing" in table for table in tables)
    steps = Ledger(store).finished
    assert len(steps) == 20
    assert sum(len(attempts_at(store, step_id)) for step_id in steps) == 20
    assert ": left to " in progress
    assert store.files.names("claims") == []


def register(store, **fields):
    run = ActiveRun(**fields)
    store.files.write(run.path, run.to_bytes())
    return Claims(store, run)


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_of_many_runs_that_claim_a_step_at_once_one_gets_it(request, store, place):
    store = Store(request.getfixturevalue("s3_url")) if place == "s3" else store
    register(store, process_table="elsewhere", heard=0).take("abandoned")
    runs = [register(store) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        for step_id in ("new", "abandoned"):
            assert list(pool.map(Claims.take, runs, [step_id] * 8)).count(None) == 1


@pytest.mark.parametrize(
    ("owner", "silence", "taken_over"),
    [
        ({}, 0, False),
        ({"pid": 2**22 + 1}, 0, True),
        ({"pid": 2**22 + 1, "process_table": "elsewhere"}, HEARTBEAT_EXPIRY - 10, False),
        ({"process_table": "elsewhere"}, HEARTBEAT_EXPIRY + 1, True),
    ],
)
def test_a_step_is_taken_over_once_its_owner_is_dead(store, owner, silence, taken_over):
    register(store, **owner, heard=time.time() - silence).take("step")
    assert (register(store).take("step") is None) == taken_over


def test_an_empty_claim_is_taken_over(store):
    store.files.write("claims/step.0.json", b"")
    assert register(store).take("step") is None


class NoWorkers(Backend):
    """The test plays their part."""

    def allocate(self, step):
        return Allocation()

    def run(self, dispatcher):
        raise NotImplementedError


@pytest.fixture
def sweep(tmp_path):
    grid = {"method.rank": [1, 2], "eval.ways": [2, 3]}
    return write_sweep(tmp_path / "sweep.yaml", P2A, grid=grid)


@pytest.fixture
def start(store, sweep, monkeypatch):
    """Starts a run of two trainings, with two evaluations each."""
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0)
    plan = Planner(store, Registry()).plan(str(sweep))

    def start(**fields):
        todo, context = missing_steps([plan], Ledger(store)), RunContext(store.url, store.url, ())
        outset = outset_of(store, RunOptions(submitted=fields.get("submitted")))
        run = ActiveRun(sweeps=["ranks"], outset=outset, **fields)
        return stack.enter_context(Dispatcher(context, NoWorkers(), todo, [], run, StopSignals()))

    with contextlib.ExitStack() as stack:
        yield start


def statuses(run):
    return sorted(result.status for result in run.queue.results.values())


def test_a_failure_counts_for_the_runs_that_waited_but_not_for_a_later_one(start):
    first, second = start(), start()
    jobs = [first.next_job(), first.next_job()]
    assert second.next_job() is None
    first.ended(jobs[0], StepResult("failed", "a bug"))
    second.poll()
    assert second.next_job() is None
    assert second.queue.results[jobs[0].step.id] == StepResult("failed", "a bug")
    assert start().next_job().step.id == jobs[0].step.id


def test_a_job_of_an_array_leaves_only_for_a_sibling_that_is_heard_again(start, store):
    first, second = start(submitted="job"), start(submitted="job")
    first.next_job(), first.next_job(), second.next_job()
    second.poll(), second.poll()
    assert not second.finished
    first._sharing._beat()
    second.poll()
    assert second.finished


def test_one_job_of_an_array_waits_for_a_strangers_steps(start):
    stranger, first, second = start(), start(submitted="job"), start(submitted="job")
    stranger.next_job(), stranger.next_job()
    for _ in range(3):
        for job in (first, second):
            job.next_job(), job.poll(), job._sharing._beat()
    assert (first.finished, second.finished) == (False, True)


@pytest.mark.parametrize(
    ("where", "stopped", "cancelled"),
    [("method.rank=1", [True, False], 3), ("eval.ways=2", [False, False], 2)],
)
@pytest.mark.parametrize("clock_ahead", [-300, 300])
def test_cancel_stops_what_no_other_cell_needs_whatever_the_clocks(
    start, store, sweep, where, stopped, cancelled, clock_ahead, monkeypatch
):
    monkeypatch.setattr(time, "time_ns", lambda: int((time.time() + clock_ahead) * 1e9))
    outset_of(store, RunOptions(submitted="job"))
    run = start()
    jobs = [run.next_job(), run.next_job()]
    assert call_vcl("cancel", sweep, "--where", where, "--store", store.url).returncode == 0
    run.poll()
    asked = [is_stop_requested(Attempt(store, job.step.id, job.attempt)) for job in jobs]
    assert asked == stopped
    if asked[0]:
        run.ended(jobs[0], PAUSED)
    assert statuses(run) == ["cancelled"] * cancelled
    assert statuses(start()) == []
    assert statuses(start(submitted="job")) == ["cancelled"] * cancelled


def test_a_retried_job_does_not_repeat_its_redo(new_store, tmp_path, without_ray):
    store, sweep = new_store(), write_sweep(tmp_path / "s.yaml", FROZEN)
    for submitted in (None, "first", "first", "second"):
        [eval_id] = vcl.run(sweep, store=store.url, redo="evaluate", submitted=submitted)["eval_id"]
    assert len(attempts_at(store, eval_id)) == 3


@pytest.mark.slow
def test_a_cancelled_training_keeps_a_checkpoint_and_the_rest_go_on(pausing, ray_address):
    sweep = pausing("p2a", "0 train 11", checkpoint_seconds=3600)
    other = write_sweep(sweep.folder / "other.yaml", P2A)
    with sweep.start(other, "--address", ray_address) as driver:
        sweep.paused_worker(driver)
        assert "1 are running" in sweep.call("cancel").stdout
        sweep.go_on_once_asked_to_stop()
        assert driver.exit_code() == 1, driver.output
    assert vcl.results(other, store=sweep.store.url)["status"].to_list() == ["done"]
    sweep.finish_here()
    assert sweep.assert_as_if_undisturbed() == 0


def test_bare_status_shows_the_runs(start, store):
    assert "Nothing is running" in call_vcl("status", "--store", store.url).stdout
    start(job="17_3")
    shown = call_vcl("status", "--store", store.url).stdout
    assert all(text in shown for text in ("job 17_3", "ranks", "0 of 6"))


def test_watch_follows_a_sweep_until_it_is_done(store, tmp_path):
    sweep = write_sweep(tmp_path / "sweep.yaml", BRIEF_P2A)
    command = [*vcl_with(QUICK_WATCH), "status", sweep, "--watch", "--store", store.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        assert "0 of 1 runs done" in watching.stdout.readline()
        run_here(store, plan_of(store, BRIEF_P2A))
        assert "1 of 1 runs done" in watching.communicate(timeout=60)[0]


def test_pruned_weights_are_trained_again_only_for_a_new_evaluation(store):
    old, new = (plan_of(store, BRIEF_P2A | {"eval.ways": ways}) for ways in (2, 3))
    run_here(store, old)
    train_id, weights = old.runs[0].train_ids[0], weights_of(store, old)
    marker = read_marker(store, train_id)
    Attempt.of(store, marker).mark_pruned()
    store.files.delete(marker.weights[0])
    assert missing_steps([old], Ledger(store)) == []

    assert list(run_here(store, new)) == new.runs[0].step_ids
    assert all(it.equal(weights[0][name]) for name, it in weights_of(store, new)[0].items())
    assert missing_steps([old, new], Ledger(store)) == []
