"""Runs that take one worker without Ray."""

import contextlib
import os
import shutil
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

import vcl
from tests.cells import FROZEN, P2A
from tests.command import Driver, call_vcl, steps_in_this_process, wait_until, write_sweep
from tests.driver.test_recovery import alive
from vcl.driver import run, short_runs
from vcl.driver.planner import Planner
from vcl.driver.queue import after_shards, missing_steps
from vcl.methods.registry import Registry
from vcl.planning.encoding import ShardPlanner
from vcl.store.ledger import Ledger, read_marker
from vcl.worker import local

PLUG_IN = """
import ctypes, os, pathlib, sys, time
from dataclasses import replace
import vcl

BASE = vcl.method_spec("nearest_mean")
NOTES = pathlib.Path({notes!r})


class Model(BASE.model_class):
    def begin_task(self, task):
        if task.index == 0:
            {line}
        super().begin_task(task)


SPEC = replace(BASE, name="mine", model="Model")
"""
HANG = "NOTES.write_text(str(os.getpid())); time.sleep(120)"


@pytest.fixture(scope="module")
def encoded(new_store, tmp_path_factory):
    store = new_store()
    with steps_in_this_process():
        vcl.run(write_sweep(tmp_path_factory.mktemp("s") / "s.yaml", FROZEN), store=store.url)
    return store


@pytest.fixture
def mine(encoded, tmp_path):
    """Writes a method that runs a line of the test's, and gives the arguments of `vcl run`."""
    sweep = write_sweep(tmp_path / "s.yaml", FROZEN | {"method.name": "mine"})
    shutil.copytree(encoded.url, tmp_path / "store")

    def write(line):
        (tmp_path / "mine.py").write_text(PLUG_IN.format(line=line, notes=str(tmp_path / "notes")))
        return sweep, "--store", tmp_path / "store", "--code", tmp_path / "mine.py"

    return write


@pytest.fixture(autouse=True)
def _one_server_for_all_tests(monkeypatch):
    """A server is replaced when the environment changes, as pytest's own variable does."""
    inherited = local.library_environment
    # The second, if the machine set it, would hide output that waits in a buffer.
    unset = {"PYTEST_CURRENT_TEST": "", "PYTHONUNBUFFERED": ""}
    monkeypatch.setattr(local, "library_environment", lambda: inherited() | unset)


@pytest.mark.parametrize(
    ("cell", "seeds", "has_gpu", "is_short"),
    [
        (P2A, 1, False, True),
        (P2A, 2, False, False),
        (P2A | {"resources.workers": 2}, 1, False, False),
        (P2A, 1, True, False),
        (P2A | {"resources.gpus": 0}, 1, True, True),
        (P2A | {"resources.gpus": 1}, 1, False, False),
        (FROZEN, 20, False, True),
        (FROZEN, 21, False, False),
        (FROZEN | {"data.frames": 3}, 1, False, True),
        (FROZEN | {"data.frames": 3}, 2, False, False),
        ({"method.name": "prototype"}, 1, False, False),
        ({"method.name": "prototype", "resources.cpus": 2}, 1, False, True),
    ],
)
def test_which_runs_are_short(encoded, tmp_path, monkeypatch, cell, seeds, has_gpu, is_short):
    monkeypatch.setattr(short_runs, "may_have_gpu", lambda: has_gpu)
    monkeypatch.setattr(short_runs, "allocated_cpus", lambda: 2)
    planner = Planner(encoded, Registry())
    sweep = write_sweep(tmp_path / "s.yaml", cell, seeds=list(range(1, 1 + seeds)))
    missing = missing_steps([planner.plan(str(sweep))], Ledger(encoded))
    todo = after_shards(missing, ShardPlanner(planner.schemas, encoded))
    assert short_runs.WithoutRay(planner, seeds).suits(todo) == is_short


@pytest.mark.parametrize(("last", "is_short"), [(5, True), (7, False), (None, False)])
def test_several_seeds_are_short_if_their_steps_were_quick(encoded, tmp_path, last, is_short):
    planner = Planner(encoded, Registry())
    sweep = write_sweep(tmp_path / "s.yaml", P2A | {"resources.gpus": 0}, seeds=[1, 2])
    missing = missing_steps([planner.plan(str(sweep))], Ledger(encoded))
    times = zip(missing, [3, 3, 3, last], strict=True)
    todo = [replace(item, earlier_seconds=seconds) for item, seconds in times]
    assert short_runs.WithoutRay(planner, 2).suits(todo) == is_short


