import re

import pytest

from tests.data.datasets import grid, stored
from tests.planning.sweeps import COSTEP, EXAMPLE, P2A, column, counts
from vcl.errors import InputError


def test_dotted_and_nested_keys_mean_the_same(plan):
    nested = "base: {method: {name: p2a}, data: {name: hmdb51}}\ngrid: {method: {rank: [1, 2]}}"
    assert plan(nested) == plan(P2A + "grid: {method.rank: [1, 2]}")


def test_a_grid_is_the_product_of_its_axes_in_the_files_order(plan):
    found = plan(P2A + "grid: {data.frames: [4, 2], method.rank: [1, 3]}")
    assert [tuple(cell.axes.values()) for cell in found.cells] == [(4, 1), (4, 3), (2, 1), (2, 3)]
    assert (column(found, "data.frames"), found.seeds) == ([4, 4, 2, 2], [0])


def test_defaults_follow_the_method_the_backbone_and_training(plan):
    found = plan("base: {train.ways: 7, train.shots: 3}\ngrid: {method.name: [p2a, clip_fsar]}")
    assert column(found, "train.lr") == [1e-4, 1e-5]
    assert (column(found, "eval.ways"), column(found, "eval.shots")) == ([7, 7], [3, 3])
    large = plan(P2A, "backbone.name=ViT-L-14-336-quickgelu", "backbone.weights=openai")
    assert column(large, "data.size") == [336]


def test_a_baseline_without_the_key_is_one_cell(plan):
    grid = "grid: {method.name: [nearest_mean, costep], method.prompt_length: [2, 6]}"
    found = plan("base: {data.name: ucf101}\n" + grid)
    assert [tuple(cell.axes.values()) for cell in found.cells] == [
        ("nearest_mean", None),
        ("costep", 2),
        ("costep", 6),
    ]


def test_an_untrained_method_accepts_training_settings_and_ignores_them(plan):
    found = plan(
        "base: {method.name: prototype}\ngrid: {train.lr: [1, 2]}\ntable: {rows: train.lr}"
    )
    assert (counts(found), found.axes, column(found, "train.lr")) == ((1, 0, 1), {}, [None])


def test_base_is_under_rules_and_rules_are_under_the_grid(plan):
    found = plan("""
        base: {method.name: p2a, train.epochs: 1}
        rules:
          - {when: {data.frames: [2, 4]}, set: {train.epochs: 2}}
          - {when: {data.frames: 4}, set: {train.epochs: 3}}
        grid:
          variant:
            base: {}
            rule: {data.frames: 2}
            later rule: {data.frames: 4}
            grid: {data.frames: 4, train.epochs: 4}
    """)
    assert column(found, "train.epochs") == [1, 2, 3, 4]


def test_a_rule_sees_defaults_and_what_other_rules_set(plan):
    rules = """rules:
      - {when: {method.rank: 7}, set: {train.epochs: 3}}
      - {when: {data.frames: 8}, set: {method.rank: 7}}"""
    assert column(plan(P2A + rules), "train.epochs") == [3]


def test_a_rule_about_a_data_set_holds_for_its_versions(plan, store):
    stored(store, "mine", grid("abcde", 2), class_split={"test": list("abcde")})
    text = """
        base: {method.name: prototype, data.name: mine@1}
        rules: [{when: {data.name: mine}, set: {data.frames: 2}}]"""
    assert column(plan(text), "data.frames") == [2]


def test_a_rule_finds_a_bundle_whose_name_reads_as_a_number(plan):
    found = plan(
        P2A + "rules: [{when: {shots: 5}, set: {train.epochs: 3}}]\n"
        "grid: {shots: {1: {train.shots: 1}, 5: {train.shots: 5}}}"
    )
    assert column(found, "train.epochs") == [10, 3]


@pytest.mark.parametrize("lengths", ["[2, 6]", "[6, 2]"])
def test_a_rule_passes_over_a_cell_that_lacks_its_key(lengths, plan):
    found = plan(f"""
        base: {{data.name: ucf101}}
        rules: [{{when: {{method.prompt_length: 2}}, set: {{data.frames: 4}}}}]
        grid: {{method.name: [nearest_mean, costep], method.prompt_length: {lengths}}}""")
    frames = zip(column(found, "method.prompt_length"), column(found, "data.frames"), strict=True)
    assert dict(frames) == {None: 8, 2: 4, 6: 8}


def test_a_rule_about_an_unknown_data_set_is_noted(plan):
    [note] = plan(P2A + "rules: [{when: {data.name: hmbd51}, set: {train.epochs: 3}}]").notes
    assert note.startswith("sweep.yaml:2: this rule cannot apply.")
    assert note.endswith("Did you mean hmdb51?")
    assert plan(EXAMPLE).notes == []


