"""A training that reuses another's stage ends with the same bits as one that computes it."""

from collections import Counter

import pytest
import torch

from tests.cells import COSTEP, outcomes_of, weights_of
from tests.methods.harness import plan_of, run_here
from vcl.methods.costep.settings import DIFFUSION_SETTINGS
from vcl.training.engine import Engine

CELL = COSTEP | {"train.epochs": 2, "method.classifier_init": "random"}
OTHER_UNET = {
    "diffusion_steps": 5,
    "diffusion_updates": 2,
    "diffusion_batch_size": 3,
    "last_step_share": 0.0,
    "diffusion_lr": 0.01,
    "diffusion_warmup": 0.5,
    "diffusion_target": "noise",
    "noise_schedule": "linear",
    "unet_width": 16,
    "train_samples": 2,
}
SIBLING = CELL | {f"method.{name}": OTHER_UNET[name] for name in DIFFUSION_SETTINGS}
PROMPT_UPDATES_PER_TASK = 2


@pytest.fixture
def prompt_updates(monkeypatch):
    """Runs a cell, and counts the updates of its first stages."""
    counts, update = Counter(), Engine.update

    def counted(engine, *arguments):
        counts[engine._stage.name] += 1
        return update(engine, *arguments)

    def run(store, settings, seed=0):
        counts.clear()
        run_here(store, plan_of(store, settings, seed))
        return counts["prompt"]

    monkeypatch.setattr(Engine, "update", counted)
    return run


def test_other_diffusion_settings_reuse_the_first_stage_unless_damaged(new_store, prompt_updates):
    alone, second = new_store(), new_store()
    assert prompt_updates(alone, CELL) == 2 * PROMPT_UPDATES_PER_TASK
    prompt_updates(second, SIBLING)
    first_task = f"stages/{second.files.names('stages')[0]}"
    content = bytearray(second.files.read(first_task))
    content[len(content) // 2] ^= 1
    second.files.write(first_task, bytes(content))

    assert prompt_updates(second, CELL) == PROMPT_UPDATES_PER_TASK
    plan = plan_of(alone, CELL)
    torch.testing.assert_close(weights_of(second, plan), weights_of(alone, plan), atol=0, rtol=0)
    assert outcomes_of(second, plan) == outcomes_of(alone, plan)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("both", "second", "seed"),
    [
        ({}, {}, 1),
        ({}, {"train.lr": 0.1}, 0),
        ({}, {"method.memory_per_class": 2}, 0),
        ({}, {"method.prompt_init": "random"}, 0),
        ({"method.mask_logits": False}, {}, 0),
        ({"method.replay_classifier": True}, {}, 0),
        ({"method.temporal": "transformer"}, {}, 0),
    ],
)
def test_a_stage_that_may_differ_is_computed(both, second, seed, new_store, prompt_updates):
    store = new_store()
    prompt_updates(store, SIBLING | both)
    assert prompt_updates(store, CELL | both | second, seed) == 2 * PROMPT_UPDATES_PER_TASK
