"""What a variant overrides takes effect in its training, or the variant is refused."""

from pathlib import Path

import pytest
import torch

import vcl
from tests.cells import CELLS, COSTEP, TWO_WAYS
from tests.methods.harness import DEFAULTS, statuses
from vcl.methods.registry import shipped_specs

pytestmark = pytest.mark.usefixtures("without_ray")

VARIANT = """
from dataclasses import replace

import torch

import vcl

BASE = vcl.method_spec("{base}")


class Variant(BASE.model_class):
    {members}


SPEC = replace(BASE, name="variant", model="Variant")
"""
OVERRIDE = """def {hook}(self, *arguments):
        raise vcl.InputError("It was called.")"""
HOOKS = {"few_shot": ["encode", "prototypes", "queries", "score"], "class_incremental": ["predict"]}
HOOKS["classification"] = HOOKS["class_incremental"]
REFUSED = {"costep": ["predict"], "pivot": ["predict"], "essential": ["predict"]}
REFUSED["whitened_prototype"] = ["prototypes", "queries", "score"]


@pytest.fixture(autouse=True)
def store(new_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VCL_STORE", new_store().url)


def sweep_of(base, members, settings=None):
    Path("variant.py").write_text(VARIANT.format(base=base, members=members))
    cell = COSTEP if base == "costep" else CELLS[vcl.method_spec(base).protocol]
    cell = cell | TWO_WAYS if base.endswith("prototype") else cell
    own = {"method.name": "variant", "train.epochs": 1} | (settings or {})
    return {"base": DEFAULTS | cell | own, "code": "variant.py"}


@pytest.mark.parametrize(
    ("base", "hook"),
    [
        (spec.name, hook)
        for spec in shipped_specs()
        if spec.trained
        for hook in HOOKS[spec.protocol]
    ],
)
def test_training_calls_each_override_or_refuses_it(base, hook):
    sweep = sweep_of(base, OVERRIDE.format(hook=hook))
    refused = hook in REFUSED.get(base, [])
    with pytest.raises(vcl.InputError, match="does not call it" if refused else "It was called"):
        vcl.run(sweep)
    assert statuses(sweep) == ["failed", "missing"]


def test_p2as_text_reading_refuses_what_it_does_not_call():
    with pytest.raises(vcl.InputError, match=r"write test_only = \['score'\] in its class"):
        vcl.run(
            sweep_of(
                "p2a",
                OVERRIDE.format(hook="score"),
                {"method.reading": "text", "eval.scoring": "text"},
            )
        )


def test_a_variant_may_say_that_it_changes_only_the_test():
    sweep = sweep_of("pivot", f"test_only = ['predict']\n    {OVERRIDE.format(hook='predict')}")
    with pytest.raises(vcl.InputError, match="It was called"):
        vcl.run(sweep)
    assert statuses(sweep) == ["done", "failed"]


@pytest.mark.parametrize(("base", "hook"), [("l2p", "predict"), ("clip_fsar", "prototypes")])
def test_an_override_that_changes_nothing_trains_the_shipped_weights(base, hook):
    members = f"def {hook}(self, *arguments): return super().{hook}(*arguments)"
    runs = vcl.run(sweep_of(base, members), f"method.name={base},variant")
    shipped, variant = (vcl.load(each, code="variant.py").state() for each in runs["train_id"])
    torch.testing.assert_close(variant, shipped, atol=1e-4, rtol=1e-3)


def test_a_new_parameter_that_no_stage_trains_is_refused():
    members = """def __init__(self, context):
        super().__init__(context)
        self.gain = torch.nn.Parameter(torch.ones(1))"""
    with pytest.raises(vcl.InputError, match="No stage of variant trains its parameter gain"):
        vcl.run(sweep_of("finetune", members))


@pytest.mark.parametrize(
    ("base", "hook"), [("nearest_mean", "stages"), ("prototype", "begin_task")]
)
def test_a_variant_of_an_untrained_method_cannot_train_unawares(base, hook):
    with pytest.raises(vcl.InputError, match=f"defines {hook}, .* Set trained=True"):
        vcl.run(sweep_of(base, OVERRIDE.format(hook=hook)))
