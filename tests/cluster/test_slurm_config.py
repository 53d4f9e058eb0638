"""What is settled before Slurm is asked."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cluster.configs import CHECKOUT, write_config
from tests.command import call_vcl
from vcl.cluster.slurm_config import SlurmConfig, _minutes, read_slurm_config
from vcl.cluster.slurm_script import batch_script


def test_a_dry_run_prints_the_script_and_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = write_config(tmp_path, "slurm", "sbatch: []", "sbatch: [--constraint=a100]")
    done = call_vcl("submit", config, "toy/p2a/alpha", "--dry-run", "--name", "alpha")
    assert [path.name for path in tmp_path.iterdir()] == ["slurm.yaml"]
    options = {line[8:] for line in done.stdout.splitlines() if line.startswith("#SBATCH ")}
    assert options >= {"--partition=main", "--time=4:00:00", "--gres=gpu:1", "--array=0-3"}
    assert options >= {"--mem=48G", "--cpus-per-task=8", "--constraint=a100", "--requeue"}
    assert f" -m vcl run alpha --store={tmp_path}/vcl-store " in done.stdout
    subprocess.run(["bash", "-n"], input=done.stdout, text=True, check=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("main", "<PARTITION>", ":4: partition still has the placeholder <PARTITION>."),
        ("partition", "partiton", "has no field partiton. Did you mean partition?"),
        ("4:00:00", "4:00", "time is 4:00, but should be a time limit of 5 minutes or more"),
        ("4:00:00", "4h", "time is 4h, but"),
        ("48G", "48", "memory is 48, but should be a size with its unit"),
        ("array: 4", "array: 0", "array is 0, but should be a number from 1 to 1,000"),
        ("account:", 'account: "a\\nrm x"', "but should be a name"),
        ("sbatch: []", "sbatch: [--array=0-9]", "vcl itself sets --array"),
        ("sbatch: []", "sbatch: [--gres=lscratch:9]", "would get no GPU. Add gpu:1 to it"),
        ("setup: []", "setup: [export HF_TOKEN=hunter2hunter2]", "holds a secret key"),
        ("setup: []", "setup: [export http_proxy=http://me:hunter2@proxy]", "a URL's password"),
        ("  cpus", "cpus", ":10"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, old, new, message):
    done = call_vcl("cluster", "check", write_config(tmp_path, "slurm", old, new))
    assert done.returncode == 2
    assert message in done.stderr
    assert "hunter2" not in done.stderr


def header(tmp_path, old, new):
    config = read_slurm_config(write_config(tmp_path, "slurm", old, new))
    script = batch_script(config, "name", 1, CHECKOUT, "abc", [])
    return [line[8:] for line in script.splitlines() if line.startswith("#SBATCH ")]


@pytest.mark.parametrize("account", ["0123", "1_000", "1e3", "1.10", "no"])
def test_a_name_is_written_as_it_was_typed(tmp_path, account):
    assert f"--account={account}" in header(tmp_path, "account:", f"account:\t{account}")


@pytest.mark.parametrize(
    ("option", "ours"),
    [
        ("--mem-per-cpu=4G", "--mem=48G"),
        ("--mem-per-gpu 4G", "--mem=48G"),
        ("--cpus-per-gpu=4", "--cpus-per-task=8"),
        ("--gpus-per-node=1", "--gres=gpu:1"),
        ("--gres=lscratch:9,gpu:1", "--gres=gpu:1"),
        ("--mem-bind=local", None),
    ],
)
def test_an_option_of_sbatch_replaces_the_one_that_it_would_clash_with(tmp_path, option, ours):
    before, after = header(tmp_path, "", ""), header(tmp_path, "sbatch: []", f"sbatch: {option}")
    assert after == [*(line for line in before if line != ours), option]


def test_a_step_that_no_job_could_hold_is_refused(tmp_path):
    arguments = ("toy/p2a/alpha", "resources.gpus=1", "resources.workers=2", "--store", tmp_path)
    done = call_vcl("submit", write_config(tmp_path, "slurm"), *arguments)
    assert "needs 2 × " in done.stderr


def test_a_number_may_be_quoted(tmp_path):
    assert read_slurm_config(write_config(tmp_path, "slurm", "array: 4", 'array: "7"')).array == 7


def test_other_configs_are_left_to_their_own_reader():
    assert read_slurm_config(str(CHECKOUT / "clusters" / "aws.yaml")) is None


@pytest.mark.parametrize(
    ("limit", "minutes"),
    {
        "90": 90,
        "5:30": 5.5,
        "1:02:30": 62.5,
        "2-3": 3060,
        "1-1:5": 1505,
        "1-0:0:30": 1440.5,
    }.items(),
)
def test_a_time_limit_is_read_as_sbatch_reads_it(limit, minutes):
    assert _minutes(limit) == minutes


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_any_arguments_are_single_words_in_the_script(arguments):
    script = batch_script(SlurmConfig(python="PYTHON"), "name", 1, CHECKOUT, "abc", arguments)
    command = script[script.index("PYTHON -m") : script.rindex(" 9<&- &\nrun=")]
    assert shlex.split(command)[4:] == arguments
