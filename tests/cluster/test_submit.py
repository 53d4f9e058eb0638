"""What `vcl submit` settles before it reaches a cluster. test_over_ssh.py has the rest."""

import hashlib
import re
import runpy
import subprocess
import zipfile
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from tests.cluster.configs import CHECKOUT, filled, write_config
from tests.data.datasets import grid, stored
from vcl.cli.main import app
from vcl.cluster import bundle
from vcl.cluster.job_server import JobServer
from vcl.cluster.submit import open_target
from vcl.cluster.target import read_verdict
from vcl.credentials import redact
from vcl.errors import InputError
from vcl.methods.registry import CodeFile
from vcl.store.store import Store

SWEEP = "toy/p2a/ways"
REQUEST = bundle.Request("/a b; 'c'/é", "uploads/0/code.zip", ["ways-1"], ["--smoke"], "abc-dirty")


@pytest.fixture(autouse=True)
def _in_the_checkout_with_no_cloud(monkeypatch):
    """A refusal that failed to come would go on to Ray or kubectl, so neither may start."""

    def forbidden(command, *arguments, run=subprocess.run, **options):
        assert command[0] == "git", command
        return run(command, *arguments, **options)

    monkeypatch.chdir(CHECKOUT)
    monkeypatch.setattr(subprocess, "run", forbidden)


@pytest.fixture
def script():
    return runpy.run_path(str(bundle.LAUNCH_SCRIPT))


