import re
import time

import pytest

import vcl
from tests.command import call_vcl
from tests.maintenance.stores import (
    OLD_SWEEPS,
    age,
    contents,
    leave_attempt,
    prune,
    succeed,
    tables,
    trainings,
    weights_in,
)
from vcl.errors import InputError
from vcl.maintenance.prune import Prune
from vcl.store.attempt import Attempt
from vcl.store.claims import ActiveRun, Claims
from vcl.store.records import Heartbeat
from vcl.store.store import Store
from vcl.store.submissions import submitted_outset

UNFINISHED = "0123456789abcdef-r1"


def files_of(attempt, *folders):
    start = tuple(map(attempt.path, folders or [""]))
    return {path for path in contents(attempt.store) if path.startswith(start)}


def test_size_adds_up(old):
    sizes = {path: len(content) for path, content in contents(old).items()}
    printed = succeed("store", "size", store=old)
    weights = [size for path, size in sizes.items() if path.endswith(".safetensors")]
    for name, expected in (("Weights", weights), ("Total", list(sizes.values()))):
        count, size, unit = re.search(rf"{name}\W+(\d+)\W+([\d.]+) (.)B", printed).groups()
        assert int(count) == len(expected)
        assert float(size) == round(sum(expected) / {"k": 1e3, "M": 1e6}[unit], 1)
    assert all(name in printed for name in OLD_SWEEPS)


def test_it_shows_first_and_then_deletes_only_the_losing_attempt(finished):
    loser = leave_attempt(finished, trainings(finished)[0])
    loser.fail("It ran out of memory.")
    before, lost = contents(finished), files_of(loser)
    shown = succeed("store", "prune", store=finished)
    assert re.search(r"Losing attempts\W+5\b", shown)
    assert contents(finished) == before
    assert prune(finished) == {*lost, f"failures/{loser.step_id}.{loser.name}.json"}
    assert "nothing to delete" in succeed("store", "prune", store=finished)


@pytest.mark.parametrize("redo", [False, True])
def test_unfinished_work_goes_once_it_is_abandoned_but_its_log_stays(finished, redo):
    training = trainings(finished)[0]
    attempt = leave_attempt(finished, training, None if redo else UNFINISHED, generation=int(redo))
    expected = files_of(attempt, "weights", "checkpoints")
    age(finished, days=6)
    assert not prune(finished)
    assert prune(finished, "--older-than=5") == expected


def test_fresh_weights_without_a_marker_stay_since_one_may_follow(finished):
    attempt = leave_attempt(finished, trainings(finished)[0], UNFINISHED)
    expected = files_of(attempt, "checkpoints")
    assert prune(finished, "--older-than=0") == expected


@pytest.mark.parametrize("sign", ["heartbeat", "claim"])
def test_a_running_step_is_left_alone(finished, sign):
    attempt = leave_attempt(finished, trainings(finished)[0], UNFINISHED)
    if sign == "heartbeat":
        attempt.beat(Heartbeat(step_id=UNFINISHED, attempt=attempt.name, time=time.time()))
    else:
        finished.files.write((run := ActiveRun()).path, run.to_bytes())
        Claims(finished, run).take(UNFINISHED)
    age(finished, days=30)
    assert not prune(finished)


def test_a_step_that_resumes_during_the_prune_keeps_its_earlier_tasks(finished):
    training = trainings(finished)[0]
    earlier = leave_attempt(finished, training, UNFINISHED)
    age(finished, days=30)
    found = Prune(finished, days=7)
    leave_attempt(finished, training, UNFINISHED)
    found.carry_out()
    assert files_of(earlier, "weights")
    assert not files_of(earlier, "checkpoints")


def test_a_resumed_training_keeps_the_weights_in_its_earlier_attempt(finished):
    training = trainings(finished)[0]
    earlier = leave_attempt(finished, training)
    weights = [*files_of(earlier, "weights"), *training.weights]
    resumed = training.model_copy(update={"weights": weights})
    finished.files.write(f"done/{training.step_id}.0.json", resumed.to_bytes())
    expected = files_of(earlier, "checkpoints")
    age(finished, days=30)
    assert prune(finished) == expected
    assert prune(finished, "--weights") >= set(weights)


