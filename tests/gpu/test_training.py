"""Every method and way of running on a GPU."""

import pytest
import torch

import vcl
from tests.cells import P2A, PAPERS, weights_of
from tests.gpu.conftest import peak_gibibytes, waits_forbidden
from tests.methods.harness import plan_of, run_here, train_and_evaluate, train_only
from tests.methods.test_contract import SPECS, cell, each
from vcl.training.engine import Engine
from vcl.worker.gpu import memory_budget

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
def test_five_way_five_shot_at_sixteen_frames_fits_24_gb(method, store, vit_b16):
    settings = {
        **{"method.name": method, **vit_b16},
        **{"data.frames": 16, "train.shots": 5, "train.epochs": 1, "train.episodes": 4},
        **{"eval.episodes": 2, "resources.activation_checkpointing": True},
    }
    run_here(store, plan := plan_of(store, settings))
    assert peak_gibibytes(store, plan) < 22


def test_a_step_recomputes_only_the_blocks_that_do_not_fit(store, vit_b16, monkeypatch):
    """With all of its activations kept, this episode would not fit."""
    settings = vit_b16 | {"method.name": "clip_fsar", "data.frames": 8, "eval.episodes": 2}
    settings |= {"train.epochs": 1, "train.episodes": 4, "train.batch_size": 2}
    share = 14 * 2**30 / torch.cuda.mem_get_info()[1]
    monkeypatch.setattr("vcl.worker.opening.memory_budget", lambda _: memory_budget(share))
    run_here(store, plan := plan_of(store, settings))
    assert 9 < peak_gibibytes(store, plan) < 14


def test_the_host_never_waits_for_the_card_within_a_micro_batch(new_store, monkeypatch):
    store, settings, accumulate = new_store(), P2A | {"train.epochs": 3}, Engine._accumulate

    def without_waiting(engine, micro_batch):
        # The first pass fills the caches of texts and tokens.
        accumulate(engine, micro_batch)
        with waits_forbidden():
            return accumulate(engine, micro_batch)

    monkeypatch.setattr(Engine, "_accumulate", without_waiting)
    train_only(store, settings)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("method", PAPERS)
def test_a_lower_precision_scores_nearly_as_fp32_does(method, precision, new_store):
    store = new_store()
    exact, lowered = (
        train_and_evaluate(store, PAPERS[method] | {"eval.precision": each}).metrics["accuracy"]
        for each in ("fp32", precision)
    )
    assert lowered == pytest.approx(exact, abs=9)


def losses(store, settings):
    curves = train_and_evaluate(store, P2A | settings).tables["curves"]
    return curves.filter(name="loss")["value"].to_list()


def test_compiled_blocks_train_as_plain_ones_do(new_store):
    exact = {"train.precision": "fp32", "method.adapter_dropout": 0}
    plain, compiled = (
        losses(new_store(), exact | {"resources.compile": on}) for on in (False, True)
    )
    assert compiled == pytest.approx(plain, rel=0.02)


def test_batches_loaded_in_the_background_do_not_depend_on_the_cache(
    new_store, tmp_path, monkeypatch
):
    """A pinned buffer that is refilled before its copy ends would show as another loss."""
    monkeypatch.setenv("VCL_CACHE", str(tmp_path))
    cold, warm = (losses(new_store(), {"train.precision": "fp32"}) for _ in range(2))
    assert warm == pytest.approx(cold, rel=0.01)


def test_a_sweep_through_ray_shares_the_card(new_store):
    pytest.importorskip("ray.tune")
    store, base = new_store(), P2A | {"backbone.name": "tiny", "data.name": "shapes"}
    results = vcl.run({"base": base | {"resources.gpus": 0.5}, "seeds": [0, 1]}, store=store.url)
    assert results["accuracy"].min() > 45
    for train_id in results["train_id"]:
        assert torch.cuda.get_device_name() in str(vcl.explain(train_id, store=store.url))
