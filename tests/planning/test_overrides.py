import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.planning.sweeps import EXAMPLE, P2A, column, counts
from vcl.errors import InputError
from vcl.planning.overrides import parse_assignment, split_arguments

NUMBERS = st.integers(-999, 999) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = NUMBERS | st.booleans() | st.text("a, 1:#=['", max_size=6) | st.lists(NUMBERS, max_size=2)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k=1e-4", [0.0001]),
        ("k=a, b", ["a", "b"]),
        ("k=[a,b]", [["a", "b"]]),
        ("k=[a,b],[c]", [["a", "b"], ["c"]]),
        ("k='a,b',c", ["a,b", "c"]),
        ("k='5'", ["5"]),
        ("k=6,null", [6, None]),
        ("k=s3://bucket/run #2?x", ["s3://bucket/run #2?x"]),
        ("k=a video of {name}", ["a video of {name}"]),
    ],
)
def test_commas_part_values_except_in_brackets_and_quotes(text, values):
    assert parse_assignment(text) == ("k", values)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_values_written_as_json_read_back(values):
    text = ",".join(map(json.dumps, values))
    assert repr(parse_assignment(f"k={text}")[1]) == repr(values)


@settings(max_examples=300)
@given(st.text("a1=:,[]{}&*#'\"\\ ", max_size=12))
def test_any_value_is_read_or_refused_as_bad_input(text):
    with contextlib.suppress(InputError):
        parse_assignment(f"k={text}")


def test_a_file_with_an_equals_sign_is_a_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=1.yaml").touch()
    arguments = ["lr=1.yaml", "a=b/c", "runs/x=1.yaml"]
    assert split_arguments(arguments) == (["lr=1.yaml", "runs/x=1.yaml"], ["a=b/c"])


def test_the_command_line_outranks_rules_and_bundles(plan):
    found = plan(
        EXAMPLE, "data.name=ssv2-small", "train.episodes=7", "method.alpha=2", "eval.ways=5"
    )
    assert column(found, "train.episodes") == [7, 7, None]
    assert column(found, "method.alpha") == [2, 2, None]
    assert found.notes == [
        "The command line's method.alpha replaces that of each variant, whatever its name says."
    ]


def test_several_values_make_or_replace_an_axis(plan):
    found = plan(EXAMPLE, "eval.ways=5,7", "data.frames=2,4", "variant=Frozen,P2A", "seeds=3,4")
    assert found.axes == {"variant": ["Frozen", "P2A"], "eval.ways": [5, 7], "data.frames": [2, 4]}
    assert (found.seeds, counts(found)) == ([3, 4], (8, 4, 16))


def test_a_mapping_sets_each_of_its_keys(plan):
    assert plan(P2A, "train={lr: 1, epochs: 2}") == plan(P2A, "train.lr=1", "train.epochs=2")


def test_null_removes_a_value_an_axis_or_the_grid(plan):
    assert column(plan(EXAMPLE, "data.name=null"), "data.name")[0] == "shapes"
    assert counts(plan(EXAMPLE, "eval.ways=null")) == (3, 6, 9)
    assert counts(plan(EXAMPLE, "variant=null", "method.name=p2a")) == (6, 3, 18)
    assert counts(plan(EXAMPLE, "grid=null", "method.name=p2a", "seeds=null")) == (1, 1, 1)


def test_another_method_may_be_run_on_a_sweep_written_for_one(plan, planner):
    text = P2A.replace("}", ", method.rank: 4}") + "grid: {method.alpha: [0, 1]}"
    assert counts(plan(text, "method.name=prototype")) == (1, 0, 1)
    assert column(plan(text, "method.name=prototype,p2a"), "method.rank") == [None, 4, 4]
    assert counts(planner.plan("costep/prompt-length", ["method.name=l2p"])) == (1, 3, 3)
    bundles = (
        "base: {method.rank: 4}\ngrid: {v: {a: {method.name: p2a}, b: {method.name: prototype}}}"
    )
    assert counts(plan(bundles, "v=b")) == (1, 0, 1)


def test_choosing_another_method_still_finds_mistakes(plan):
    with pytest.raises(InputError, match=r"^sweep.yaml:2: prototype has no setting method.aplha"):
        plan(P2A + "grid: {method.aplha: [0]}", "method.name=prototype")
    with pytest.raises(InputError, match=r"^command line: prototype has no setting method.alpha"):
        plan(P2A, "method.name=prototype", "method.alpha=1")


