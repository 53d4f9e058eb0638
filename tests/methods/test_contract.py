"""What every method in the registry must do. Registering a method is enough to have it tested."""

import copy
import shutil
from functools import cache
from typing import NamedTuple

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from tests.cells import CELLS, COSTEP, FEW_SHOT, weights_of
from tests.command import call_vcl
from tests.methods.harness import Outcome, plan_of, run_here, train_and_evaluate
from vcl.backbones.loading import load_backbone
from vcl.config.settings import BackboneSettings
from vcl.data.shapes.generate import video_bytes
from vcl.features.loader import StreamedClips
from vcl.methods.registry import Registry
from vcl.store.store import Store
from vcl.training.engine import Engine

SPECS = Registry().specs
# Its train step is one pass over the videos, with no stages.
TRAINED = [spec for spec in SPECS if spec.trained and spec.name != "whitened_prototype"]
TRAINED_BASELINES = ("clip_fsar", "l2p", "coda_prompt", "pivot", "attentive_probe", "full_finetune")
INCREMENTAL_SPECS = [spec for spec in SPECS if spec.protocol == "class_incremental"]
# A frozen backbone tells single actions apart, which would leave a training nothing to add.
TWO_ACTIONS = {
    "ball_bouncing": "cross_pulsing",
    "box_fading_in": "arrow_wobbling",
    "three_rings_shaking": "bar_swinging",
}


def each(specs, slow=()):
    params = [pytest.param(spec, marks=[pytest.mark.slow] * (spec.name in slow)) for spec in specs]
    return pytest.mark.parametrize("spec", params, ids=[spec.name for spec in specs])


def cell(spec):
    """One that a trained method cannot solve as it starts out."""
    settings = {"method.name": spec.name, "eval.save_features": True, "eval.batch_size": 12}
    if spec.protocol == "few_shot":
        data = {"data.name": "two-actions", "eval.split": "train", "eval.episodes": 200}
        return FEW_SHOT | settings | data | {"train.batch_size": 1, "train.lr": 3e-3}
    if "classifier_init" in spec.settings.model_fields:
        settings |= {"method.classifier_init": "random", "train.lr": 0.03}
    return (COSTEP if spec.name == "costep" else CELLS[spec.protocol]) | settings


@pytest.fixture(scope="module")
def new_store(new_store, tmp_path_factory):
    """Its stores also hold `two-actions`, whose classes each have videos of two actions."""
    folder = tmp_path_factory.mktemp("two-actions")
    for name, other in TWO_ACTIONS.items():
        (folder / name).mkdir()
        for number, action in enumerate([name, other] * 3):
            video = video_bytes("shapes", f"train/{action}/{number:02}.avi")
            (folder / name / f"{number}.avi").write_bytes(video)
    first = new_store()
    added = call_vcl(
        "data", "add", "two-actions", folder, "--class-split=3/0/0", "--store", first.url
    )
    assert added.returncode == 0, added.stderr
    return lambda: Store(shutil.copytree(first.url, tmp_path_factory.mktemp("store") / "copy"))


class Runs(NamedTuple):
    """One cell, run three times in stores of its own."""

    uncached: Outcome
    """With no cache and no stored features."""
    one_by_one: Outcome
    """Scored in batches of one video. It starts with an empty cache."""
    cached: Outcome
    """With what that left in the cache, and with features from encode steps."""
    kinds_read: set
    predictions: list
    """The clips and the number of classes of each call of `predict`."""


