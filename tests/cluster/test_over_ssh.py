"""Sweeps through `ray up`, `ray submit` and `ray job submit`, into a real S3 server."""

import json
import os
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors.numpy
import yaml

from tests.cluster.ssh_site import JOB_SERVER, Site
from tests.made_up_secret import SECRET, with_tokens_decoded
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.data.catalog import open_dataset
from vcl.methods.p2a.negatives.rule_based import rule_based_negatives
from vcl.store.store import Store
from vcl.tune.machine import allocated_cpus

STORE = "s3://vcl/store"
SMALL = ["data.frames=2", "train.epochs=1", "train.episodes=2", "train.ways=2", "train.queries=1"]
SWEEP = ["toy/p2a/ways", "method.name=p2a", "eval.ways=2", "seeds=0", "eval.episodes=4", *SMALL]
TEMPLATE = """it's a "{name}"; touch ~/ran  $HOME `id` | é"""
# It imports a module that the checkout gains only after the cluster has started.
PLUG_IN = """
from vcl import MethodSpec
from vcl.added_later import NAME

SPEC = MethodSpec(
    name=NAME, protocol="few_shot", model="vcl.methods.prototype.model:Prototype", trained=False
)
"""
OWN_SWEEP = """
extends: toy/p2a/_base
base: {protocol: few_shot, backbone.weights: weights.safetensors, method.negatives: negatives.json}
grid: {method.name: [p2a, mine]}
rules: [{when: {method.name: mine}, set: {backbone.weights: "GUARDED"}}]
"""
READ_STORE = """
import json, sys, vcl
url, *names = sys.argv[1:]
rows = {name: vcl.results(name, store=url).to_dicts() for name in names}
for row in (row for each in rows.values() for row in each):
    row["facts"] = row["status"] == "done" and vcl.explain(row["eval_id"], store=url)
print(json.dumps(rows))
"""


def arguments(route, sweep=SWEEP):
    template = f"method.template={TEMPLATE} {route}"
    return [*sweep, template, "--store", STORE, "--name", route]


def guarded_weights(site):
    host = site.serve_with_password(Path(TINY_WEIGHTS).parent)
    return f"http://me:{SECRET}@{host}/{Path(TINY_WEIGHTS).name}?jwt={SECRET}#token={SECRET}"


def secrets_found(site, command_lines, printed):
    """A URL's or AWS's: in these texts, or in the files of Ray and of the machine's user."""
    secrets = (SECRET, os.environ["AWS_SECRET_ACCESS_KEY"])
    assert any("sweep.py {" in line for line in command_lines)
    texts = [text for text in (*command_lines, printed) if any(map(text.count, secrets))]
    return texts + site.ssh(f"grep -rlsD skip {SECRET} /tmp/ray ~ || true").split()


def write_own_files(site):
    """A sweep with code, weights and negatives that exist on the laptop alone."""
    (site.checkout / "vcl" / "added_later.py").write_text('NAME = "mine"\n')
    (site.laptop / "mine.py").write_text(PLUG_IN)
    (site.laptop / "own.yaml").write_text(OWN_SWEEP.replace("GUARDED", guarded_weights(site)))
    weights = safetensors.numpy.load_file(TINY_WEIGHTS)
    safetensors.numpy.save_file(weights, site.laptop / "weights.safetensors", {"owner": "laptop"})
    classes = open_dataset(Store(site.root / "unused"), "shapes").texts.values()
    (site.laptop / "negatives.json").write_text(json.dumps(rule_based_negatives(list(classes))))
    one_worker = f"resources.cpus={allocated_cpus()}"  # Each takes ten seconds to start.
    return ["../own.yaml", "eval.episodes=4", *SMALL, one_worker, "--code", "../mine.py"]


def printed_commands(submitted):
    return dict(line.strip().split(":  ", 1) for line in submitted.stdout.splitlines()[1:])


def read_results(site, *routes):
    """Waits for the runs, and switches the cluster off before anything is read."""
    console = site.await_drivers()
    site.switch_off_machine()
    rows = json.loads(site.run(sys.executable, "-c", READ_STORE, STORE, *routes).stdout)
    assert {row["status"] for route in routes for row in rows[route]} == {"done"}, console
    return rows


def assert_override_arrived_as_typed(site, rows):
    for route, [row, *_] in rows.items():
        assert row["facts"]["settings"]["method.template"] == f"{TEMPLATE} {route}"
    assert not (site.home / "ran").exists()


@pytest.fixture(scope="module")
def session():
    """One cluster runs a sweep from `vcl submit`. The slow tests run one by each other route."""
    with Site() as site:
        site.run("ray", "up", "--yes", site.config)
        started = site.ssh("pgrep -x gcs_server")
        own = arguments("vcl-submit", write_own_files(site))
        # As after a reboot, the laptop no longer knows that it started the cluster.
        (site.root / "tmp" / "ray" / "cluster-vcl.state").unlink()
        with site.watching_command_lines() as command_lines:
            submitted = site.vcl("submit", site.config, *own)
            restarted = site.ssh("pgrep -x gcs_server") != started
            refused = site.vcl("submit", JOB_SERVER, *SWEEP, "--store", "../store", status=2)
            console = site.await_drivers()
        leaks = secrets_found(site, command_lines, console + submitted.stdout + submitted.stderr)
        stored = ("vcl-submit", "--store", STORE)
        repeated = site.run("ray", "submit", site.config, "launch/sweep.py", "--", *stored)
        rows = read_results(site, "vcl-submit")
        yield SimpleNamespace(**locals())


