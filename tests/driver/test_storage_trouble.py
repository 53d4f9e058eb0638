"""Storage that is slow, full, closed or absent: the command waits, or gives one message."""

import os
import pickle
import random
import re
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import vcl
from tests.cells import BRIEF_P2A, FROZEN, P2A
from tests.command import VCL, call_vcl, write_sweep
from tests.flaky_proxy import flaky_proxy
from tests.report.sweeps import finish_step
from vcl.driver import backends
from vcl.errors import StorageError
from vcl.search.trials import Rung, TrialLog
from vcl.store.attempt import Attempt
from vcl.store.cancellations import Cancellation, Cancellations, write_cancellation
from vcl.store.files import Files
from vcl.store.records import CodeVersion
from vcl.store.store import Store
from vcl.worker.execute import execute
from vcl.worker.job import StepResult

SEARCH = {"space": {"method.alpha": {"uniform": [0, 1]}}, "trials": 3}


@pytest.fixture
def clock(monkeypatch):
    """The one by which requests are repeated. It skips the pauses between them."""
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: time.monotonic() + sum(pauses))
    monkeypatch.setattr("vcl.store.files.time", clock)
    return clock


def test_a_search_outlasts_six_seconds_of_503s_and_status_many_of_them(
    s3_server, s3_url, tmp_path, monkeypatch, without_ray, clock
):
    outage, add, chance = [0.0], TrialLog.add, random.Random(0)
    share = [0.0]

    def add_in_an_outage(log, trial):
        if trial.number == 1:
            outage[0] = clock.monotonic() + 6
        return add(log, trial)

    monkeypatch.setattr(TrialLog, "add", add_in_an_outage)
    sweep = write_sweep(tmp_path / "sweep.yaml", BRIEF_P2A, search=SEARCH)
    with flaky_proxy(
        s3_server.endpoint, lambda: clock.monotonic() < outage[0] or chance.random() < share[0]
    ) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        ran = call_vcl("run", sweep, "--store", s3_url)
        assert ran.returncode == 0, ran.stderr
        assert "Trying again for up to 120 s." in ran.stderr
        calm, share[0] = call_vcl("status", sweep, "--store", s3_url), 0.3
        # Among so few requests, chance alone would refuse none for long.
        outage[0] = clock.monotonic() + 3
        assert call_vcl("status", sweep, "--store", s3_url).stdout == calm.stdout
    assert "3 of 3 trials (3 done), and the winner done" in calm.stdout


@pytest.mark.parametrize("scheduler", [None, "asha"])
def test_a_searchs_requests_grow_with_its_trials_and_no_faster(
    scheduler, tmp_path, monkeypatch, without_ray
):
    requests, retry = [], Files._retry
    monkeypatch.setattr(Files, "_retry", lambda *it: requests.append(1) or retry(*it))
    versions = Files.versions

    def by_the_page(files, folder, *arguments, **options):
        """As if a listing of markers took a request for each name."""
        found = versions(files, folder, *arguments, **options)
        requests.extend(found if folder == "done" else ())
        return found

    monkeypatch.setattr(Files, "versions", by_the_page)

    def run(self, dispatcher):
        while job := dispatcher.next_job():
            store, pruner = Store(job.run.results_store), job.after_epoch
            if pruner:
                pruner.trials.add_rung(Rung(trial=pruner.trial, epoch=1, score=1))
                pickle.loads(pickle.dumps(pruner)).trials.rungs()
            if pruner and pruner.trial % 2:
                Attempt.new(store, job.step.id).fail("Behind.", status="stopped")
                dispatcher.ended(job, StepResult("stopped"))
                continue
            plan = SimpleNamespace(
                steps={job.step.id: job.step},
                methods={"p2a": SimpleNamespace(text_hash="1a7478010b18")},
            )
            finish_step(store, plan, job.step.id, {"accuracy": 50.0}, code=CodeVersion())
            dispatcher.ended(job, StepResult("done"))

    monkeypatch.setattr(backends.InProcess, "run", run)
    counts = []
    for trials in (15, 60):
        search = SEARCH | {"trials": trials, "scheduler": scheduler}
        requests.clear()
        results = vcl.run(
            write_sweep(tmp_path / "s.yaml", P2A, search=search), store=tmp_path / str(trials)
        )
        assert len(results) == trials + 1
        counts.append(len(requests))
    assert counts[1] < 4.2 * counts[0]


