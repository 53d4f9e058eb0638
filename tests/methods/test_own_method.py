"""The worked example of docs/methods.md."""

import os
import shlex
import subprocess
import sys

import pytest
import torch

import vcl
from tests.command import vcl_command
from tests.pages import blocks

PAGE = "docs/methods.md"
EXAMPLE, LOADING = blocks(PAGE, "python")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "frame_map.py").write_text(EXAMPLE)
    (tmp_path / "frame_map.yaml").write_text(blocks(PAGE, "yaml")[0])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_example_runs_loads_and_is_redone_after_an_edit(folder, ray_address, capsys):
    command = shlex.split(blocks(PAGE, "sh")[0].splitlines()[-1])[1:]
    ran = vcl_command(*command, "--address", ray_address, "--name", "mine")
    assert ran.returncode == 0, ran.stderr
    first = vcl.results("mine")
    frozen, averaged, ordered = first["accuracy"]
    assert ordered > max(frozen, averaged) + 5

    loaded = {}
    exec(LOADING, loaded)
    assert not loaded["method"].training
    assert not torch.equal(loaded["method"].map, torch.eye(64))

    options = {"code": "frame_map.py", "address": ray_address, "where": "method.ordered=true"}
    (folder / "frame_map.py").write_text(EXAMPLE.replace("if self.settings.ordered", "if False"))
    edited = vcl_command(*command)
    assert "To run: 0 train" in edited.stderr
    assert "source of frame_map has changed" in edited.stdout + edited.stderr
    rescored = vcl.run("frame_map.yaml", redo="evaluate", **options)
    assert rescored["accuracy"][0] < ordered - 5
    redone = vcl.run("frame_map.yaml", redo="train", **options)
    assert "To run: 1 train and 1 evaluate steps." in capsys.readouterr().err
    assert redone.select("eval_id", "accuracy").row(0) == (first["eval_id"][2], averaged)

    (folder / "frame_map.py").write_text(EXAMPLE.replace("    model=", "    revision=2, model="))
    statuses = vcl.results("frame_map.yaml", code="frame_map.py")["status"].to_list()
    assert statuses == ["done", "outdated", "outdated"]


def test_an_installed_package_adds_it_through_the_entry_point(folder):
    (folder / "frame_map.py").write_text(EXAMPLE.replace('"FrameMap"', '"frame_map:FrameMap"'))
    (folder / "mine-1.dist-info").mkdir()
    (folder / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (folder / "mine-1.dist-info/entry_points.txt").write_text("[vcl.methods]\nx = frame_map:SPEC\n")
    script = "import sys, vcl; print(*vcl.run(*sys.argv[1:], debug=True)['status'])"
    cell = ("frame_map.yaml", "method.name=frame_map", "method.ordered=true", "data.frames=1")
    cell += ("train.episodes=1", "eval.episodes=1")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    printed = subprocess.check_output([sys.executable, "-c", script, *cell], env=environment)
    assert printed == b"done\n"