def test_the_tasks_are_noted(plan):
    found = plan(COSTEP, "data.name=ssv2", "tasks.base_classes=84", "tasks.count=9")
    assert found.notes == ["Tasks of ssv2: 84 + 9×10 classes"]


TWO_AXES = "grid:\n  a: {x: {method.rank: 1}}\n  method.rank: [2]"
HUNDRED = list(range(2, 102))
FAULTS = {
    "grid: {method.aplha: [0]}": ":2: p2a has no setting method.aplha. Did you mean method.alpha?",
    "grid: {alpha: [0]}": ":2: p2a has no setting alpha. Did you mean method.alpha?",
    "grid: {tasks.count: [2]}": ":2: p2a has no setting tasks.count. It belongs to another",
    "grid: {v: {a: {method.name: prototype, method.rank: 1}, b: {}}}": "prototype has no setting",
    "grid: {method.name: [p2b]}": ":2: There is no method p2b.",
    "grid: {protocol: [class_incremental]}": ":2: protocol is class_incremental, but p2a runs",
    "grid: {method.rank: []}": ":2: the axis method.rank has no values.",
    "grid:\n  method.rank:": ":3: the axis method.rank has no values. List them",
    "grid:\n  v:\n    plain:\n    wide: {method.rank: 8}": ":4: the bundle plain of v is empty.",
    "grid: {method.alpha: [1, 1.0]}": ":2: the axis method.alpha has 1.0 twice.",
    "grid: {seed: [0, 1]}": ":2: seed cannot name an axis. List seeds under `seeds`.",
    "grid: {accuracy: {a: {}}}": ":2: accuracy cannot name an axis.",
    TWO_AXES: ":4: the axes a and method.rank both set method.rank.",
    f"grid: {{method.rank: {HUNDRED}, train.epochs: {HUNDRED}, data.frames: {HUNDRED}}}": (
        "has 1,000,000 cells. The limit is 100,000."
    ),
    "grid: {data.size: [100]}": ":2: data.size is 100, but clip-vit-b16 cuts",
    "grid: {resources.gpus: [2]}": ":2: resources.gpus is 2, but a worker uses one GPU",
    "grid: {train.ways: [11]}": ":2: eval.ways is 11, but hmdb51 has 10 test classes.",
    "grid: {data.name: [ssv2-small], train.flip: [true]}": ":2: train.flip is on",
    "grids: {}": ":2: a sweep has no block grids. Did you mean grid?",
    "train: {lr: 1}": ":2: a sweep has no block train. Settings go under `base`.",
    "grid:\n  method.rank:[1]": ":2: grid should be a mapping of keys to values. Put a space",
    "seeds: [0, 0]": ":2: seeds is [0, 0], but should be distinct whole numbers",
    "seeds: [-1]": ":2: seeds is [-1]",
    "rules: [{if: {}, set: {}}]": ":2: a rule has `when` and `set`",
    "rules: [{when: {data.frams: 8}, set: {}}]": ":2: p2a has no setting data.frams.",
    "rules: [{when: {data.frames: 1}, set: {train.lrr: 1}}]": ":2: p2a has no setting train.lrr.",
    "rules: [{when: {method.name: p2aa}, set: {}}]": "which is no method.name. Did you mean p2a?",
    "rules: [{when: {v: c}, set: {}}]\ngrid: {v: {a: {}}}": ":2: this rule is about c, which is no",
    "rules: [{when: {data.frames: 8}, set: {data.frames: 4}}]": ":2: this rule undoes its own",
    "table: {rows: method.rank}": ":2: table.rows names method.rank, which is no axis.",
    "table: {row: a}": ":2: table has no part row. Did you mean rows?",
    "table: {metric: acuracy}": "which is no metric. Did you mean accuracy?",
    "table: {metric: forgetting}": "which needs the protocol class_incremental.",
    "table: {metric: train_batch_seconds}": "which needs eval.timing: true.",
    "published: [{source: a, metric: accuracy, when: {}, value: 1}]": ":2: a published figure must",
}


@pytest.mark.parametrize("text", FAULTS, ids=lambda text: text[:45])
def test_a_fault_is_named_with_its_place(text, plan):
    with pytest.raises(InputError, match=f"^sweep.yaml.*{re.escape(FAULTS[text])}"):
        plan(P2A + text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a sweep"),
        ("seeds: [0]", "has no `base` block"),
        ("base: {method: p2a}", "sets no method.name. It sets method."),
        ("base:\n  method.name: p2a\n  method: {name: p2a}", ":3: method.name is given twice"),
        ("base:\n  method.name: p2a\n  data.frams:", ":3: p2a has no setting data.frams."),
    ],
)
def test_a_faulty_base_is_named(text, message, plan):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(text)
