import json
import re

import pytest

from tests.planning.sweeps import EXAMPLE, P2A, column, counts, write
from vcl.data.catalog import open_dataset
from vcl.errors import InputError
from vcl.store.files import Files

NEGATIVES = {level: [f"{level} {n}" for n in range(3)] for level in ("easy", "medium", "hard")}


@pytest.fixture
def child(plan, tmp_path):
    """Plans a text that extends the example."""
    write(tmp_path, EXAMPLE, "parent.yaml")
    return lambda text, *overrides: plan(f"extends: parent.yaml\n{text}", *overrides)


def test_extending_alone_changes_nothing(child, plan):
    assert child("") == plan(EXAMPLE)


def test_mappings_merge_and_lists_are_replaced(child):
    found = child(
        "base: {train: {epochs: 3}}\nseeds: [7]\ntable: {columns: null}\n"
        "grid: {eval.ways: [6], variant: {P2A: {method.rank: 4}, New: {method.name: clip_fsar}}}"
    )
    assert found.axes == {"variant": ["OSC only", "P2A", "Frozen", "New"], "eval.ways": [6]}
    merged = found.cells[1].settings
    assert [merged[it] for it in ("method.alpha", "method.rank", "train.epochs")] == [0.1, 4, 3]
    assert (merged["data.name"], found.seeds) == ("hmdb51", [7])
    assert (found.table.rows, found.table.columns) == (["eval.ways"], [])


def test_a_childs_base_outranks_inherited_rules_and_axes(child):
    assert column(child("base: {data.name: ssv2-small}"), "train.episodes")[0] == 12000
    found = child("base: {data.name: ssv2-small, train.episodes: 5, eval.ways: 7}")
    assert column(found, "train.episodes") == [5, 5, None]
    assert (column(found, "eval.ways"), found.table.rows) == ([7, 7, 7], [])


def test_null_removes(child):
    assert child("grid: {variant: {Frozen: null}}").axes["variant"] == ["OSC only", "P2A"]
    assert list(child("grid: {eval.ways: null}").axes) == ["variant"]
    assert counts(child("grid: null\nseeds: null\nbase: {method.name: p2a}")) == (1, 1, 1)
    assert child("table: null").table.rows == []
    assert column(child("base: {data.name: null}"), "data.name")[0] == "shapes"
    for removal in ("base: {data.name: ssv2-full, train.episodes: null}", "rules: null"):
        assert column(child(removal, "data.name=ssv2-full"), "train.episodes")[0] == 2000


def test_an_inherited_key_may_go_unused_but_not_misspelt(plan, tmp_path):
    text = "extends: parent.yaml\nbase: {method.name: prototype}"
    write(tmp_path, "base: {method.name: p2a, method.alpha: 1}", "parent.yaml")
    assert counts(plan(text)) == (1, 0, 1)
    write(tmp_path, "base: {method.name: p2a, method.aplha: 1}", "parent.yaml")
    with pytest.raises(InputError, match=r"^parent.yaml:1: prototype has no setting method.aplha"):
        plan(text)


def test_of_several_extended_files_the_later_wins(plan, tmp_path):
    write(tmp_path, "base: {data.frames: 2, method.rank: 3}", "a.yaml")
    write(tmp_path, "base: {data.frames: 4}", "b.yaml")
    found = plan("extends: [p2a/ways, a.yaml, b.yaml]")
    assert set(column(found, "data.frames")) == {4}
    assert set(column(found, "method.rank")) == {None, 3}


@pytest.mark.parametrize("root", ["folder", "memory"])
def test_files_are_relative_to_the_file_that_names_them(root, planner, tmp_path):
    files = Files(tmp_path if root == "folder" else f"memory://{tmp_path.name}")
    texts = open_dataset(planner.store, "hmdb51").texts.values()
    files.write("common/words.json", json.dumps(dict.fromkeys(texts, NEGATIVES)).encode())
    files.write("common/base.yaml", P2A.replace("}", ", method.negatives: words.json}").encode())
    files.write("own/sweep.yaml", b"extends: ../common/base.yaml")
    found = planner.plan(f"{files.url}/own/sweep.yaml")
    assert column(found, "method.negatives") == [f"{files.url}/common/words.json"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: p2a/alhpa", "sweep.yaml:1: extends p2a/alhpa, which is no file or shipped"),
        ("extends: ./sweep.yaml", "sweep.yaml:1: extends ./sweep.yaml, which leads back"),
        ("extends: p2a/ways\ngrid: {eval.way: null}", "has no values. Did you mean eval.ways?"),
        (
            "extends: p2a/ways\nbase: {eval.way: null}",
            "no setting eval.way. Did you mean eval.ways",
        ),
        ("extends: p2a/components\ngrid: {variant: {LoRa: null}}", "Did you mean LoRA?"),
    ],
)
def test_a_fault_is_named(text, message, plan):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(text)


@pytest.mark.timeout(30)
def test_files_that_each_extend_the_next_twice_are_refused(plan, tmp_path):
    for depth in range(40):
        write(tmp_path, f"extends: [{depth + 1}.yaml, {depth + 1}.yaml]", f"{depth}.yaml")
    write(tmp_path, P2A, "40.yaml")
    with pytest.raises(InputError, match="may extend 100 files in all"):
        plan("extends: 0.yaml")
