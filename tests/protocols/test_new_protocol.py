"""A protocol is one folder, and nothing outside `protocols` and `methods` knows one by name."""

import ast
import json
import os
import shutil
from pathlib import Path

import pytest

import vcl
from tests.cells import FEW_SHOT
from tests.command import vcl_command, write_sweep
from vcl.protocols.registry import PROTOCOLS

PACKAGE = Path(vcl.__file__).parent


@pytest.mark.slow
def test_a_folder_adds_a_protocol_that_plans_estimates_runs_and_tabulates(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "vcl")
    shutil.copytree(Path(__file__).with_name("many_ways"), tmp_path / "vcl/protocols/many_ways")
    grid = {"method.name": ["prototype", "p2a"], "eval.hard_ways": [8]}
    write_sweep(tmp_path / "new.yaml", FEW_SHOT | {"protocol": "many_ways"}, grid=grid)

    def command(*arguments):
        ran = vcl_command(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    assert json.loads(command("plan", "new.yaml", "--json"))["evaluate"]["todo"] == 2
    estimate = command(
        "estimate", "new.yaml", "--where=method.name=prototype", "--gpu=l4", "--json"
    )
    assert "Drop with more ways (%) ↓" in command("run", "new.yaml")
    rows = json.loads(command("table", "new.yaml", "--metric=drop", "--format=json"))
    assert [row["best"] for row in rows] == [
        it == min(rows, key=lambda it: it["mean"]) for it in rows
    ]
    assert all(row["low"] < row["mean"] < row["high"] for row in rows)

    plain = FEW_SHOT | {"method.name": "prototype"}
    reference = write_sweep(tmp_path / "plain.yaml", plain, grid={"eval.ways": [3, 8]})
    apart = vcl.estimate(reference, store=tmp_path / "other", gpu="l4")
    assert json.loads(estimate)["tflop"] == pytest.approx(apart["tflop"])
    usual, hard = vcl.run(reference, store=tmp_path / "other", debug=True)["accuracy"]
    assert rows[0]["mean"] == pytest.approx(usual - hard)


def test_no_other_package_names_a_protocol():
    naming = [
        f"{file.relative_to(PACKAGE)}:{node.lineno}"
        for file in PACKAGE.rglob("*.py")
        if file.relative_to(PACKAGE).parts[0] not in ("protocols", "methods")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and node.value in PROTOCOLS
    ]
    assert naming == []


def test_costs_import_no_protocol_and_no_kind_of_method():
    folders = tuple(f"vcl.protocols.{name}" for name in PROTOCOLS)
    telling = [
        f"{file.name}:{node.lineno}"
        for file in PACKAGE.glob("costs/*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for name in (f"{node.module}.{alias.name}" for alias in node.names)
        if name.startswith(folders) or name.endswith(("FewShotMethod", "IncrementalMethod"))
    ]
    assert telling == []
