import os
import sys
from pathlib import Path

import pytest

import vcl
from tests.command import vcl_command
from vcl.environment import library_path, step_environment, uninstalled_checkout


def test_a_steps_threads_do_not_spin_unless_the_user_asks(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    assert step_environment()["OMP_WAIT_POLICY"] == "passive"
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    assert step_environment()["OMP_WAIT_POLICY"] == "active"


@pytest.mark.parametrize("name", ["VCL_CACHE", "HF_HOME"])
def test_a_relative_cache_is_the_same_folder_in_a_step(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(name, "cache")
    assert step_environment()[name] == str(tmp_path / "cache")


@pytest.mark.parametrize("installed", [True, False])
def test_the_current_folder_is_left_out_but_for_a_checkout_that_is_only_there(
    monkeypatch, installed
):
    checkout, standard = str(Path(vcl.__file__).parents[1]), os.path.dirname(os.__file__)
    libraries = [standard, "/site-packages", *[checkout] * installed]
    monkeypatch.chdir(checkout)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(sys, "path", [checkout, "", *libraries])
    needed = [] if installed else [checkout]
    assert (library_path(), uninstalled_checkout()) == ([*needed, *libraries], needed)


def test_a_folder_that_the_user_put_on_pythonpath_stays(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.syspath_prepend(tmp_path)
    assert str(tmp_path) in library_path()


def test_python_dash_m_imports_nothing_from_the_current_folder(tmp_path):
    (tmp_path / "typer.py").touch()
    assert vcl_command("--version", cwd=tmp_path).stdout.startswith("vcl ")