def test_later_runs_reuse_the_libraries_and_none_of_the_users_code(mine, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    line = (
        'import helper; NOTES.write_text(f\'{os.getppid()} {helper.WORD} {hasattr(vcl, "mark")} '
        '{os.getenv("MINE")} {os.getcwd()}\'); vcl.mark = 1'
    )

    def seen(word, *options):
        (tmp_path / "helper.py").write_text(f"WORD = {word!r}")
        ran = call_vcl("run", *mine(line), *options)
        assert ran.returncode == 0, ran.stderr
        *facts, folder = (tmp_path / "notes").read_text().split()
        assert folder != os.getcwd()
        return facts

    server, *first = seen("old")
    assert (first, int(server) != os.getpid()) == (["old", "False", "None"], True)
    assert seen("edited") == [server, "edited", "False", "None"]
    monkeypatch.setenv("MINE", "set")
    assert seen("edited", "--redo=evaluate")[1:] == ["edited", "False", "set"]
    assert not psutil.pid_exists(int(server))


def test_the_server_starts_before_a_users_file_runs_and_ends_if_no_run_uses_it(mine, monkeypatch):
    sweep, _, store, _, code = mine("pass")
    server, children = local._Server(), set(psutil.Process().children())
    monkeypatch.setattr(short_runs, "server", server)
    monkeypatch.setattr(short_runs, "sys", SimpleNamespace(modules={}))
    monkeypatch.setattr(short_runs, "allocated_cpus", lambda: 2)
    code.write_text("raise ValueError('not yet')")
    with pytest.raises(vcl.InputError, match="not yet"):
        vcl.run(sweep, store=store, code=code)
    [started] = set(psutil.Process().children()) - children
    server.end_if_unused()
    assert not started.is_running()


def test_a_default_from_an_edited_module_reaches_the_next_run(mine, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    sweep, _, store, _, code = mine("NOTES.write_text(str(self.settings.scale))")
    (tmp_path / "my_settings.py").write_text(
        "import vcl, my_values\n"
        "class Settings(vcl.method_spec('nearest_mean').settings):\n"
        "    scale: int = my_values.SCALE"
    )
    with code.open("a") as file:
        file.write("from my_settings import Settings\nSPEC = replace(SPEC, settings=Settings)")
    for scale in "1", "20":
        (tmp_path / "my_values.py").write_text(f"SCALE = {scale}")
        vcl.run(sweep, store=store, code=code)
        assert (tmp_path / "notes").read_text() == scale


def test_the_server_imports_an_edited_library_again_and_no_other(tmp_path):
    notes = tmp_path / "notes"
    notes.touch()
    process, control = local._start(os.environ | {"PYTHONPATH": str(tmp_path)})

    def noted(module, word):
        (tmp_path / f"{module}.py").write_text(f"print({word!r}, file=open({str(notes)!r}, 'a'))")
        control.send(f"library {module}".encode())
        wait_until(lambda: word in notes.read_text(), 30)
        return notes.read_text().split()

    with process, control:
        assert noted("library", "old") == ["old"]
        assert noted("second", "other") == ["old", "other"]
        assert noted("library", "edited") == ["old", "other", "edited"]


def test_a_new_package_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    before = local._installed_packages()
    assert local._installed_packages() == before
    (tmp_path / "torch-9.dist-info").mkdir()
    assert local._installed_packages() != before


@pytest.mark.parametrize("options", [[], ["--debug"]])
def test_a_method_can_end_a_process_that_it_forks(mine, tmp_path, options):
    # A worker holds the signal for a fork that has not begun, and a debugged driver does not.
    wait = "began.wait()" if options else "pass"
    line = (
        "import multiprocessing; began = multiprocessing.Event(); "
        "child = multiprocessing.Process(target=lambda: began.set() or time.sleep(9)); "
        f"child.start(); {wait}; child.terminate(); child.join(); "
        "NOTES.write_text(str(child.exitcode))"
    )
    assert call_vcl("run", *mine(line), *options).returncode == 0
    assert (tmp_path / "notes").read_text() == "-15"


@pytest.mark.parametrize(
    ("line", "cause", "logged"),
    [
        ("print('so far'); 1 / 0", "ZeroDivisionError: division by zero", "so far"),
        (
            "print('so far'); ctypes.string_at(0)",
            "Interrupted 4 times .* a worker died",
            "so far\nFatal Python error: Segmentation fault",
        ),
    ],
)
def test_an_error_or_a_crash_fails_the_step_and_is_in_its_log(mine, line, cause, logged):
    sweep, _, store, _, code = mine(line)
    with pytest.raises(vcl.RunError, match=f"1 failed: {cause}"):
        vcl.run(sweep, store=store, code=code)
    [(step_id, status)] = vcl.results(sweep, store=store, code=code)["eval_id", "status"].rows()
    assert status == "failed"
    wait_until(lambda: logged in call_vcl("logs", step_id, "--store", store).stdout, 30)


def test_steps_that_turn_out_slow_are_left_to_ray(mine, tmp_path, monkeypatch):
    notes, on_ray = tmp_path / "notes", []
    arguments = mine(f"if self.context.seed == 1 and not NOTES.exists(): {HANG}")

    class Here(run.InProcess):
        def __init__(self, context, schemas, steps, width, remote):
            on_ray.extend(step.seed for step in steps)
            super().__init__(schemas)

    monkeypatch.setattr(run, "OnRay", Here)
    monkeypatch.setattr(run, "connect", contextlib.nullcontext)
    monkeypatch.setattr(short_runs, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(short_runs, "allocated_cpus", lambda: 2)

    def lose_patience():
        wait_until(lambda: notes.exists() and notes.read_text())
        short_runs.PATIENCE_SECONDS = 0

    threading.Thread(target=lose_patience, daemon=True).start()
    ran = call_vcl("run", *arguments, "seeds=0,1,2")
    assert (ran.returncode, on_ray) == (0, [1, 2]), ran.stderr
    assert not alive(it for it in psutil.process_iter() if it.pid == int(notes.read_text()))


def test_slow_steps_stay_where_ray_would_also_run_one_at_a_time(mine, monkeypatch):
    monkeypatch.setattr(run, "connect", lambda address: pytest.fail("Ray was started."))
    monkeypatch.setattr(short_runs, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(short_runs, "allocated_cpus", lambda: 2)
    ran = call_vcl("run", *mine("pass"), "seeds=0,1", "resources.cpus=2")
    assert ran.returncode == 0, ran.stderr


def test_an_empty_address_does_not_run_here(mine):
    ran = call_vcl("run", *mine("pass"), "--address", "")
    assert (ran.returncode, "--address is empty" in ran.stderr) == (2, True), ran.stderr


def test_a_killed_driver_takes_its_worker_along(mine, tmp_path):
    notes = tmp_path / "notes"
    with Driver(tmp_path / "log", *mine(HANG), on_ray=False) as driver:
        driver.wait_until(lambda: notes.exists() and notes.read_text())
        family = driver.process.children(recursive=True)
        assert psutil.Process(int(notes.read_text())) in family
        assert "ray" not in [part.path.split("/")[-2:][0] for part in driver.process.memory_maps()]
    wait_until(lambda: not alive(family), 30)


def test_a_training_outlives_its_worker_and_is_saved_on_sigterm_to_every_process(pausing):
    sweep = pausing("p2a", "0 train 2", checkpoint_seconds=3600)
    with sweep.start(on_ray=False) as driver:
        sweep.kill_and_await_another(sweep.paused_worker(driver), driver, "0 train 8")
        family = alive(driver.process.children(recursive=True))
        for process in [driver.process, *family]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
        sweep.go_on_once_asked_to_stop()
        assert driver.exit_code() == 143, driver.output
    assert "interrupted, trying again: a worker died" in driver.output
    assert ": checkpointed" in driver.output
    wait_until(lambda: not alive(family), 10)
    sweep.finish_here()
    assert read_marker(sweep.store, sweep.train_id).restarts == 2
    assert sweep.assert_as_if_undisturbed() == 0
