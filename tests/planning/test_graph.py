import re
from pathlib import Path

import pytest

from tests.planning.sweeps import EXAMPLE, P2A, column, counts, ids
from vcl.driver.queue import count_steps
from vcl.errors import InputError
from vcl.planning.shipped import shipped_names

PAGE = Path(__file__).parents[2] / "docs" / "sweeps.md"
CHAIN = """
base:
  protocol: cross_dataset
  method.name: p2a
  tasks: {sequence: [ssv2-small, hmdb51], held_out: [ssv2-full]}
rules: [{when: {data.name: ssv2-small}, set: {train.episodes: 12000}}]
"""


def test_the_example_needs_6_trainings_and_54_evaluations_with_no_data(plan):
    found = plan(EXAMPLE)
    assert (counts(found), found.absent_datasets) == ((18, 6, 54), ["hmdb51"])
    order = list(found.steps)
    for run in found.runs:
        evaluation = found.steps[run.evaluations[0].id]
        assert run.train_ids == ([evaluation.parent] if evaluation.parent else [])
        assert all(order.index(parent) < order.index(evaluation.id) for parent in run.train_ids)


def test_the_pages_example_needs_what_the_page_says(plan):
    example = re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    cells, trainings, evaluations = counts(plan(example))
    assert f"{cells} cells, {trainings} trainings and {evaluations} eval" in PAGE.read_text()


# The others are on real clips, which must be added first.
@pytest.mark.parametrize("name", shipped_names())
def test_every_shipped_sweep_plans_with_no_data(name, planner):
    found = planner.plan(name)
    assert found.description
    assert found.cells or found.search
    assert bool(found.absent_datasets) == name.startswith(("p2a/", "costep/"))


@pytest.mark.parametrize("paper", ["p2a", "costep"])
def test_a_papers_page_names_all_its_sweeps(paper):
    page = PAGE.with_stem(paper).read_text()
    names = [name for name in shipped_names() if name.startswith(f"{paper}/")]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_three_tables_share_their_trainings(planner):
    def count(*sweeps):
        counted = count_steps(planner.plan_all([*sweeps, "seeds=0"]), planner)
        return counted["cells"], counted["train"]["total"]

    assert count("p2a/frames", "p2a/ways", "p2a/alpha") == (38, 25)
    assert count("p2a/frames", "p2a/alpha") == (26, 25)


def test_prompt_samples_add_no_training(planner):
    found = planner.plan("costep/samples", ["seeds=0"])
    assert column(found, "eval.prompt_samples") == [None, 1, 5, 10, 20]
    assert counts(found) == (5, 1, 5)


@pytest.mark.parametrize(
    ("before", "after", "trainings", "evaluations"),
    [("eval.ways=5,6", "eval.ways=4,5,6", 0, 9), ("method.rank=1,2", "method.rank=1,3,2", 6, 36)],
)
def test_a_new_grid_value_adds_only_its_own_steps(before, after, trainings, evaluations, plan):
    old, new = plan(EXAMPLE, before), plan(EXAMPLE, after)
    assert old.steps.keys() < new.steps.keys()
    assert len(ids(new, "train") - ids(old, "train")) == trainings
    assert len(ids(new, "evaluate") - ids(old, "evaluate")) == evaluations


def test_a_chain_starts_with_the_standalone_training(plan):
    chain = plan(CHAIN)
    first, second = chain.runs[0].train_ids
    alone = plan(P2A, "data.name=ssv2-small", "train.episodes=12000")
    assert alone.runs[0].train_ids == [first]
    assert alone.steps.keys() < chain.steps.keys()
    assert chain.steps[second].parent == first
    assert chain.steps[second].settings["train.episodes"] == 2000
    assert second not in plan(P2A).steps


def test_a_chain_scores_every_data_set_after_every_stage(plan):
    chain = plan(CHAIN)
    [run] = chain.runs
    steps = [(it.stage, chain.steps[it.id]) for it in run.evaluations]
    assert [(stage, step.dataset, step.parent) for stage, step in steps] == [
        (None, "hmdb51", None),
        *(
            (stage, name, parent)
            for stage, parent in enumerate(run.train_ids)
            for name in ("ssv2-full", "ssv2-small", "hmdb51")
        ),
    ]
    assert [run.evaluations[0].id] == list(plan(P2A, "method.name=prototype").steps)
    assert chain.notes[0].startswith("9 test classes of ssv2-full are training classes of ssv2-sm")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("eval.timing=true", "eval.timing does not go with cross_dataset."),
        ("tasks.sequence=[]", "cross_dataset needs tasks.sequence"),
        ("tasks.sequence=[hmdb51,hmdb51]", "No data set may appear twice"),
        ("tasks.held_out=[ucf110]", "has no data set ucf110."),
        ("tasks.sequence=hmdb51,ucf101", "should be a list, as in [a, b]."),
        ("data.name=hmdb51", "It belongs to another protocol"),
    ],
)
def test_a_faulty_chain_is_refused(override, message, plan):
    with pytest.raises(InputError, match=f"^command line: .*{re.escape(message)}"):
        plan(CHAIN, override)
