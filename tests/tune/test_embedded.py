"""The embedded Ray as users get it: with its token on, and in a folder full of their things."""

import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.cells import FROZEN
from tests.command import ALWAYS_ON_RAY, wait_until, write_sweep
from tests.made_up_secret import command_lines

KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN")
TWO_SWEEPS = f"""
import shutil, sys, vcl
{ALWAYS_ON_RAY}

for method, code in (("nearest_mean", []), ("mine", ["mine.py"])):
    print(*vcl.run("sweep.yaml", "method.name=" + method, store=sys.argv[1], code=code)["status"])
    # A plug-in imports as its script does, so for it these would be the packages.
    for name in ("open_clip", "av"):
        shutil.rmtree(name, ignore_errors=True)
"""
PLUG_IN = """
from dataclasses import replace
from beside import NAME
import vcl

SPEC = replace(vcl.method_spec("nearest_mean"), name=NAME)
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory, new_store):
    """A script that runs two sweeps, and every command line that it gave rise to."""
    folder = tmp_path_factory.mktemp("lab")
    for name in ("bottleneck", "open_clip", "av"):
        (folder / name).mkdir()
    for name in ("open_clip", "av"):
        (folder / name / "__init__.py").touch()
    write_sweep(folder / "sweep.yaml", FROZEN)
    (folder / "script.py").write_text(TWO_SWEEPS)
    (folder / "mine.py").write_text(PLUG_IN)
    (folder / "beside.py").write_text("NAME = 'mine'")
    variables = os.environ | dict.fromkeys(KEYS, "hunter2") | {"HOME": str(folder)}
    variables["VCL_CREDENTIALS"] = "http://me:hunter2@127.0.0.1:1"
    del variables["RAY_AUTH_MODE"]
    seen = set()
    with (folder / "errors").open("w") as errors:
        options = {"cwd": folder, "env": variables, "stdout": subprocess.PIPE, "stderr": errors}
        process = psutil.Popen([sys.executable, "script.py", new_store().url], text=True, **options)
        wait_until(lambda: seen.update(command_lines(process)) or process.poll() is not None)
    statuses = process.communicate()[0].split()
    assert statuses, (folder / "errors").read_text()
    return SimpleNamespace(folder=folder, statuses=statuses, command_lines=seen)


def test_a_folder_with_a_packages_name_is_not_imported(script):
    assert script.statuses[0] == "done"


def test_a_second_sweep_runs_and_its_plug_in_imports_from_beside_the_script(script):
    assert script.statuses[1:] == ["done"], (script.folder / "errors").read_text()
    assert not (script.folder / ".ray").exists()


def test_ray_starts_neither_of_its_monitors(script):
    assert any("raylet" in line for line in script.command_lines)
    assert [line for line in script.command_lines if "monitor.py" in line] == []


def test_the_raylets_agent_is_the_minimal_one(script):
    agents = [line for line in script.command_lines if "dashboard/agent.py" in line]
    assert agents
    assert all("--minimal" in line for line in agents)


def test_no_secret_is_on_a_command_line(script):
    assert any("default_worker.py" in line for line in script.command_lines)
    assert [line for line in script.command_lines if "hunter2" in line] == []