def test_timing_can_be_turned_off(planner):
    assert planner.plan("costep/diffusion-steps", ["eval.timing=false"]).table.metric == [
        "accuracy"
    ]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("method.aplha=1", "no setting method.aplha. Did you mean method.alpha?"),
        ("method.aplha=null", "no setting method.aplha. Did you mean method.alpha?"),
        ("seed=1", "no setting seed. Did you mean seeds?"),
        ("varient=P2A", "no setting varient. Did you mean variant?"),
        ("variant=Best", "variant has no Best. It has OSC only, P2A, Frozen."),
        ("train.lr=fast", 'train.lr is "fast", but should be a number.'),
        ("train.lr=[1", "this is not valid YAML"),
        ("table.row=variant", "table has no part row. Did you mean rows?"),
    ],
)
def test_a_faulty_override_is_named(override, message, plan):
    with pytest.raises(InputError, match=f"^command line.*{re.escape(message)}"):
        plan(EXAMPLE, override)


def test_where_keeps_cells_and_just_their_steps(plan):
    found = plan(EXAMPLE, where=["variant=P2A,Frozen", "eval.ways=6", "seed=1"])
    assert found.axes == {"variant": ["P2A", "Frozen"], "eval.ways": [6]}
    assert (found.seeds, counts(found)) == ([1], (2, 1, 2))
    assert [run.cell for run in found.runs] == [0, 1]
    assert found.steps.keys() < plan(EXAMPLE).steps.keys()


@pytest.mark.parametrize(
    ("negated", "same"),
    [
        (["eval.ways!=5,7,8,9"], ["eval.ways=6,10"]),
        (["eval.ways != 5", "eval.ways!=7,8,9"], ["eval.ways=6,10"]),
        (["method.alpha!=0"], ["method.alpha=0.1,null"]),
        (["method.alpha!=0,null"], ["method.alpha=0.1"]),
        (['variant!="OSC only"'], ["method.alpha=0.1,null"]),
        (["variant=P2A", "method.alpha!=0"], ["variant=P2A"]),
    ],
)
def test_a_negated_condition_keeps_the_other_cells(negated, same, plan):
    found, expected = plan(EXAMPLE, where=negated), plan(EXAMPLE, where=same)
    assert (found.cells, found.runs) == (expected.cells, expected.runs)


def test_where_looks_at_settings_that_are_no_axis(plan):
    assert plan(EXAMPLE, where=["method.alpha=0"]).axes["variant"] == ["OSC only"]


@pytest.mark.parametrize(
    ("values", "methods", "noted"),
    [
        ("6", ["costep"], True),
        ("null", ["nearest_mean"], False),
        ("6,null", ["nearest_mean", "costep"], False),
    ],
)
def test_where_keeps_a_cell_without_the_key_only_when_asked(values, methods, noted, planner):
    found = planner.plan("costep/prompt-length", where=[f"method.prompt_length={values}"])
    assert column(found, "method.name") == methods
    assert any("Add ,null" in note for note in found.notes) == noted


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("eval.way=5", "no cell of sweep.yaml has eval.way. Did you mean eval.ways?"),
        ("eval.way=null", "no cell of sweep.yaml has eval.way."),
        ("eval.ways=5,11", "has 11. eval.ways is 5, 6, 7, 8, 9, 10."),
        ("method.alpha=3", "has 3. method.alpha is 0.0, 0.1, null."),
        ("eval.ways!=11", "has 11. eval.ways is 5, 6, 7, 8, 9, 10."),
        ("eval.ways!=5,6,7,8,9,10", "leaves no cell of sweep.yaml."),
        ("eval.ways", "should have the form KEY=VALUE"),
    ],
)
def test_a_condition_that_matches_nothing_is_a_mistake(condition, message, plan):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(EXAMPLE, where=[condition])


def test_a_name_with_a_comma_is_offered_in_the_quotes_that_select_it(plan):
    sweep = EXAMPLE.replace("OSC only", "P2A, no negatives")
    offered = '"P2A, no negatives", P2A, Frozen'
    with pytest.raises(InputError, match=offered):
        plan(sweep, where=["variant=P2A, no negatives"])
    with pytest.raises(InputError, match=offered):
        plan(sweep, "variant=P2A, no negatives")
    found = plan(sweep, where=['variant="P2A, no negatives"'])
    assert found.axes["variant"] == ["P2A, no negatives"]
