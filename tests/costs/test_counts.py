"""An estimate's counts against those of the whole, real run."""

from itertools import product

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode, flop_registry

import vcl
from tests.backbones.small_models import FAMILIES, save_small
from tests.cells import COSTEP, INCREMENTAL, P2A, weights_of
from tests.costs.measuring import costs_of, encode, figures_of
from tests.methods.harness import plan_of, run_here
from tests.methods.test_contract import SPECS, cell, each
from vcl.costs import replay
from vcl.costs.cards import CARDS, GIB, Card
from vcl.costs.meters import _CONTEXT_BYTES, Counter
from vcl.costs.replay import Replay
from vcl.data.cache import NodeCache

CLIP_FSAR = P2A | {"method.name": "clip_fsar"}
RUNS = {
    "clip_fsar": CLIP_FSAR | {"train.episodes": 4, "data.name": "shapes", "eval.episodes": 600},
    "l2p": INCREMENTAL | {"method.name": "l2p", "method.memory_per_class": 4, "train.epochs": 1},
    "costep": COSTEP | {"train.epochs": 2, "eval.prompt_samples": 2},
    "nearest_mean": {"method.name": "nearest_mean", "data.name": "four-shapes", "tasks.count": 2},
    "ridge": {"method.name": "ridge", "data.name": "four-shapes", "tasks.count": 2},
    "p2a views": P2A | {"train.episodes": 90, "eval.episodes": 600, "eval.views": "2x1"},
    "l2p views": INCREMENTAL | {"method.name": "l2p", "train.epochs": 1, "eval.views": "2x1"},
}


def attention_formulas():
    aten, name = torch.ops.aten, "_scaled_dot_product_flash_attention"
    return {
        getattr(aten, f"{name}_for_cpu{end}"): flop_registry[getattr(aten, name + end)].__wrapped__
        for end in ("", "_backward")
    }


@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[pytest.mark.slow] * (it != "l2p")) for it in RUNS]
)
def test_a_sample_gives_the_flop_and_bytes_of_the_whole_run(name, new_store, tmp_path, monkeypatch):
    store, settings = new_store(), RUNS[name] | {"data.resize": "squash"}
    plan = plan_of(store, settings)
    estimate = figures_of(store, [plan], Counter(None, is_gpu=False))

    with FlopCounterMode(display=False, custom_mapping=attention_formulas()) as real:
        encode(store, plan)
        # The clips that only encoding reads need not stay in the cache.
        monkeypatch.setenv("VCL_CACHE", str(tmp_path))
        run_here(store, plan)
    assert estimate["tflop"] * 1e12 == pytest.approx(real.get_total_flops(), rel=0.05)
    if plan.runs[0].train_ids:
        training, _ = costs_of(store, settings, meter=Counter(None, is_gpu=False))
        saved = sum(it.nbytes for state in weights_of(store, plan) for it in state.values())
        assert training.store_bytes == pytest.approx(saved, rel=0.02)
    if name != "clip_fsar":  # Its few episodes leave most training videos unread.
        entries = NodeCache.default().folder.glob("arrays-1/??/*")
        cached = sum(file.stat().st_size for file in entries)
        assert estimate["cache_gb"] * 1e9 == pytest.approx(cached, rel=0.1)


@pytest.mark.slow
def test_a_shared_stage_counts_once_for_each_seed(new_store, tmp_path, monkeypatch):
    store = new_store()
    cells = [RUNS["costep"] | {"method.diffusion_steps": steps} for steps in (2, 3)]
    plans = [plan_of(store, settings, seed) for settings, seed in product(cells, (0, 1))]
    estimate = figures_of(store, plans, Counter(None, is_gpu=False))
    monkeypatch.setenv("VCL_CACHE", str(tmp_path))
    with FlopCounterMode(display=False, custom_mapping=attention_formulas()) as real:
        for plan in plans:
            encode(store, plan)
            run_here(store, plan)
    assert estimate["tflop"] * 1e12 == pytest.approx(real.get_total_flops(), rel=0.05)


@each(SPECS, slow=[spec.name for spec in SPECS if spec.name not in ("p2a", "nearest_mean")])
def test_every_method_is_counted_and_more_frames_cost_more(spec, new_store):
    store, totals = new_store(), []
    for frames in (2, 4):
        on_shapes = {"data.name": "shapes"} if spec.protocol == "few_shot" else {}
        plan = plan_of(store, cell(spec) | on_shapes | {"data.frames": frames})
        totals.append(figures_of(store, [plan], Counter(CARDS["a10g"]))["tflop"])
    assert 1.1 < totals[1] / totals[0] < 2.2


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_of_backbone_is_counted_without_its_weights(family, store, tmp_path):
    folder = save_small(family, tmp_path / family)
    (folder / "model.safetensors").write_bytes(b"not weights")
    training, _ = costs_of(store, P2A | {"backbone.name": str(folder), "data.size": 32})
    assert training.work.flop > 0


@pytest.mark.slow
def test_a_small_card_recomputes_only_as_many_blocks_as_it_must(store):
    large = CLIP_FSAR | {"data.frames": 64, "train.queries": 9, "eval.episodes": 1}
    card = Card(100, 1, 1, 1)
    plain, _ = costs_of(store, large, card)
    full, _ = costs_of(store, large | {"resources.activation_checkpointing": True}, card)
    small = Card(plain.peak_bytes / GIB * 1.02, 1, 1, 1)
    fitted, _ = costs_of(store, large, small)
    assert (plain.checkpointing, fitted.checkpointing, fitted.fits) == (False, True, True)
    assert full.peak_bytes <= fitted.peak_bytes <= plain.peak_bytes
    assert plain.work.flop < fitted.work.flop <= full.work.flop


@pytest.mark.parametrize(
    "settings",
    [
        RUNS["costep"],
        pytest.param(RUNS["l2p"] | {"method.name": "coda_prompt"}, marks=pytest.mark.slow),
        pytest.param(
            RUNS["l2p"] | {"resources.activation_checkpointing": True}, marks=pytest.mark.slow
        ),
    ],
)
def test_repeated_calls_count_as_if_each_were_made(settings, new_store, monkeypatch):
    store, settings = new_store(), settings | {"eval.batch_size": 50, "data.frames": 8}
    repeats, repeat = [], Replay._repeat
    monkeypatch.setattr(Replay, "_repeat", lambda *given: repeats.append(1) or repeat(*given))
    replayed = costs_of(store, settings)
    monkeypatch.setattr(replay, "_PURE", ())
    assert repeats

    def counts(cost):
        work = sum((work for *_, work in cost.stages), cost.work)
        return work.flop, work.seconds, cost.peak_bytes - _CONTEXT_BYTES

    for ours, plain in zip(replayed, costs_of(store, settings), strict=True):
        assert counts(ours)[:2] == pytest.approx(counts(plain)[:2], rel=1e-4)
        assert counts(ours)[2] == pytest.approx(counts(plain)[2], rel=0.01)


@pytest.mark.slow
def test_a_benchmark_with_no_class_split_is_priced_before_it_is_added(store):
    base = {"data.name": "ssv2", "backbone.name": "tiny", "protocol": "classification"}
    cost = vcl.estimate({"base": base | {"method.name": "ridge"}}, gpu="a100", store=store.url)
    assert cost["steps"] > 100
    assert cost["hours"] > 0
