"""A result stays `done` only while it is what a run would give now."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import vcl
from tests.cells import INCREMENTAL, TWO_WAYS
from tests.command import call_vcl, write_sweep
from tests.methods.harness import DEFAULTS, statuses
from tests.plug_ins import write_plug_in
from vcl.driver import run as driver
from vcl.methods import released
from vcl.store.attempt import Attempt
from vcl.store.ledger import read_marker

pytestmark = pytest.mark.usefixtures("without_ray")

FEW_SHOT = {"data.frames": 2, "eval.episodes": 50}
FINETUNE = DEFAULTS | INCREMENTAL | {"method.name": "finetune", "train.epochs": 1}
VARIANT = """
from dataclasses import replace

import vcl

BASE = vcl.method_spec("finetune")


class Scaled(BASE.model_class):
    def predict(self, clips, seen):
        prediction = super().predict(clips, seen)
        return replace(prediction, scores={scale} * prediction.scores)


SPEC = replace(BASE, name="scaled", model="Scaled", revision=1)
"""
SCALED = {"base": FINETUNE | {"method.name": "scaled"}, "code": "scaled.py"}


@pytest.fixture(autouse=True)
def store(new_store, tmp_path, monkeypatch):
    store = new_store()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VCL_STORE", store.url)
    return store


def write_variant(scale):
    Path("scaled.py").write_text(VARIANT.format(scale=scale))


def edit_marker(store, step_id, **fields):
    marker = read_marker(store, step_id)
    path = f"done/{step_id}.{marker.generation}.json"
    store.files.write(path, marker.model_copy(update=fields).to_bytes())


def test_a_fixed_bug_is_not_compared_with_its_fix():
    def write(widths, **parts):
        write_plug_in(Path("own.py"), **parts)
        grid = {"method.width": widths}
        return write_sweep(
            Path("s.yaml"), FEW_SHOT | {"method.name": "own"}, grid=grid, code="own.py"
        )

    [wrong] = vcl.run(write([0], score="-scores"), name="stored")["accuracy"]
    sweep = write([0, 1])
    assert statuses(sweep) == ["outdated", "missing"]
    vcl.run(sweep, where="method.width=1")
    assert vcl.table(sweep)["status"].to_list() == ["outdated", "done"]
    assert "better" not in call_vcl("compare", sweep, "--baseline=method.width=0").stdout
    ran = call_vcl("run", sweep)
    assert "1 of them replace an outdated result: its method's code has been edited" in ran.stderr
    first, second = vcl.results(sweep)["accuracy"]
    assert wrong < 20 < first == second
    assert statuses("stored") == ["done"]

    write([0, 1], top='"""Now with a docstring."""  # And a comment.', score="(\n scores)")
    assert statuses(sweep) == ["done", "done"]


def test_a_stored_sweep_without_its_plug_in_mixes_no_versions():
    sweep = {"base": DEFAULTS | FEW_SHOT | {"method.name": "own"}, "seeds": [0, 1]}
    vcl.run(sweep, code=write_plug_in(Path("own.py"), score="-scores"), name="stored")
    vcl.run(sweep, code=write_plug_in(Path("own.py")), where="seed=1")
    assert statuses("stored") == ["outdated", "done"]


def test_an_edit_of_an_imported_module_is_noticed_within_one_process(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("own_sign.py").write_text("SIGN = 1")
    code = write_plug_in(Path("own.py"), top="from own_sign import SIGN", score="SIGN * scores")
    sweep = {"base": DEFAULTS | FEW_SHOT | {"method.name": "own"}, "code": code}
    before = vcl.run(sweep)["accuracy"].item()
    Path("own_sign.py").write_text("SIGN = -1")
    assert statuses(sweep) == ["outdated"]
    assert vcl.run(sweep)["accuracy"].item() < 20 < before
    # These steps run here, where a module that does not reload is as it was.
    Path("own_sign.py").write_text("SIGN = 1 / 0")
    with pytest.raises(vcl.RunError, match="were run by other code than this command's"):
        vcl.run(sweep)


def test_keep_carries_results_or_only_trainings_across_an_edit_and_explain_says_so():
    write_variant(1)
    train_id, eval_id = vcl.run(SCALED)["train_id", "eval_id"].row(0)
    write_variant(2)
    assert statuses(SCALED) == ["outdated", "outdated"]
    assert "code has been edited" in vcl.explain(eval_id, code="scaled.py")["outdated_because"]
    with pytest.raises(vcl.InputError, match="was made by other code of scaled"):
        vcl.load(train_id, code="scaled.py")

    assert vcl.keep(SCALED, only="train") == {"train": 1, "evaluate": 0}
    assert statuses(SCALED) == ["done", "outdated"]
    assert vcl.load(train_id, code="scaled.py").settings.name == "scaled"
    with pytest.raises(vcl.InputError, match=f"{eval_id} is outdated.* or export its training"):
        vcl.export(eval_id, "mixed")

    sweep = write_sweep(Path("s.yaml"), SCALED["base"], code="scaled.py")
    assert call_vcl("keep", sweep).stdout == "Kept 0 trainings and 1 evaluations.\n"
    assert statuses(sweep) == ["done", "done"]
    assert "and kept by" in call_vcl("explain", eval_id).stdout
    assert "2 * prediction" in (vcl.export(eval_id, "model") / "code/scaled.py").read_text()
    assert call_vcl("store", "prune", "--yes").returncode == 0
    assert call_vcl("store", "copy", sweep, "--to", "copy").returncode == 0
    assert "2 * prediction" in Path(vcl.explain(eval_id, store="copy")["sources"][0]).read_text()


@pytest.mark.parametrize("scale", [1, 8])
def test_a_pruned_evaluation_is_exported_only_with_the_weights_that_it_scored(scale):
    write_variant(1)
    [eval_id] = vcl.run(SCALED)["eval_id"]
    assert call_vcl("store", "prune", "--weights", "--yes").returncode == 0
    write_variant(scale)
    vcl.keep(SCALED)
    vcl.run(SCALED, "eval.save_features=true")
    if scale == 1:
        assert vcl.export(eval_id, "model").is_dir()
    else:
        with pytest.raises(vcl.InputError, match="were pruned, and their repeat differs"):
            vcl.export(eval_id, "model")


def test_a_shipped_method_edited_in_a_clone_is_outdated_there_alone():
    def in_clone():
        script = "import vcl; print(vcl.status('s.yaml').write_json())"
        environment = os.environ | {"PYTHONPATH": str(Path("clone").absolute())}
        steps = json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
        return [step["status"] for step in steps if step["kind"] != "encode"]

    def edit(name, old, new):
        path = Path("clone/vcl/methods", name)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    grid = {"method.name": ["prototype", "zero_shot", "tip_adapter"]}
    sweep = write_sweep(Path("s.yaml"), FEW_SHOT | TWO_WAYS, grid=grid)
    vcl.run(sweep)
    shutil.copytree(released.PACKAGE, "clone/vcl")
    edit("prototype/model.py", "return queries", "return -queries")
    edit("tip_adapter/model.py", "TEXT_SCALE = 100.0", "TEXT_SCALE = (100.0)  # As in CLIP.")
    assert in_clone() == ["outdated", "outdated", "done"]
    assert statuses(sweep) == ["done"] * 3


def test_the_table_of_released_code_is_current():
    def digests(table):
        return {name: entry.split()[1] for name, entry in table.items()}

    stored = json.loads(released.TABLE.read_text())
    assert digests(stored) == digests(released.describe_files()), "python -m vcl.methods.released"


def test_a_new_revision_outdates_a_stored_sweep_and_the_variants_built_on_it(monkeypatch):
    write_variant(1)
    vcl.run({"base": FINETUNE}, name="stored")
    vcl.run(SCALED)
    write_variant("(1)")  # A process runs the same text only once.
    specs = [replace(vcl.method_spec("finetune"), revision=2)]
    monkeypatch.setattr("vcl.methods.registry.shipped_specs", lambda: specs)
    assert statuses("stored") == statuses(SCALED) == ["outdated", "outdated"]
    assert vcl.keep("stored") == {"train": 0, "evaluate": 0}


def test_redo_train_redoes_an_untrained_method(store):
    sweep = {"base": FINETUNE | {"method.name": "nearest_mean"}}
    vcl.run(sweep)
    [eval_id] = vcl.run(sweep, redo="train")["eval_id"]
    assert read_marker(store, eval_id).generation == 1


def test_a_redo_ends_current_though_another_run_scores_the_old_weights(store, monkeypatch):
    train_id, eval_id = vcl.run({"base": FINETUNE})["train_id", "eval_id"].row(0)
    old, run_steps = read_marker(store, eval_id), driver._run_on_workers

    def after_another_run(*arguments):
        Attempt.of(store, old).finish(old.model_copy(update={"generation": 1}))
        return run_steps(*arguments)

    monkeypatch.setattr(driver, "_run_on_workers", after_another_run)
    assert vcl.run({"base": FINETUNE}, redo="train")["status"].to_list() == ["done"]
    assert read_marker(store, eval_id).parent_attempt == read_marker(store, train_id).attempt


@pytest.mark.parametrize(
    "on_a_gpu",
    [
        pytest.param({"precision": "bf16"}, marks=pytest.mark.slow),
        {"precision": None, "gpus": 1, "hardware": "NVIDIA A10G"},
    ],
)
def test_auto_means_one_precision_for_a_whole_sweep(store, on_a_gpu):
    def precisions():
        return [vcl.explain(each)["precision"] for each in vcl.results(sweep)["train_id"]]

    sweep = {"base": FINETUNE, "seeds": [0, 1, 2]}
    first, _ = vcl.run(sweep, where="seed=0,1")["train_id"]
    edit_marker(store, first, **on_a_gpu)
    assert vcl.results(sweep)["status"].to_list() == ["done", "outdated", "missing"]
    assert "it ran in fp32, and its sweep in bf16" in vcl.status(sweep)["cause"].to_list()
    vcl.run(sweep)
    assert precisions()[1:] == ["bf16", "bf16"]
    vcl.run(sweep, redo="train")
    assert precisions() == ["fp32"] * 3


def test_a_search_forgets_the_stops_of_edited_code_unless_it_is_kept(monkeypatch):
    monkeypatch.setattr("vcl.search.samplers.should_stop", lambda trial, rungs: trial == 1)
    source = (
        'import dataclasses, vcl\nOWN = dataclasses.replace(vcl.method_spec("p2a"), name="own")\n'
    )
    Path("own.py").write_text(source)
    training = {"train.epochs": 2, "train.episodes": 1, "train.queries": 1, "eval.episodes": 2}
    space = {"train.lr": {"loguniform": [1e-4, 1e-1]}}
    sweep = {
        "code": "own.py",
        "base": DEFAULTS | FEW_SHOT | training | {"method.name": "own"},
        "search": {"space": space, "trials": 2, "scheduler": "asha"},
    }
    before = vcl.run(sweep)["status"].to_list()
    assert before == ["done", "stopped", "done"]
    Path("own.py").write_text(f"{source}EDITED = True")
    assert set(vcl.results(sweep)["status"]) == {"outdated", "missing"}
    vcl.keep(sweep)
    assert vcl.results(sweep)["status"].to_list() == before
