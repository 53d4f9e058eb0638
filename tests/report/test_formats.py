import csv
import io
import json
import re
import shutil
import subprocess

import polars as pl
import pytest

from tests.report.sweeps import CROSS_DATASET, INCREMENTAL, finish_all, plan_sweep
from vcl.errors import InputError
from vcl.planning.stored import store_plan

NAMES = ["=SUM(A1)_50% & #1", "[bold]<script>a|b</script>", r"*\undefined{$x^~}", "(α ≤ 1)\n-"]
AXIS = "@my_axis"


@pytest.fixture
def sweep(store):
    variants = {name: {"method.rank": rank} for rank, name in enumerate(NAMES, start=1)}
    plan = plan_sweep(
        store, {AXIS: variants}, [0, 1], {"method.name": "p2a"}, table={"over": "seeds"}
    )
    finish_all(store, plan, [61.7, 61.9, 70.0, 71.0, 50.0, 52.0])
    return store_plan(store, plan, "odd_names")


@pytest.fixture
def grouped(store):
    grid = {"tasks.count": [2, 4], "variant": dict(zip(NAMES, INCREMENTAL.values(), strict=False))}
    return store_plan(store, plan_sweep(store, grid, [0]))


def test_the_terminal_never_cuts_or_restyles_text(vcl, sweep, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    result = vcl("table", sweep)
    assert re.search(r"\[bold]<script>a\|b</script> +70\.50\* ± 6\.35\n", result.stdout)
    assert re.search(r"\(α ≤ 1\) - +missing\n", result.stdout)
    assert result.stderr == ""


def test_markdown_keeps_its_columns(vcl, sweep):
    lines = vcl("table", sweep, "--format", "markdown").stdout.splitlines()
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines if line.startswith("|")]
    assert {len(row) for row in rows} == {2}
    assert [text.strip() for text in rows[3]] == [
        r"\[bold\]\<script\>a\|b\</script\>",
        "**70.50** ± 6.35",
    ]


@pytest.mark.parametrize("command", ["table", "results"])
def test_csv_holds_no_formula(vcl, sweep, command):
    rows = list(csv.DictReader(io.StringIO(vcl(command, sweep, "--format", "csv").stdout)))
    assert list(dict.fromkeys(row[f"'{AXIS}"] for row in rows)) == [f"'{NAMES[0]}", *NAMES[1:]]


def test_json_and_parquet_hold_the_same_exact_rows(vcl, sweep, tmp_path):
    rows = json.loads(vcl("table", sweep, "--format", "json").stdout)
    assert vcl("table", sweep, "--out", tmp_path / "new" / "table.parquet").stdout == ""
    assert pl.read_parquet(tmp_path / "new" / "table.parquet").to_dicts() == rows
    assert [row[AXIS] for row in rows] == NAMES
    assert [rows[1][key] for key in ("metric", "mean", "n")] == ["accuracy", 70.5, 2]
    assert [rows[3][key] for key in ("mean", "low", "n", "status")] == [None, None, 0, "missing"]


def test_lists_are_json_in_csv_and_the_whole_store_needs_no_sweep(vcl, store):
    orders = [["shapes", "shapes-2"], ["shapes-2", "shapes"]]
    base = {"protocol": CROSS_DATASET["protocol"], "method.name": "p2a"}
    name = store_plan(store, plan_sweep(store, {"tasks.sequence": orders}, [0], base))
    for arguments in (["results"], ["results", name], ["table", name, "--metric", "accuracy"]):
        rows = csv.DictReader(io.StringIO(vcl(*arguments, "--format", "csv").stdout))
        assert [json.loads(row["tasks.sequence"]) for row in rows] == orders
    assert "[shapes-2, shapes]" in vcl("table", name).stdout


def test_several_metrics_stand_under_their_columns_name(vcl, grouped):
    options = ["table", grouped, "--columns", "variant", "--metric", "accuracy,forgetting"]
    _, above, header, *_ = vcl(*options).stdout.splitlines()
    starts = [found.start() for found in re.finditer("Accuracy", header)]
    assert [above.index(name) for name in NAMES[:2]] == starts
    assert "#1: Forgetting (%) ↓ |" in vcl(*options, "--format", "markdown").stdout
    latex = vcl(*options, "--format", "latex").stdout
    assert r"\multicolumn{2}{c}{=SUM(A1)\_50\% \& \#1}" in latex
    assert r"\cmidrule(lr){2-3} \cmidrule(lr){4-5}" in latex


def test_latex_compiles_with_names_as_text(vcl, sweep, grouped, tmp_path):
    vcl("table", sweep, "--out", tmp_path / "rows.tex")
    vcl("table", sweep, "--columns", AXIS, "--out", tmp_path / "columns.tex")
    vcl("table", grouped, "--columns", "variant", "--out", tmp_path / "groups.tex")
    vcl("compare", sweep, "--baseline", "method.rank=2", "--out", tmp_path / "compare.tex")
    source = (tmp_path / "rows.tex").read_text()
    assert r"=SUM(A1)\_50\% \& \#1 & 61.80{\scriptsize{}\,$\pm$\,1.27" in source
    assert r"\textless{}script\textgreater{}" in source
    assert r"\textbf{70.50}{\scriptsize{}\,$\pm$\,6.35" in source

    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH; on Debian, install texlive-latex-recommended")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        r"\input{rows}\par\input{columns}\par\input{groups}\par\input{compare}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format", "markdwn"], "no format markdwn. Did you mean markdown?"),
        (["--out", "table.xlsx"], "Cannot tell the format of table.xlsx"),
        (["--format", "csv", "--out", "store"], "Cannot write store: Is a directory"),
    ],
)
def test_bad_outputs(vcl, sweep, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        vcl("table", sweep, *options)
