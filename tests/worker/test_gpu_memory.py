"""Steps fit their device by themselves, and a GPU that cannot work is explained."""

import subprocess
import sys

import pytest
import torch

import vcl
from tests.cells import P2A, weights_of
from tests.command import write_sweep
from tests.methods.harness import plan_of, run_here
from vcl.backbones.loading import load_backbone
from vcl.backbones.memory_budget import MemoryBudget
from vcl.config.settings import BackboneSettings
from vcl.methods.p2a.model import P2A as Model
from vcl.store.store import Store
from vcl.worker.gpu import fix_for

SHORT = P2A | {"train.episodes": 3, "eval.episodes": 2}


@pytest.fixture
def attempts(monkeypatch):
    """P2A's second epoch runs out of memory, unless it is checkpointed and not of rank 3."""
    loss, seen = Model.loss, []

    def limited(method, episodes):
        seen.append((episodes.epoch, method.backbone.image.checkpointing))
        if episodes.epoch and (not seen[-1][1] or method.settings.rank == 3):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return loss(method, episodes)

    monkeypatch.setattr(Model, "loss", limited)
    return seen


def test_out_of_memory_resumes_with_checkpointing_to_the_same_weights(store, tmp_path, request):
    plain, plan = Store(tmp_path / "plain"), plan_of(store, SHORT)
    run_here(plain, plan)
    seen = request.getfixturevalue("attempts")
    assert {it.status for it in run_here(store, plan).values()} == {"done"}
    assert seen == [*[(0, False)] * 3, (1, False), *[(1, True)] * 3]
    torch.testing.assert_close(weights_of(store, plan), weights_of(plain, plan), atol=0, rtol=0)
    assert not store.files.names("failures")


@pytest.mark.parametrize(
    ("settings", "tried"),
    [({"method.rank": 3}, [False, True]), ({"resources.activation_checkpointing": False}, [False])],
)
def test_it_is_retried_once_and_never_against_the_sweep(settings, tried, store, attempts):
    with pytest.raises(torch.OutOfMemoryError):
        run_here(store, plan_of(store, SHORT | settings))
    assert [checkpointing for epoch, checkpointing in attempts if epoch] == tried


def test_a_budget_recomputes_the_blocks_that_it_has_no_room_for(monkeypatch):
    tower, calls = load_backbone(BackboneSettings(name="tiny"), 32).image, []
    in_use = iter([0, 0, GIB := 2**30, GIB])
    monkeypatch.setattr(tower, "checkpointing", MemoryBudget(GIB, lambda: next(in_use)))
    hooks = [
        block.ln_1.register_forward_hook(lambda *_, index=index: calls.append(index))
        for index, block in enumerate(tower.blocks)
    ]
    prompts = torch.randn(1, 2, tower.width, requires_grad=True)
    tower(torch.zeros(1, 32, 32, 3), prompts=prompts).sum().backward()
    for hook in hooks:
        hook.remove()
    assert calls == [0, 1, 2, 3, 3, 2]


@pytest.mark.parametrize(
    ("built_for", "driver", "capability", "fix"),
    [
        (None, (13, 0), None, "Its torch has no CUDA. Install a CUDA wheel"),
        ("13.0", None, None, "finds no driver. Install NVIDIA driver 580 or later"),
        ("13.0", (12, 4), None, "at CUDA 12.4. Install NVIDIA driver 580 or later, or a torch wh"),
        ("12.8", (11, 8), None, "driver 525 or later, or a torch wheel for CUDA 11"),
        ("13.0", (13, 0), (7, 0), "7.5 or higher, but the card has 7.0. Install a torch wheel for"),
        ("12.8", (12, 2), (8, 6), "CUDA 12.8: check the card and the driver with nvidia-smi."),
    ],
)
def test_the_advice_names_the_driver_or_the_wheel(built_for, driver, capability, fix):
    assert fix in fix_for(built_for, driver, capability, ["sm_75", "sm_90a", "compute_120"])


@pytest.mark.slow
def test_a_broken_gpu_stops_a_local_run_before_any_step(store, tmp_path, monkeypatch):
    """Ray is told of a GPU that torch cannot use, as with too old a driver."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    script = (
        "import functools, ray; from vcl.cli.main import main\n"
        "from vcl.tune import gpu_check; gpu_check._has_driver = lambda *device: True\n"
        "ray.init = functools.partial(ray.init, num_gpus=1); main()"
    )
    sweep = write_sweep(tmp_path / "s.yaml", SHORT)
    command = [sys.executable, "-c", script, "run", str(sweep), "--store", store.url]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 2, ran.stderr
    assert "This machine cannot use its GPU" in ran.stderr
    assert set(vcl.status(sweep, store=store.url)["status"]) == {"missing"}
