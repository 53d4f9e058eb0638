"""The package as a user gets it: installed outside the checkout, and run as the docs say."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import polars as pl
import pytest
import typer.main

import vcl
from tests.pages import PAGES, ROOT, blocks
from vcl.cli.main import app
from vcl.planning.shipped import shipped_names

pytestmark = pytest.mark.timeout(900)

OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check", "-q")
COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for page in PAGES
    for block in blocks(page, "sh")
    for line in block.replace("\\\n", " ").splitlines()
    if line.startswith("vcl ") and line != "vcl --version"
]
EXAMPLES = [code for page in PAGES for code in blocks(page, "python") if '"quickstart"' in code]


class Installation:
    """A new environment, which borrows the dependencies of this one, but not its vcl."""

    def __init__(self, folder, source):
        self.folder, self.root = folder, folder / "env"
        venv.create(self.root, symlinks=True)
        [self.packages] = self.root.glob("lib/*/site-packages")
        (self.packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        self.run("python", "-m", "pip", "install", "--ignore-installed", *OFFLINE, source)
        where = self.run("python", "-c", "import vcl; print(vcl.__file__)").stdout
        assert where.startswith(str(self.packages))

    def run(self, program, *arguments):
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": ""}
        command = [self.root / "bin" / program, *arguments]
        ran = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        return ran


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", folder, ROOT], check=True)
    return Installation(folder, *folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(installed):
    """With the quick start already run."""
    assert "To run: 15 train" in installed.run("vcl", "run", "quickstart").stderr
    return installed


def assert_far_above_chance(folder):
    results = vcl.results("quickstart", store=folder / "vcl-store")
    lowest = dict(results.group_by("method.name").agg(pl.col("accuracy").min()).rows())
    assert set(results["status"]) == {"done"}
    assert min(lowest["p2a"], lowest["costep"]) > 80


def test_a_wheel_has_the_sweeps_and_runs_a_cell(installed):
    listed = installed.run("vcl", "sweeps").stdout
    assert [line.split()[0] for line in listed.splitlines()] == shipped_names()
    cell = ("--where=method.name=prototype", "seeds=0", "eval.episodes=3")
    assert "Accuracy" in installed.run("vcl", "run", "quickstart", *cell, "--debug").stdout


@pytest.mark.slow
def test_the_quick_start_runs_from_a_wheel(from_wheel):
    assert_far_above_chance(from_wheel.folder)


@pytest.mark.slow
def test_a_git_url_installs_the_package_with_its_commit(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    installation = Installation(tmp_path, f"git+{ROOT.as_uri()}")
    cell = ("--where=method.name=prototype", "seeds=0")
    installation.run("vcl", "run", "quickstart", *cell)
    step_id = min(os.listdir(tmp_path / "vcl-store/steps"))
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True)
    assert commit[:12] in installation.run("vcl", "explain", step_id).stdout


def needs_only_the_quick_start(arguments):
    if "--yes" in arguments:  # It would delete weights that the other examples load.
        return False
    if arguments[0] == "run":
        return arguments == ["run", "quickstart"]
    local = arguments[0] == "plan" and arguments[1] in shipped_names()
    return local or "quickstart" in arguments or arguments in (["sweeps"], ["data", "list"])


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [*filter(needs_only_the_quick_start, COMMANDS)], ids=" ".join)
def test_a_command_in_the_docs_runs_on_the_quick_start(arguments, from_wheel):
    ran = from_wheel.run("vcl", *arguments)
    if "--out" in arguments:
        assert (from_wheel.folder / arguments[arguments.index("--out") + 1]).stat().st_size
    else:
        assert ran.stdout or ran.stderr


@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
def test_a_command_in_the_docs_parses_and_plans(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, rest = typer.main.get_command(app), list(arguments)
    while hasattr(command, "commands"):
        command = command.commands[rest.pop(0)]
    given = command.make_context("vcl", rest).params
    if (sweeps := given.get("arguments")) and sweeps[0] in shipped_names():
        assert vcl.plan(*sweeps, where=given.get("where") or ())["cells"]


@pytest.mark.slow
@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_python_in_the_docs(code, from_wheel):
    assert from_wheel.run("python", "-c", f"{code}\nprint('finished')").stdout.endswith(
        "finished\n"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = Path(page.parent, path) if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-").lower() for it in titles]
