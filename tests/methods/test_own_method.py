"""The worked examples of docs/methods.md."""

import os
import shlex
import subprocess
import sys

import pytest
import torch

import vcl
from tests.cells import INCREMENTAL, P2A, table_of
from tests.command import vcl_command, write_sweep
from tests.pages import blocks
from vcl.methods.registry import CodeFile, Registry

PAGE = "docs/methods.md"
EXAMPLE, REPLAY, VARIANT, LOADING = blocks(PAGE, "python")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "frame_map.py").write_text(EXAMPLE)
    (tmp_path / "frame_map.yaml").write_text(blocks(PAGE, "yaml")[0])
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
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
    assert "source of frame_map has changed" in vcl_command("table", "frame_map.yaml").stderr
    vcl.keep("frame_map.yaml")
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
    (folder / "frame_map.yaml").write_text(blocks(PAGE, "yaml")[0].partition("\n")[2])
    (folder / "mine-1.dist-info").mkdir()
    (folder / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (folder / "mine-1.dist-info/entry_points.txt").write_text("[vcl.methods]\nx = frame_map:SPEC\n")
    script = "import sys, vcl; print(*vcl.run(*sys.argv[1:], debug=True)['status'])"
    cell = ("frame_map.yaml", "method.name=frame_map", "method.ordered=true", "data.frames=1")
    cell += ("train.episodes=1", "eval.episodes=1")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    printed = subprocess.check_output([sys.executable, "-c", script, *cell], env=environment)
    assert printed == b"done\n"


def test_the_variant_of_p2a_adds_its_term_and_nothing_else(folder, store, without_ray):
    (folder / "smooth.py").write_text(VARIANT)
    grid = {"method.name": ["p2a", "smooth_p2a"], "method.smoothness": [0, 50]}
    cell = P2A | {"train.epochs": 1, "train.episodes": 2, "train.batch_size": 1, "eval.episodes": 1}
    sweep = write_sweep(folder / "smooth.yaml", cell, grid=grid, code="smooth.py")
    trainings = vcl.run(sweep, store=store.url)["train_id"]
    plain, without, smooth = (
        vcl.load(it, store=store.url, code="smooth.py").state() for it in trainings
    )
    assert all(torch.equal(plain[name], without[name]) for name in plain)
    assert not torch.equal(plain["image_blocks.3.up"], smooth["image_blocks.3.up"])
    first = dict(table_of(store, trainings[2], "curves").filter(update=0)["name", "value"].rows())
    terms = first["alignment_loss"], 0.1 * first["contrastive_loss"], 50 * first["smoothness_loss"]
    assert min(terms) > 0
    assert first["loss"] == pytest.approx(sum(terms))


def test_a_variants_source_includes_the_method_that_it_builds_on():
    sources = Registry([CodeFile("smooth.py", VARIANT)]).sources("smooth_p2a")
    assert {"smooth.py", "adapter.py", "otam.py"} <= {path.name for path in sources}
    with pytest.raises(vcl.InputError, match=r"no shipped method p2aa\. Did you mean p2a\?"):
        vcl.method_spec("p2aa")


def test_a_variant_with_a_spec_of_its_own_is_told_to_copy_p2as(folder, store):
    fresh = VARIANT.replace("replace(P2A,", 'vcl.MethodSpec(protocol="few_shot",')
    (folder / "smooth.py").write_text(fresh)
    sweep = write_sweep(folder / "smooth.yaml", P2A | {"method.name": "smooth_p2a"})
    with pytest.raises(vcl.InputError, match=r"reads no negatives.*vcl\.method_spec"):
        vcl.run(sweep, store=store.url, code="smooth.py", debug=True)


@pytest.mark.slow
def test_the_class_incremental_example_forgets_less_with_its_memory(folder, new_store):
    (folder / "replay.py").write_text(REPLAY)
    cell = INCREMENTAL | {"method.name": "replay", "train.epochs": 15}
    sweep = write_sweep(folder / "s.yaml", cell, grid={"method.kept": [0, 2]}, code="replay.py")
    forgetful, replaying = vcl.run(sweep, store=new_store().url, debug=True)["accuracy"]
    assert replaying > forgetful + 20


@pytest.mark.parametrize(
    ("annotation", "kept"),
    [
        ("Annotated[float, vcl.AddedLater(as_before=0.0)] = 0.0", [True, False]),
        ("Annotated[float, vcl.AddedLater(as_before=0.0)] = 0.5", [True, False]),
        ("float = 0.0", [False, False]),
    ],
)
def test_a_setting_that_is_added_later_keeps_the_ids(folder, annotation, kept):
    before = vcl.results("frame_map.yaml", where="method.ordered=true")["train_id", "eval_id"].row(
        0
    )
    edited = EXAMPLE.replace("    scale: float", f"    dropout: {annotation}\n    scale: float")
    (folder / "frame_map.py").write_text(f"from typing import Annotated\n{edited}")
    after = vcl.results("frame_map.yaml", "method.dropout=0,0.5", where="method.ordered=true")
    assert [ids == before for ids in after["train_id", "eval_id"].rows()] == kept
