import re

import pytest

from tests.planning.sweeps import EXAMPLE, P2A, counts, write
from tests.planning.test_registry import CODE
from vcl.driver.planner import Planner
from vcl.errors import InputError
from vcl.methods.registry import CodeFile, Registry
from vcl.planning.stored import store_plan, stored_names, stored_plans


def test_a_stored_sweep_is_exactly_what_ran_and_needs_no_file(plan, planner, store, tmp_path):
    ran = plan(EXAMPLE, "data.frames=4", where=["eval.ways=5,6"])
    name = store_plan(store, ran)
    (tmp_path / "sweep.yaml").unlink()
    assert re.fullmatch("sweep-[0-9a-f]{8}", name)
    assert planner.plan(name) == ran.model_copy(update={"name": name})
    assert counts(planner.plan(name, where=["variant=Frozen"])) == (2, 0, 6)


def test_the_name_follows_the_content(plan, planner, store):
    name = store_plan(store, plan(P2A))
    assert store_plan(store, plan(P2A)) == store_plan(store, planner.plan(name)) == name
    assert store_plan(store, plan(P2A, "method.rank=3")) != name
    assert len(stored_plans(store)) == 2
    assert store_plan(store, planner.plan("p2a/ways")).startswith("p2a-ways-")


def test_a_name_used_again_points_to_the_newest_and_the_older_stay(plan, planner, store):
    for seed in (0, 1, 0):
        store_plan(store, plan(P2A, f"seeds={seed}"), "paper")
        assert planner.plan("paper").seeds == [seed]
    assert stored_names(store) == ["paper"]
    assert [each.seeds for each in stored_plans(store)] == [[0], [1], [0]]


def test_a_stored_sweep_needs_no_plug_in(planner, store, tmp_path):
    with_code = Planner(store, Registry([CodeFile("own.py", CODE)]))
    ran = with_code.plan(write(tmp_path, "base: {method.name: own}"))
    found = planner.plan(store_plan(store, ran))
    assert found.steps == ran.steps


def test_mistakes_with_stored_sweeps_are_named(plan, planner, store):
    store_plan(store, plan(P2A), "paper")
    with pytest.raises(InputError, match="cannot change, so seeds=1 does not apply"):
        planner.plan("paper", ["seeds=1"])
    with pytest.raises(InputError, match=r"Did you mean paper\?"):
        planner.plan("papre")
    with pytest.raises(InputError, match="cannot name a sweep"):
        store_plan(store, plan(P2A), "../paper")
    path = f"sweeps/paper/{store.files.names('sweeps/paper')[0]}"
    store.files.write(path, store.files.read(path)[:40])
    with pytest.raises(InputError, match=r"json.gz is damaged"):
        planner.plan("paper")
