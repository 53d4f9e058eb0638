"""What `vcl submit` settles before it reaches a cluster. test_over_ssh.py has the rest."""

import hashlib
import re
import runpy
import shutil
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from tests.cluster.configs import CHECKOUT, NAMES, filled, write_config
from tests.command import call_vcl, write_sweep
from tests.data.datasets import grid, stored
from tests.made_up_secret import files_with_the_secret, server_with_a_password, with_tokens_decoded
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.cli.main import app
from vcl.cluster import bundle
from vcl.cluster.job_server import JobServer
from vcl.cluster.submit import open_target
from vcl.cluster.target import read_verdict
from vcl.credentials import redact
from vcl.errors import InputError
from vcl.methods.registry import CodeFile
from vcl.store.store import Store

RUN = subprocess.run
SWEEP = "toy/p2a/ways"
REQUEST = bundle.Request("/a b; 'c'/é", "uploads/0/code.zip", ["ways-1"], ["--smoke"], "abc-dirty")


@pytest.fixture(autouse=True)
def _in_the_checkout_with_no_cloud(monkeypatch):
    """A refusal that failed to come would go on to Ray or kubectl, so neither may start."""

    def forbidden(command, *arguments, **options):
        assert command[0] == "git", command
        return RUN(command, *arguments, **options)

    monkeypatch.chdir(CHECKOUT)
    monkeypatch.setattr("vcl.credentials._given", {})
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
    assert bundle.Request(**script["decode"](REQUEST.token)) == REQUEST
    for name in ("TOKEN_PREFIX", "REFUSED", "ACCEPTED", "PRIVATE_VARIABLE"):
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


@pytest.fixture
def kubectl(tmp_path, monkeypatch):
    """A stand-in that keeps what it is given, in a file named after its verb."""
    (tmp_path / "kubectl").write_text(f"#!/bin/sh\n/bin/cat > {tmp_path}/$1\n")
    (tmp_path / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", RUN)
    return tmp_path


def test_kubectl_gets_the_ray_job_with_the_objects_beside_it(tmp_path, kubectl):
    path = tmp_path / "job.yaml"
    path.write_text(f"kind: ServiceAccount\n---\n{filled('kuberay')}---\nkind: Role")
    open_target(str(path)).launch(REQUEST)
    applied = yaml.safe_load_all((kubectl / "apply").read_text())
    assert [it["kind"] for it in applied] == ["ServiceAccount", "Role", "RayJob"]


def test_a_ray_job_gets_a_name_and_an_entrypoint_of_its_own(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(filled("kuberay", {"<STORE_URL>": "<STORE_URL>"}))
    first, second = (open_target(str(path)).ray_job(REQUEST) for _ in range(2))
    assert re.fullmatch(r"vcl-[0-9a-f]{6}", first["metadata"]["name"])
    assert first["metadata"] != second["metadata"]
    entrypoint = {"entrypoint": f"python /opt/vcl/launch/sweep.py {REQUEST.token}"}
    assert first["spec"] == yaml.safe_load(filled("kuberay"))["spec"] | entrypoint


def test_a_job_servers_password_is_not_printed():
    with pytest.raises(InputError, match=r"answers at http://127\.0\.0\.1:1: ") as raised:
        JobServer("http://me:hunter2@127.0.0.1:1").prepare(REQUEST)
    assert "hunter2" not in redact(str(raised.value))


def test_the_head_reads_a_private_file_once_and_prints_no_password(tmp_path, capsys):
    login = "http://me:hunter2@127.0.0.1:1"
    request = replace(REQUEST, store="http://127.0.0.1:1", store_login=login, credentials=[login])
    request = request.with_private_file()
    assert request.write_private_file(tmp_path).stat().st_mode & 0o777 == 0o600
    script = runpy.run_path(shutil.copy(bundle.LAUNCH_SCRIPT, tmp_path))
    for message in ("cannot see the store http://127.0.0.1:1 ", "Repeat `vcl submit`"):
        with pytest.raises(SystemExit):
            script["run_submission"](script["decode"](request.token))
        assert message in (printed := capsys.readouterr().err)
        assert "hunter2" not in f"{printed} {request}"


@pytest.fixture
def guarded_sweep(tmp_path, monkeypatch):
    """Its weights need a password and a token. Another password is known, and not needed."""
    shutil.copy(TINY_WEIGHTS, tmp_path / "tiny.safetensors")
    monkeypatch.setenv("VCL_CREDENTIALS", "ftp://me:unneeded@127.0.0.1:1")
    with server_with_a_password(tmp_path) as host:
        weights = f"http://me:hunter2@{host}/tiny.safetensors?jwt=hunter2#token=hunter2"
        yield write_sweep(tmp_path / "s.yaml", {"method.name": "p2a", "backbone.weights": weights})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, r"(?ms)^ray up --yes .*^ray submit --tmux .* -- vcl1\.") for name in NAMES[:3]),
        ("kuberay", r"(?s)kind: RayJob.*entrypoint: python .*secretKeyRef"),
        ("slurm", "#SBATCH --partition=main"),
        ("job server", r"ray job submit --address http://127\.0\.0\.1:1 .* sweep\.py vcl1\."),
    ],
)
def test_a_dry_run_shows_what_would_be_sent_and_no_secret(
    name, expected, guarded_sweep, tmp_path, s3_url
):
    cluster = "http://127.0.0.1:1" if name == "job server" else write_config(tmp_path, name)
    done = call_vcl("submit", cluster, guarded_sweep, "--store", s3_url, "--dry-run")
    assert re.search(expected, done.stdout), done.stderr
    assert re.search(r"vcl run s-\w+ --store=s3://\S+ --submitted=\S+", done.stdout)
    assert not re.search("hunter2|unneeded", with_tokens_decoded(done.stdout + done.stderr))
    assert not Store(s3_url).exists


def test_only_the_passwords_that_a_ray_job_needs_go_into_its_secret(
    guarded_sweep, kubectl, script, tmp_path, s3_url, monkeypatch
):
    done = call_vcl("submit", write_config(tmp_path, "kuberay"), guarded_sweep, "--store", s3_url)
    secret, job = (yaml.safe_load((kubectl / verb).read_text()) for verb in ("create", "apply"))
    assert f"kubectl delete rayjob,secret {secret['metadata']['name']}" in done.stdout
    assert "hunter2" not in with_tokens_decoded(f"{job} {done.stdout} {done.stderr}")
    assert files_with_the_secret(Store(s3_url)) == []

    [head] = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    [variable] = head["env"]
    source = variable["valueFrom"]["secretKeyRef"]
    assert source["name"] == secret["metadata"]["name"]
    monkeypatch.setenv(variable["name"], secret["stringData"][source["key"]])
    [needed] = script["take_private_part"]("")["credentials"]
    assert needed.endswith("/tiny.safetensors?jwt=hunter2#token=hunter2")


def test_code_that_holds_a_password_is_not_uploaded():
    with pytest.raises(InputError, match=r"mine\.py:1: this URL has a password"):
        bundle.pack_code([CodeFile("mine.py", "URL = 'https://me:hunter2@host/w.pt'")])
