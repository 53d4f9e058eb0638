"""`vcl estimate` and `vcl.estimate`."""

import json
from pathlib import Path

import numpy as np
import pytest

import vcl
from tests.backbones.test_own import code as backbone_code
from tests.cells import COSTEP, P2A
from tests.command import call_vcl, write_sweep
from tests.costs.measuring import costs_of, encode
from tests.methods.harness import plan_of, run_here
from tests.plug_ins import write_plug_in
from vcl.backbones.motion import FLOW_WIDTH
from vcl.costs.child import replies
from vcl.costs.kept_counts import KeptCounts
from vcl.methods.registry import Registry
from vcl.report.render.terminal import to_terminal
from vcl.report.tables.costs import costs_table

PROTOTYPE = {"method.name": "prototype", "data.frames": 1, "eval.episodes": 2}


def test_own_code_is_counted_on_a_benchmark_that_is_not_added(store, tmp_path, monkeypatch):
    """In two processes, whose replies must go to the right cells."""
    monkeypatch.setattr("vcl.costs.process._process_count", lambda request: 2)
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    (tmp_path / "backbone.py").write_text(backbone_code())
    code = [write_plug_in(tmp_path / "own.py"), tmp_path / "backbone.py"]
    base = {"method.name": "own", "backbone.name": "mine", "data.name": "hmdb51"}
    base |= {"data.resize": "squash", "eval.episodes": 1000}
    sweep = {"base": base, "grid": {"eval.ways": [5, 10]}, "seeds": [0, 1, 2]}
    estimate = vcl.estimate(sweep, store=store.url, code=code, gpu="A10G", price=2)

    # HMDB51 has 1,292 test videos. The backbone is one layer, on one frame of each.
    features, pairs = 1292 * 2 * 3 * 32**2 * 6, [3 * 1000 * ways**2 for ways in (5, 10)]
    alone = [cell["tflop"] * 1e12 for cell in estimate["cells"]]
    assert alone == pytest.approx([features + 2 * 6 * it for it in pairs], rel=1e-3)
    assert estimate["tflop"] * 1e12 == pytest.approx(features + 2 * 6 * sum(pairs), rel=1e-3)
    assert estimate["cache_gb"] * 1e9 == pytest.approx(1292 * (8 * 32**2 * 3 + 6 * 4), rel=1e-3)
    assert (estimate["basis"], estimate["steps"]) == ("arithmetic", 6)
    assert estimate["cost"] == pytest.approx(2 * estimate["hours"])
    text = to_terminal(costs_table(estimate)).plain
    assert "eval.ways=10" in text
    assert "arithmetic from counted operations, not measured" in text


@pytest.fixture
def measured_here(monkeypatch):
    """Saves starting a process."""
    monkeypatch.setattr("vcl.costs.estimate.measure", replies)


def test_features_are_priced_once_for_each_view_until_the_store_has_them(new_store, measured_here):
    store = new_store()
    base = {"data.name": "four-shapes", "backbone.name": "tiny", "tasks.count": 2}
    base |= {"data.frames": 2}
    sweep = {"base": base, "grid": {"method.name": ["nearest_mean", "ridge"]}, "seeds": [0, 1]}

    def estimate(*overrides):
        return vcl.estimate(sweep, *overrides, store=store.url, gpu="l4")

    cold, three_crops = estimate(), estimate("eval.views=1x3")
    encode(store, plan_of(store, base | {"method.name": "ridge"}))
    warm = estimate()
    assert (cold["steps"], three_crops["steps"], warm["steps"]) == (5, 7, 4)
    assert [cell["steps"] for cell in cold["cells"]] == [3, 3]

    written = sum(np.load(file).nbytes for file in Path(store.url).rglob("*.npy"))
    assert (cold["store_gb"] - warm["store_gb"]) * 1e9 == pytest.approx(written)
    assert (three_crops["store_gb"] - warm["store_gb"]) * 1e9 == pytest.approx(3 * written)
    encoding = cold["tflop"] - warm["tflop"]
    for before, after in zip(cold["cells"], warm["cells"], strict=True):
        assert before["tflop"] - after["tflop"] == pytest.approx(encoding)
    assert warm["cells"][0]["tflop"] < 0.01 * encoding


def test_only_what_is_new_or_edited_is_counted_again(store, tmp_path, monkeypatch):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    asked = []

    def measure(request):
        asked.append([step.settings["eval.ways"] for step in request.steps])
        return replies(request)

    monkeypatch.setattr("vcl.costs.estimate.measure", measure)
    sweep = write_sweep(tmp_path / "s.yaml", PROTOTYPE | {"method.name": "own"})
    code = write_plug_in(tmp_path / "own.py")

    def estimate(ways, gpu="l4"):
        return vcl.estimate(sweep, f"eval.ways={ways}", store=store.url, code=code, gpu=gpu)

    first = estimate("2")
    assert estimate("2") == first
    assert estimate("2,3")["cells"][0]["tflop"] == first["tflop"]
    assert estimate("2", gpu="h100")["device"] == "h100"
    write_plug_in(
        code, feature="self.backbone.image(pixels[:, 0]) + self.backbone.image(pixels[:, 0])"
    )
    assert estimate("2")["tflop"] == pytest.approx(2 * first["tflop"], rel=0.01)
    assert asked == [[2], [], [3], [2], [2]]