@pytest.fixture(scope="module")
def runs_of(new_store, tmp_path_factory):
    @cache
    def runs_of(name):
        settings, model = cell(Registry().spec(name)), Registry().model_class(name)
        folder = tmp_path_factory.mktemp("cache")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VCL_CACHE", str(folder))
            patch.setenv("VCL_CACHE_GB", "0")
            reads = watch(patch, StreamedClips, "features")
            predictions = watch(patch, model, "predict") if hasattr(model, "predict") else []
            uncached = train_and_evaluate(new_store(), settings)
        assert not any(folder.glob("*/??/*"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VCL_CACHE", str(folder))
            patch.setenv("VCL_CACHE_GB", "1")
            one_by_one = train_and_evaluate(new_store(), settings | {"eval.batch_size": 1})
            assert any(folder.glob("*/??/*"))
            store = new_store()
            run_here(store, plan_of(store, settings), encode=True)
            cached = train_and_evaluate(store, settings)
        return Runs(uncached, one_by_one, cached, {kind for kind, _ in reads}, predictions)

    return lambda spec: runs_of(spec.name)


def watch(patch, owner, name):
    """The arguments of each call of a class's method, without `self`."""
    calls, original = [], getattr(owner, name)

    def watched(instance, *arguments):
        calls.append(arguments)
        return original(instance, *arguments)

    patch.setattr(owner, name, watched)
    return calls


@each(SPECS, slow=TRAINED_BASELINES)
def test_it_beats_chance_and_itself_without_updates(spec, runs_of, new_store, monkeypatch):
    accuracy = runs_of(spec).uncached.metrics["accuracy"]
    chance = 100 / 3 if spec.protocol == "few_shot" else 100 / 4
    assert accuracy > chance + 10
    # Those for classification start from a regression that solves the cell.
    if spec in TRAINED and spec.protocol != "classification":
        monkeypatch.setattr(Engine, "update", lambda *arguments: {"loss": 0.0})
        untrained = train_and_evaluate(new_store(), cell(spec)).metrics["accuracy"]
        assert accuracy > untrained + 10


@each(SPECS, slow=TRAINED_BASELINES)
def test_it_gives_the_same_result_with_and_without_caches(spec, runs_of):
    first, second = runs_of(spec).uncached, runs_of(spec).cached
    assert first.metrics == second.metrics
    assert all(table.equals(second.tables[name]) for name, table in first.tables.items())
    if spec.trained:
        plan = plan_of(first.store, cell(spec))
        weights = (weights_of(outcome.store, plan) for outcome in (first, second))
        torch.testing.assert_close(*weights, atol=0, rtol=0)


@each(SPECS, slow=TRAINED_BASELINES)
def test_it_reads_just_the_features_that_its_spec_lists(spec, runs_of):
    assert runs_of(spec).kinds_read == set(spec.features)


@each(TRAINED)
def test_its_stages_lower_their_loss_and_change_only_what_they_name(spec, new_store, monkeypatch):
    backbone = load_backbone(BackboneSettings(name="tiny"), 32)
    frozen, update, stages = copy.deepcopy(backbone.state_dict()), Engine.update, []

    def checked(engine, micro_batches, number, updates):
        if number:
            return {"loss": 0.0}
        method, stage = engine._method, engine._stage
        before = copy.deepcopy(method.state())
        # The same micro-batches in place of all the others, so that their loss has to fall.
        losses = [update(engine, micro_batches, updates // 2, updates)["loss"] for _ in range(6)]
        declared = {it for part in stage.optimizations for it in part.parameters}
        named = {name for name, it in method.named_parameters() if it in declared}
        changed = {name for name, it in method.state().items() if not it.equal(before[name])}
        stages.append((stage.name, losses[-1] < losses[0], bool(changed), changed - named))
        return {"loss": losses[-1]}

    monkeypatch.setattr(Engine, "update", checked)
    store = new_store()
    run_here(store, plan_of(store, cell(spec)))
    assert stages
    assert stages == [(name, True, True, set()) for name, *_ in stages]
    torch.testing.assert_close(backbone.state_dict(), frozen, atol=0, rtol=0)


@each(SPECS, slow=TRAINED_BASELINES)
def test_a_prediction_does_not_depend_on_the_rest_of_its_batch(spec, runs_of):
    """So a batch gives no task away either."""
    alone, together = runs_of(spec).one_by_one.tables, runs_of(spec).uncached.tables
    assert_frame_equal(alone["videos"], together["videos"], abs_tol=1e-4)
    features = (torch.tensor(it["features"]["feature"].to_numpy()) for it in (alone, together))
    torch.testing.assert_close(*features, atol=1e-4, rtol=1e-4)


@each(INCREMENTAL_SPECS, slow=TRAINED_BASELINES)
def test_it_is_asked_about_clips_of_mixed_tasks_that_carry_no_label(spec, runs_of):
    clips, seen = runs_of(spec).predictions[-1]
    keys, videos = list(clips.keys), runs_of(spec).uncached.tables["videos"]
    offered = {name for name in dir(clips) if not name.startswith("_")}
    assert offered <= {"keys", "pixels", "features", "tokens", "frozen"}
    assert (seen, keys) == (4, sorted(keys))
    assert videos.filter(pl.col("video").is_in(keys))["task"].n_unique() == 2
