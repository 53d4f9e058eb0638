"""Pruning and copying change no table, even while a sweep runs or when killed halfway."""

import signal
import subprocess
import sys

import pytest

import vcl
from tests.command import wait_until, write_sweep
from tests.maintenance.stores import leave_attempt, succeed, tables, trainings, weights_in
from tests.pages import ROOT
from vcl.maintenance.stored_features import stored_shards
from vcl.store.store import Store

PRUNE = ("store", "prune", "--weights", "--older-than=0", "--yes")


def program(name, *arguments):
    return [sys.executable, "-m", f"tests.maintenance.{name}", *map(str, arguments)]


def kill_at(change, *arguments, store):
    command = program("killed", change, *arguments, "--store", store.url)
    assert subprocess.run(command, cwd=ROOT, check=False).returncode == -signal.SIGKILL


def cases(quick, *slow):
    return [quick, *(pytest.param(*it, marks=pytest.mark.slow) for it in slow)]


@pytest.fixture
def new_url(request, tmp_path, place):
    root = request.getfixturevalue("s3_url") if place == "s3" else tmp_path
    return lambda name: f"{root}/{name}"


@pytest.mark.parametrize(
    ("place", "change"), cases(("folder", 8), ("folder", 4), ("folder", 13), ("s3", 8))
)
def test_a_killed_prune(finished, new_url, change):
    store = Store(new_url("store"))
    succeed("store", "copy", "grid", "search", "--to", store.url, store=finished)
    for training in trainings(store):
        leave_attempt(store, training)
    before = dict(store.files.walk())
    kill_at(change, *PRUNE, store=store)
    assert dict(store.files.walk()).keys() != before.keys()
    for _ in ("after the kill", "after the repeat"):
        assert tables(store) == tables(finished)
        succeed("store", "check", store=store)
        succeed(*PRUNE, store=store)
    assert not [it for it, _ in store.files.walk() if it.endswith(".safetensors")]


@pytest.mark.parametrize(
    ("place", "change"),
    cases(("s3", 30), *(("folder", change) for change in (3, 7, 14, 22, 30, 42))),
)
def test_a_killed_copy(finished, new_url, change):
    copy = ("store", "copy", "grid", "search", "--to", target := new_url("target"))
    kill_at(change, *copy, store=finished)
    succeed("store", "check", store=target)
    # Even the keenest prune leaves what the copy may still be about to mark as done.
    succeed("store", "prune", "--older-than=0", "--yes", store=target)
    succeed(*copy, store=finished)
    assert tables(target) == tables(finished)
    assert weights_in(Store(target)) == weights_in(finished)
    succeed("store", "check", store=target)


@pytest.mark.parametrize("place", cases("folder", ["s3"]))
def test_pruning_and_copying_while_sweeps_run(undisturbed, sweeps, new_url, without_ray):
    store, target = Store(new_url("store")), new_url("target")
    store.initialise()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(program("housekeeper", store.url, target), cwd=ROOT, **pipes) as other:
        assert other.stdout.readline()
        for name, file in sweeps.items():
            vcl.run(file, store=store.url, name=name)
        wait_until(lambda: len(store.files.names("pruned")) == 3 or other.poll() is not None)
        assert other.communicate()[0].count(b"round") > 1
    assert other.returncode == 0
    assert not weights_in(store)
    assert {marker.generation for marker in trainings(store)} == {0}
    succeed("store", "copy", *sweeps, "--to", target, store=store)
    for each in (store, target):
        assert tables(each) == tables(undisturbed)
        succeed("store", "check", store=each)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["folder", "s3"])
def test_features_are_pruned_only_once_their_sweep_is_done(tmp_path, new_url, without_ray):
    store, target = Store(new_url("store")), new_url("target")
    store.initialise()
    cell = {"method.name": "prototype", "data.frames": 2, "eval.episodes": 20}
    file = write_sweep(tmp_path / "frozen.yaml", cell, grid={"eval.ways": [2, 3, 4, 5]})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(program("housekeeper", store.url, target), cwd=ROOT, **pipes) as other:
        assert other.stdout.readline()
        assert "To run: 0 train and 4" in succeed("run", file, store=store)
        wait_until(lambda: not stored_shards(store) or other.poll() is not None)
        other.communicate()
    assert other.returncode == 0
    for step_id in vcl.results(file, store=store.url)["eval_id"]:
        assert "decoded 0." in vcl.logs(step_id, store=store.url)
    for each in (store, target):
        succeed("store", "check", store=each)