@pytest.mark.parametrize("outage", [False, True])
def test_a_node_cut_off_from_the_store_is_named_unless_the_driver_is_too(
    outage, new_store, tmp_path, monkeypatch, without_ray
):
    store = new_store()
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setattr("vcl.worker.execute.OUTAGE_SECONDS", 0.1)
    run, stamp = backends.InProcess.run, Path(store.url, "vcl-store.json")

    def first_on_a_cut_off_node(self, dispatcher):
        job = dispatcher.next_job()
        result = execute(replace(job, run=replace(job.run, results_store="s3://vcl/s")), print)
        hidden = stamp.rename(tmp_path / "hidden") if outage else stamp
        dispatcher.ended(job, result)
        hidden.rename(stamp)
        run(self, dispatcher)

    monkeypatch.setattr(backends.InProcess, "run", first_on_a_cut_off_node)
    ran = call_vcl("run", write_sweep(tmp_path / "s.yaml", FROZEN), "--store", store.url)
    assert ran.returncode == (0 if outage else 1), ran.stderr
    assert outage or re.search(r"failed: The node \S+ cannot use the store", ran.stderr)


def test_a_cancellation_that_could_not_be_read_is_read_later(new_store, monkeypatch):
    store = new_store()
    write_cancellation(store, cancellation := Cancellation(steps=["a-r1"]))
    cancellations = Cancellations(store, earlier=[])
    with monkeypatch.context() as patch:
        patch.setattr(store.files, "read", Mock(side_effect=StorageError("down")))
        with pytest.raises(StorageError):
            cancellations.read_new()
    assert cancellations.read_new() == [cancellation]
    assert cancellations.read_new() == []


def assert_one_message(ran, text):
    assert ran.returncode == 2, ran.stderr
    assert text in ran.stderr.splitlines()[-1]
    assert "Traceback" not in ran.stderr


@pytest.fixture
def sweep(tmp_path):
    return write_sweep(tmp_path / "sweep.yaml", {"method.name": "prototype", "eval.episodes": 2})


def unprivileged(*arguments):
    """Root may write anywhere, unless it gives that up."""
    drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    return subprocess.run([*drop, *VCL, *map(str, arguments)], capture_output=True, text=True)


def test_a_store_without_write_permission_still_gives_its_tables(new_store, tmp_path, without_ray):
    store, sweep = new_store(), write_sweep(tmp_path / "sweep.yaml", FROZEN)
    vcl.run(sweep, "seeds=0,1", store=store.url)
    subprocess.run(["chmod", "-R", "a-w", store.url], check=True)
    assert_one_message(
        unprivileged("run", sweep, "seeds=2", "--store", store.url), "Permission denied"
    )
    finished = unprivileged("run", sweep, "seeds=1", "--store", store.url)
    assert (finished.returncode, "Accuracy" in finished.stdout) == (0, True), finished.stderr


def test_a_full_temp_folder_is_named(store, sweep, tmp_path):
    if os.geteuid() or not shutil.which("unshare"):
        pytest.skip("needs root, to mount a small disk")
    (small := tmp_path / "small").mkdir()
    mount = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=4k none "$TMPDIR" && "$@"',
        "sh",
    ]
    command = [*mount, *VCL, "run", sweep, "--store", store.url]
    ran = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(small)}
    )
    assert_one_message(ran, f"The temp folder {small} has 0 MB free")


@pytest.mark.parametrize(
    "command", ["table", "results", "status", "compare --baseline=seed=0", "plot --out=a.png"]
)
def test_a_mistyped_store_is_not_an_empty_one(command, sweep, tmp_path):
    ran = call_vcl(*command.split(), sweep, "--store", tmp_path / "stoer")
    assert_one_message(ran, f"There is no store at {tmp_path}/stoer")


def test_an_unreachable_ftp_store(sweep):
    ran = call_vcl("run", sweep, "--store", "ftp://me:hunter2@127.0.0.1:1/vcl")
    assert_one_message(ran, "Cannot open ftp://me@127.0.0.1:1/vcl: ")
    assert "hunter2" not in ran.stderr


def test_load_takes_an_id(store):
    with pytest.raises(vcl.InputError, match="An untrained method has none"):
        vcl.load(None, store=store.url)


def test_a_server_that_lets_a_key_be_created_twice_is_refused(s3_url, sweep, monkeypatch):
    filesystem = Files(s3_url).fs
    put = filesystem.pipe_file
    monkeypatch.setattr(
        filesystem, "pipe_file", lambda path, content, **options: put(path, content)
    )
    assert_one_message(call_vcl("run", sweep, "--store", s3_url), "lets one key be created twice")


def test_a_403_without_a_type_of_its_own_is_not_retried(monkeypatch):
    def forbidden(path):
        raise OSError("Forbidden: b/bucket/o")

    files = Files("memory://bucket", retry_seconds=600)
    monkeypatch.setattr(files.fs, "cat_file", forbidden)
    with pytest.raises(vcl.InputError, match=r"Forbidden.*Check the credentials"):
        files.read("a")