def test_an_override_arrives_as_typed(session):
    assert_override_arrived_as_typed(session.site, session.rows)


def test_no_secret_shows_on_the_cluster(session):
    assert session.leaks == []


def test_plain_ray_submit_takes_the_arguments_of_vcl_run(session):
    assert f"{session.rows['vcl-submit'][0]['accuracy']:.1f}" in session.repeated.stdout


def test_a_job_server_passes_on_what_its_head_refuses(session):
    assert f"head cannot see the store {session.site.laptop}/store" in session.refused.stderr


def test_the_printed_command_pulls_the_table_with_no_cluster(session):
    printed = printed_commands(session.submitted)
    assert printed["Shut the cluster down"].strip() == f"ray down {session.site.config}"
    table = session.site.vcl(*shlex.split(printed["Pull the table"])[1:], "--format", "json")
    means = {row["method.name"]: row["mean"] for row in json.loads(table.stdout)}
    assert means == {row["method.name"]: row["accuracy"] for row in session.rows["vcl-submit"]}
    assert list(means) == ["p2a", "mine"]


def test_the_laptops_files_and_commit_travel(session):
    commit = session.site.run("git", "rev-parse", "HEAD").stdout.strip()
    facts = session.rows["vcl-submit"][0]["facts"]
    assert facts["settings"]["backbone.weights"].startswith(f"{STORE}/uploads/")
    assert (facts["commit"], facts["dirty"]) == (commit, True)


def test_a_running_cluster_is_not_restarted(session):
    assert not session.restarted


def test_a_finished_sweep_needs_no_cluster(session):
    again = session.site.vcl("submit", session.site.config, *session.own)
    assert again.stdout.startswith("Every step is done already")


@pytest.mark.slow
def test_each_other_route_runs_the_sweep_with_its_override_as_typed():
    with Site() as site:
        site.run("ray", "up", "--yes", site.config)
        # Plain `ray submit` pastes its arguments into a shell command, so they are quoted twice.
        quoted = map(shlex.quote, arguments("ray-submit"))
        site.run("ray", "submit", "--tmux", site.config, "launch/sweep.py", "--", *quoted)
        job = site.run(
            *("ray", "job", "submit", "--address", JOB_SERVER, "--working-dir", "launch", "--"),
            *("python", "sweep.py", *arguments("ray-job-submit")),
        )
        guarded = [*arguments("vcl-submit-job"), f"backbone.weights={guarded_weights(site)}"]
        with site.watching_command_lines() as command_lines:
            submitted = site.vcl("submit", JOB_SERVER, *guarded)
            # This waits for the job, whose driver may not have started yet.
            log = site.run(*shlex.split(printed_commands(submitted)["Watch the driver"])).stdout
        jobs = site.run("ray", "job", "list", "--address", JOB_SERVER).stdout
        assert secrets_found(site, command_lines, log + with_tokens_decoded(jobs)) == []
        rows = read_results(site, "ray-submit", "ray-job-submit", "vcl-submit-job")
        assert_override_arrived_as_typed(site, rows)
    assert f"{rows['ray-job-submit'][0]['accuracy']:.1f}" in job.stdout


@pytest.mark.slow
def test_submit_starts_a_cluster_and_passes_on_what_its_head_refuses():
    with Site() as site:
        sweep = [*SWEEP, "--store", STORE]
        refused = site.vcl("submit", site.config, *sweep, "resources.gpus=1", status=2).stderr
        assert "Starting the cluster" in refused
        assert "A step needs 1 × (1 CPUs, 1 GPUs), but at most there can be 1 × (" in refused
        assert f"To end it: ray down {site.config}" in refused

        for cluster in (site.config, JOB_SERVER):
            refused = site.vcl("submit", cluster, *SWEEP, "--store", "../store", status=2).stderr
            assert f"head cannot see the store {site.laptop}/store" in refused
            assert "Starting the cluster" not in refused
            smoke = site.vcl("submit", cluster, *sweep, "--smoke")
            assert smoke.stdout.startswith("The smoke run passed.")
        assert json.loads(site.vcl("plan", *sweep, "--json").stdout)["train"]["todo"] == 1

        (site.laptop / ".ray" / "auth_token").write_text("0" * 64)
        assert "cluster's token in" in site.vcl("submit", JOB_SERVER, *sweep, status=2).stderr


@pytest.mark.slow
def test_the_head_sets_up_a_worker_over_ssh():
    with Site() as site:
        config = yaml.safe_load(Path(site.config).read_text())
        config["provider"]["worker_ips"] = ["127.0.0.2"]
        # The worker is the head's machine under another address, where `ray stop` would end both.
        config["worker_start_ray_commands"] = ["echo $RAY_HEAD_IP > ~/joined"]
        Path(site.config).write_text(yaml.safe_dump(config))
        site.run("ray", "up", "--yes", site.config)
        wait = "timeout 120 sh -c 'until test -s ~/joined; do sleep 1; done'; cat ~/joined"
        assert site.ssh(wait) == "127.0.0.1\n"
