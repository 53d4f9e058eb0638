import re

import pytest

from tests.planning.sweeps import write
from vcl.errors import InputError
from vcl.planning.plan import Label
from vcl.planning.shipped import shipped_files, shipped_names
from vcl.planning.sweep_file import read_sweep

SWEEP = """\
base: {backbone.name: tiny}
grid: {method.name: [prototype, p2a], eval.ways: [5, 6]}
table:
  %s
"""


@pytest.fixture
def block(planner, tmp_path):
    def read(line, *overrides):
        return planner.plan(str(write(tmp_path, SWEEP % line)), overrides).table

    return read


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("label: {p2a: P2A}", "table has no part label. Did you mean labels?"),
        ("rows: {eval.ways: N}", "table.rows takes a value, not a mapping."),
        ("labels: P2A", "table.labels should be a mapping"),
        ("labels: {protoype: Frozen}", "no axis, value or metric. Did you mean prototype?"),
        ("labels: {eval.ways: {7: Seven}}", "names eval.ways.7, which is no axis, value or"),
        ("labels: {p2a: No}", "the label of p2a was read as false, not as text. Put quotes"),
        ("labels: {p2a: {latex: $x$}}", "takes latex, and plain for figures"),
        (r'labels: {p2a: {latex: "$\alpha$", plain: a}}', "Put LaTeX in single quotes"),
        (f"labels: {{p2a: {'x' * 201}}}", "has 201 characters, and the limit is 200"),
        ("digits: 11", "table.digits is 11, but should be a whole number from 0 to 10."),
        ("digits: {acuracy: 1}", "table.digits names acuracy, which is no metric. Did you"),
        ("error: sd", "table.error is sd, but should be one of: interval, std, none."),
        ("baseline: prototype", "table.baseline should be a mapping"),
        ("baseline: {method.nam: p2a}", "no axis or setting. Did you mean method.name?"),
        ("baseline: {method.name: l2p}", "matches no cell. method.name is prototype, p2a."),
    ],
)
def test_a_mistake_names_its_line(block, line, message):
    with pytest.raises(InputError, match=rf"sweep\.yaml:4: .*{re.escape(message)}"):
        block(line)


def test_an_override_may_leave_out_a_labelled_value_or_the_baseline(block):
    assert block("labels: {eval.ways.6: Six}", "eval.ways=5").labels
    assert block("baseline: {eval.ways: 6}", "eval.ways=5").baseline == ["eval.ways=6"]


def test_labels_merge_one_by_one_and_a_whole_part_replaces_its_mapping(planner, tmp_path):
    path = write(tmp_path, "extends: toy/p2a/ways\nseeds: 0\ntable: {labels: {eval.ways: Ways}}")
    latex = "table.labels.p2a={latex: $P$, plain: P}"
    table = planner.plan(str(path), [latex, "table.digits=3"]).table
    assert [table.labels[name] for name in ("eval.ways", "clip_fsar", "p2a")] == [
        Label(plain="Ways"),
        Label(plain="CLIP-FSAR"),
        Label(plain="P", latex="$P$"),
    ]
    assert table.digits == {"": 3}
    assert planner.plan(str(path), ["table.labels=null"]).table.labels == {}


@pytest.mark.parametrize("name", [it for it in shipped_names() if it.startswith(("p2a", "costep"))])
def test_a_papers_sweep_labels_its_axes_and_methods(name):
    sweep = read_sweep(str(shipped_files()[name]), name)
    methods = sweep.axes["method.name"].points if "method.name" in sweep.axes else []
    for each in [*sweep.axes, *(method for method, _ in methods)]:
        assert f"labels.{each}" in sweep.table
