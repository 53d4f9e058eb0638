"""The CUDA path. These tests skip without a GPU."""

import open_clip
import pytest
import safetensors.torch
import torch

from tests.cells import PAPERS, weights_of
from tests.methods.harness import plan_of, run_here, train_and_evaluate
from tests.methods.test_contract import SPECS, cell, each

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("zero_stage", [0, 2])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("method", PAPERS)
def test_a_paper_trains_and_evaluates_on_the_gpu(method, precision, zero_stage, new_store):
    settings = PAPERS[method] | {"train.precision": precision, "resources.zero_stage": zero_stage}
    # fp16 spends its first updates on finding a loss scale.
    store, settings = new_store(), settings | {"train.epochs": 12}
    torch.cuda.reset_peak_memory_stats()
    outcome = train_and_evaluate(store, settings)
    assert torch.cuda.max_memory_allocated() > 10**6
    assert outcome.metrics["accuracy"] > 45
    if method == "p2a":
        assert outcome.method.state()["image_blocks.3.up"].any()
    assert all(
        it.isfinite().all() for it in weights_of(store, plan_of(store, settings))[-1].values()
    )


@each(SPECS)
def test_every_method_beats_chance_on_the_gpu(spec, new_store):
    torch.cuda.reset_peak_memory_stats()
    assert train_and_evaluate(new_store(), cell(spec)).metrics["accuracy"] > 45
    assert torch.cuda.max_memory_allocated() > 10**6


@pytest.mark.parametrize("method", ["p2a", "clip_fsar"])
def test_five_way_five_shot_at_sixteen_frames_fits_24_gb(method, store, tmp_path):
    weights = tmp_path / "random.safetensors"
    clip = open_clip.create_model("ViT-B-16-quickgelu")
    safetensors.torch.save_file(clip.state_dict(), weights)
    settings = {
        **{
            "method.name": method,
            "backbone.name": "clip-vit-b16",
            "backbone.weights": str(weights),
        },
        **{"data.frames": 16, "train.shots": 5, "train.epochs": 1, "train.episodes": 4},
        **{"eval.episodes": 2, "resources.activation_checkpointing": True},
    }
    torch.cuda.reset_peak_memory_stats()
    run_here(store, plan_of(store, settings))
    assert torch.cuda.max_memory_reserved() < 22 * 2**30