def test_a_kept_count_reads_back_whole(new_store, tmp_path, monkeypatch):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    store, kept = new_store(), KeptCounts(Registry(), "a10g")
    steps, costs = plan_of(store, COSTEP).steps.values(), costs_of(store, COSTEP)
    assert costs[0].stages
    assert costs[0].shared
    for step, cost in zip(steps, costs, strict=True):
        assert kept.get(step) is None
        kept.put(step, cost)
    assert list(map(kept.get, steps)) == costs


def test_a_benchmark_that_is_not_added_is_encoded_whole(store, tmp_path, measured_here):
    (code := tmp_path / "backbone.py").write_text(backbone_code())
    base = PROTOTYPE | {"backbone.name": "mine", "data.name": "hmdb51", "data.frames": 2}
    estimate = vcl.estimate({"base": base, "seeds": [0]}, store=store.url, code=code, gpu="l4")

    # HMDB51 has 6,766 videos, in shards of 256. Each has a feature, two frames' and a flow.
    assert estimate["steps"] == 27 + 1
    assert estimate["tflop"] * 1e12 == pytest.approx(6766 * 2 * 2 * 3 * 32**2 * 6, rel=1e-3)
    assert estimate["store_gb"] * 1e9 == pytest.approx(6766 * (3 * 6 + FLOW_WIDTH) * 4, rel=1e-3)
    assert estimate["cache_gb"] == 0


def test_finished_steps_cost_nothing(store, tmp_path):
    run_here(store, plan_of(store, PROTOTYPE))
    sweep = write_sweep(tmp_path / "s.yaml", PROTOTYPE, seeds=[0])
    assert call_vcl("estimate", sweep, "--store", store.url).stdout == "No steps are missing.\n"
    printed = json.loads(call_vcl("estimate", sweep, "--store", store.url, "--json").stdout)
    assert (printed["steps"], printed["hours"], printed["cells"][0]["tflop"]) == (0, 0, 0)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--gpu=a10", "no figures for the GPU a10. Did you mean a10g? The GPUs are: a10g, l4,"),
        ("--price=-1", "--price is -1.0, but should be the cost of an hour"),
        ("--price=nan", "--price is nan, but"),
    ],
)
def test_a_bad_option_is_refused(option, message, store):
    ran = call_vcl("estimate", "quickstart", option, "--store", store.url)
    assert (ran.returncode, message in ran.stderr) == (2, True), ran.stderr


@pytest.mark.slow
def test_timing_scales_what_a_method_takes_and_writes_nothing(store, tmp_path, monkeypatch):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    slow = "__import__('time').sleep(0.05 * len(clips))"
    code = write_plug_in(tmp_path / "own.py", before=slow)
    base = {"method.name": "own", "data.name": "hmdb51", "eval.batch_size": 8}
    sweep, before = write_sweep(tmp_path / "s.yaml", base, seeds=[0, 1]), store.files.names("")
    estimate = vcl.estimate(sweep, store=store.url, code=code)
    assert estimate["basis"] == "timed"
    assert 1 <= estimate["hours"] * 3600 / (2 * 1292 * 0.05) < 1.5
    assert store.files.names("") == before
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_a_search_counts_every_trial_that_is_left(store, tmp_path):
    search = {"trials": 7, "space": {"train.lr": {"loguniform": [1e-4, 1e-2]}}}
    base = {key: it for key, it in P2A.items() if key != "train.lr"}
    sweep = write_sweep(tmp_path / "s.yaml", base, search=search, seeds=[0])
    counts = vcl.plan(sweep, store=store.url)
    estimate = vcl.estimate(sweep, store=store.url, gpu="l4")
    assert estimate["steps"] == counts["train"]["todo"] + counts["evaluate"]["todo"] == 15
    assert estimate["store_gb"] == pytest.approx(7 * estimate["cells"][0]["store_gb"], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "overrides", "message"),
    [
        ("1 / 0", [], r"evaluate step of own seed=0. ZeroDivisionError: .*own.py:\d+\)"),
        ("os._exit(3)", [], "The process ended with code 3"),
        ("", ["resources.gpus=1"], "This machine cannot use its GPU: .* Install"),
    ],
)
def test_a_failure_names_its_cause(before, overrides, message, store, tmp_path):
    code = write_plug_in(tmp_path / "own.py", before=before)
    sweep = write_sweep(tmp_path / "s.yaml", {"method.name": "own"}, seeds=[0])
    with pytest.raises(vcl.InputError, match=message):
        vcl.estimate(sweep, *overrides, store=store.url, code=code)