def test_only_vcls_own_leftovers_go(finished):
    ours = {f"scratch/{'a' * 32}/done/x.json", "done/.partial-0a1b"}
    ours |= {f"stages/{'a' * 16}-000.safetensors.gz"}
    others = {"scratch/notes/idea.txt", "notes.txt", "claims/x.0.json", "cancellations/1-a.json"}
    for path in ours | others:
        finished.files.write(path, b"")
    assert not prune(finished, "--older-than=0")
    age(finished, days=30)
    assert prune(finished) == ours
    succeed("store", "check", store=finished)


def test_a_submissions_record_outlasts_its_cancellations_and_its_jobs(old):
    store, run = Store(old), ActiveRun(submitted="running")
    for name in ("ended", "running"):
        submitted_outset(store, name, for_redo=True)
    store.files.write(run.path, run.to_bytes())
    age(store, days=89)
    assert not prune(store, "--older-than=0")
    age(store, days=91)
    assert not prune(store, "--older-than=100")
    assert prune(store) == {"submissions/ended.json"}


def test_the_first_releases_store_keeps_its_tables_without_weights(old):
    before, weights = tables(old, OLD_SWEEPS), weights_in(Store(old))
    assert not prune(old)
    assert prune(old, "--weights") == weights != set()
    assert tables(old, OLD_SWEEPS) == before
    succeed("store", "check", store=old)


def test_pruned_weights_are_named_as_such(finished, tmp_path):
    [row, _] = vcl.results("grid", store=finished.url).to_dicts()
    [deleted] = prune(finished, "grid", "--weights")
    assert row["train_id"] in deleted
    assert "weights_pruned: true" in succeed("explain", row["train_id"], store=finished)
    with pytest.raises(InputError, match="were pruned"):
        vcl.load(row["train_id"], store=finished.url)
    exported = call_vcl("export", row["eval_id"], tmp_path / "m", "--store", finished.url)
    assert (exported.returncode, "were pruned" in exported.stderr) == (2, True)
    assert not (tmp_path / "m").exists()


def test_weights_stay_for_an_unfinished_sweep_until_it_is_abandoned(finished):
    [row, _] = vcl.results("grid", store=finished.url).to_dicts()
    finished.files.delete(f"done/{row['eval_id']}.0.json")
    assert not prune(finished, "grid", "--weights")
    age(finished, days=30)
    finished.files.write((run := ActiveRun()).path, run.to_bytes())
    assert not prune(finished, "grid", "--weights")
    finished.files.delete(run.path)
    assert prune(finished, "grid", "--weights")


@pytest.mark.slow
def test_a_damaged_repeat_is_repaired_without_the_results_from_before(
    finished, sweeps, without_ray
):
    before = tables(finished)
    prune(finished, "--weights")
    succeed("run", sweeps["grid"], "eval.ways=5", store=finished)
    [repeat] = [marker for marker in trainings(finished) if marker.stands_in_for]
    assert "pruned and trained again" in succeed("explain", repeat.step_id, store=finished)
    assert not prune(finished)
    finished.files.write(Attempt.of(finished, repeat).path("curves.parquet"), b"")
    succeed("store", "check", "--repair", store=finished)
    assert tables(finished) == before
    assert len(list(filter(re.compile("damaged/").match, contents(finished)))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--older-than=-1"], "0 or more"),
        (["--older-than=nan"], "0 or more"),
        (["search"], "Give SWEEP and --weights or --features"),
        (["--features", "--unused-features"], "Give it or --unused-features"),
        (["--weights", "--where=seed=0"], "Give SWEEP and --weights"),
        (["serach", "--weights"], "Did you mean search?"),
    ],
)
def test_mistakes_delete_nothing(old, options, message):
    before = contents(old)
    ran = call_vcl("store", "prune", "--yes", *options, "--store", old)
    assert (ran.returncode, message in ran.stderr) == (2, True), ran
    assert contents(old) == before


def test_a_damaged_marker_stops_it(finished):
    finished.files.write(f"done/{trainings(finished)[0].step_id}.0.json", b"")
    age(finished, days=30)
    before = contents(finished)
    ran = call_vcl("store", "prune", "--yes", "--store", finished.url)
    assert (ran.returncode, "is damaged" in ran.stderr) == (2, True)
    assert contents(finished) == before