def refusal(*arguments):
    with pytest.raises(InputError) as raised:
        CliRunner().invoke(app, ["submit", *map(str, arguments)], catch_exceptions=False)
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("aws", [SWEEP, "method.aplha=1"], "Did you mean method.alpha"),
        ("aws", ["p2a/ways"], "needs hmdb51, which is not added yet. Run: vcl data add"),
        ("aws", [SWEEP, "resources.cpus=9"], r"needs 1 × \(9 CPUs, 1 GPUs\), .* 8 × \(8 CPUs"),
        ("gcp", [SWEEP, "resources.accelerator=A100"], "The known types are: L4"),
        ("kuberay", [SWEEP, "resources.cpus=8"], r"can be 8 × \(7 CPUs, 1 GPUs\)"),
        ("kuberay", [SWEEP, "--smoke"], "--smoke does not go with a RayJob"),
        ("aws", [SWEEP, "toy/p2a/alpha", "--name", "both"], "--name names one sweep"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(
    name, arguments, message, tmp_path, s3_url
):
    assert re.search(message, refusal(write_config(tmp_path, name), *arguments, "--store", s3_url))
    assert not Store(s3_url).exists


def test_an_invalid_config_is_refused():
    assert "still has the placeholder <AMI_ID>" in refusal("clusters/aws.yaml", SWEEP)


@pytest.mark.parametrize(
    ("name", "store"),
    [("aws", "a-path"), ("kuberay", "a-path"), ("ssh", "vcl-store"), ("gcp", "memory://store")],
)
def test_a_store_that_other_nodes_cannot_see_is_refused(name, store, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [])
    assert "Use a bucket" in refusal(write_config(tmp_path, name), SWEEP, "--store", store)


@pytest.mark.parametrize(
    ("volume", "shared"),
    [
        ("emptyDir: {}", False),
        ("secret: {secretName: keys}", False),
        ("persistentVolumeClaim: {claimName: lab}", True),
        ("nfs: {server: files, path: /lab}", True),
    ],
)
def test_only_a_volume_that_pods_share_may_hold_a_store(volume, shared, tmp_path):
    config = write_config(tmp_path, "kuberay", "emptyDir: {sizeLimit: 50Gi}", volume)
    assert open_target(config).may_share_folders == shared


def test_videos_on_the_laptop_are_refused(tmp_path, s3_url):
    store, classes = Store(s3_url), list("abcdefghij")
    store.initialise()
    split = {"train": classes[:5], "val": [], "test": classes[5:]}
    stored(store, "mine", grid(classes, 8), class_split=split)
    arguments = [SWEEP, "data.name=mine", "method.name=clip_fsar", "eval.ways=5", "--store", s3_url]
    message = refusal(write_config(tmp_path, "aws"), *arguments)
    assert message.startswith("The videos of mine are under /videos, which the cluster's nodes")


def test_a_job_server_that_is_not_there_is_named():
    with pytest.raises(InputError, match=r"No Ray job server answers at http://127\.0\.0\.1:1: "):
        JobServer("http://127.0.0.1:1/").prepare(REQUEST)


def test_the_token_is_one_shell_word_that_the_script_reads(script):
    assert re.fullmatch(r"[\w.-]+", REQUEST.token, re.ASCII)
    assert script["decode"](REQUEST.token) == asdict(REQUEST)
    for name in ("TOKEN_PREFIX", "REFUSED", "ACCEPTED"):
        assert script[name] == getattr(bundle, name)


def test_code_is_stored_once_and_checked_as_it_is_unpacked(
    store, script, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("HOME", str(tmp_path))
    code = [CodeFile("/one/mine.py", "first"), CodeFile("/two/mine.py", "second")]
    bundle.pack_code(code).upload(store)
    archive = bundle.pack_code(code).path
    assert Path(archive).parent.name == hashlib.sha256(store.files.read(archive)).hexdigest()
    members = zipfile.ZipFile(store.files.locate(archive)).infolist()
    assert {it.date_time[0] for it in members} == {1980}
    assert not [it for it in members if "__pycache__" in it.filename]
    folder = script["unpack"](store.url, archive)
    assert [it.read_text() for it in sorted(folder.glob("code/*/mine.py"))] == ["first", "second"]
    assert (folder / "vcl/backbones/tiny/weights.safetensors").exists()

    store.files.write(archive, b"other code")
    with pytest.raises(SystemExit):
        script["unpack"](store.url, archive)
    with pytest.raises(InputError, match=r"is not the code that was submitted\. .* again\.$"):
        read_verdict(f"Ray's words\r\n{capsys.readouterr().err}Connection closed.", "a cluster")


def test_a_head_that_says_nothing_has_not_accepted():
    with pytest.raises(InputError, match="could not check the sweep:\npython: command not found"):
        read_verdict("python: command not found\r\n", "a cluster")


def test_kubectl_gets_the_ray_job_with_the_objects_beside_it(tmp_path, monkeypatch):
    monkeypatch.undo()
    (tmp_path / "kubectl").write_text(f"#!/bin/sh\n/bin/cat > {tmp_path}/applied\n")
    (tmp_path / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    path = tmp_path / "job.yaml"
    path.write_text(f"kind: ServiceAccount\n---\n{filled('kuberay')}---\nkind: Role")
    open_target(str(path)).launch(REQUEST)
    applied = yaml.safe_load_all((tmp_path / "applied").read_text())
    assert [it["kind"] for it in applied] == ["ServiceAccount", "Role", "RayJob"]


def test_a_ray_job_gets_a_name_and_an_entrypoint_of_its_own(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(filled("kuberay", {"<STORE_URL>": "<STORE_URL>"}))
    first, second = (open_target(str(path)).ray_job(REQUEST) for _ in range(2))
    assert re.fullmatch(r"vcl-[0-9a-f]{6}", first["metadata"]["name"])
    assert first["metadata"] != second["metadata"]
    entrypoint = {"entrypoint": f"python /opt/vcl/launch/sweep.py {REQUEST.token}"}
    assert first["spec"] == yaml.safe_load(filled("kuberay"))["spec"] | entrypoint


def test_a_password_reaches_the_head_and_is_not_printed(script, monkeypatch, capsys):
    monkeypatch.setattr("vcl.credentials._given", {})
    with pytest.raises(InputError, match=r"answers at http://127\.0\.0\.1:1: ") as raised:
        JobServer(login := "http://me:hunter2@127.0.0.1:1").prepare(REQUEST)
    request = bundle.Request("http://127.0.0.1:1", "uploads/0/code.zip", [], [], store_login=login)
    fields = script["decode"](request.token)
    assert login in fields["credentials"]
    with pytest.raises(SystemExit):
        script["run_submission"](fields)
    printed = capsys.readouterr().err
    assert "cannot see the store http://127.0.0.1:1 " in printed
    assert "hunter2" not in f"{printed} {redact(str(raised.value))} {request}"
