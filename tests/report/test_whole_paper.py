"""Several sweeps by one name, and their gaps to the published figures."""

import re
import tomllib

import pytest

from tests.command import call_vcl
from tests.pages import ROOT
from tests.report.sweeps import VARIANTS, finish_all, plan_sweep
from vcl.driver.planner import Planner
from vcl.errors import InputError
from vcl.methods.registry import Registry
from vcl.planning.shipped import shipped_in
from vcl.planning.stored import store_plan

P2A = ["main", "alpha", "components", "cross-dataset", "frames", "ways"]


def published(**values):
    when = {"backbone.name": "tiny", "data.name": "shapes", "eval.ways": 5}
    return [
        {"source": "Table 1", "metric": "accuracy", "when": when, "by": "variant", "values": values}
    ]


@pytest.fixture
def paper(store):
    """Two sweeps that share P2A's figure. The second has one that is not measured."""
    first = plan_sweep(store, {"variant": VARIANTS}, [0], published=published(P2A=82.3, Frozen=60))
    grid = {"variant": {"P2A": VARIANTS["P2A"], "Wide": VARIANTS["P2A"] | {"method.rank": 8}}}
    second = plan_sweep(store, grid, [0], published=published(P2A=82.3, Wide=81))
    finish_all(store, first, [79.3, 61.0])
    return [store_plan(store, plan, name) for plan, name in [(first, "one"), (second, "two")]]


def test_a_folder_names_its_sweeps(vcl):
    for name in ("p2a", "p2a/", "p2a/*"):
        assert shipped_in(name) == [f"p2a/{it}" for it in P2A]
    assert shipped_in("p2") == shipped_in("samples") == shipped_in("p2a/main") == []
    shown = vcl("status", "toy/p2a/*", "seeds=0").stdout
    assert re.findall(r"^toy/p2a/(.+): 0 of", shown, re.M) == P2A
    with pytest.raises(InputError, match=r"p2a is several sweeps\. Name one here: p2a/main, "):
        vcl("table", "p2a")


def test_a_file_comes_before_a_folder_and_no_sweep_is_stored_as_one(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="--name p2a is a shipped sweep's name"):
        store_plan(store, plan_sweep(store, {"variant": VARIANTS}, [0]), "p2a")
    (tmp_path / "costep").write_text("base: {method.name: prototype, backbone.name: tiny}")
    plans = Planner(store, Registry()).plan_all(["costep"])
    assert [(plan.name, len(plan.cells)) for plan in plans] == [("costep", 1)]


def test_each_figure_gets_its_gap(vcl, paper):
    shown = vcl("table", "one", "--published").stdout
    assert re.search(r"P2A +79\.30\* \[published 82\.3, gap -3\.00]", shown)
    assert "mean gap -1.00, largest -3.00 (2 of 2 measured)." in shown
    header, _, frozen = vcl("table", "one", "--published", "--format", "csv").stdout.splitlines()
    assert header.endswith(",published,source,gap")
    assert frozen.endswith(",60.0,Table 1,1.0")


def test_the_summary_counts_a_shared_figure_once(vcl, paper):
    rows = [line.split() for line in vcl("status", *paper, "--published").stdout.splitlines()]
    assert [[row[0], *row[3:]] for row in rows[-5:-2]] == [
        ["one", "2", "2", "-1.00", "2.00", "-3.00"],
        ["two", "2", "1", "-3.00", "3.00", "-3.00"],
        ["all", "3", "2", "-1.00", "2.00", "-3.00"],
    ]


def test_run_and_report_show_the_gaps_when_asked(vcl, paper, tmp_path):
    for flags in ([], ["--published"]):
        vcl("report", "two", "--out", tmp_path / "report.html", *flags)
        for text in [(tmp_path / "report.html").read_text(), vcl("run", "one", *flags).stdout]:
            assert ("gap -3.00]" in text) == ("Gaps to the published" in text) == bool(flags)


def test_the_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    shown = call_vcl("--version")
    assert (shown.returncode, shown.stdout) == (0, f"vcl {version}\n")
