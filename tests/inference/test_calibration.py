"""The temperature, and which stored scores it may be fitted on."""

import shutil

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import vcl
from tests.cells import CLASSIFICATION, FEW_SHOT, TWO_WAYS, table_of, write_four_shapes
from tests.inference.conftest import MEANS
from tests.methods.harness import plan_of, run_here
from vcl.inference.calibration import fit_temperature
from vcl.inference.folder import read_folder
from vcl.store.ledger import read_marker

CELL = MEANS | {"data.frames": 2}


def test_the_temperature_that_made_the_labels_is_found():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(20_000, 6))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    scores = np.column_stack([0.01 * logits + 5, np.full(len(truth), -np.inf)])
    assert fit_temperature(scores, truth, len(truth)) == pytest.approx(0.01, rel=0.03)


def test_a_few_right_answers_give_no_certainty_and_wrong_ones_give_chance():
    scores, zeros = np.tile([0.3, 0.1], (18, 1)), np.zeros(18, int)
    assert softmax(scores[0] / fit_temperature(scores, zeros, 18))[0] == pytest.approx(19 / 20)
    assert softmax(scores[0] / fit_temperature(scores, zeros + 1, 18))[0] == pytest.approx(0.5)


@pytest.fixture
def run(new_store, tmp_path):
    """Runs a cell, and gives its steps' ids."""

    def run(cell, seed=0):
        run_here(run.store, plan := plan_of(run.store, cell, seed))
        return plan.runs[0].step_ids

    def calibration(step_id):
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        return read_folder(vcl.export(step_id, tmp_path / "model", store=run.store.url)).calibration

    run.store, run.calibration = new_store(), calibration
    return run


def test_training_scores_are_never_used_but_those_of_the_same_settings_are(run, tmp_path, capsys):
    [on_training] = run(CELL | {"eval.split": "train"})
    run(CELL | {"data.frames": 1})
    assert run.calibration(on_training) is None
    vcl.predict(tmp_path / "model", write_four_shapes(tmp_path / "videos") / "test/bar_swinging")
    assert capsys.readouterr().err.count("scores are not calibrated") == 2

    [on_test] = run(CELL)
    run(CELL | {"data.validation_fraction": 0.6, "eval.split": "val"})
    calibration = run.calibration(on_training)
    assert (calibration.evaluations, calibration.videos) == ([on_test], 12)

    table = table_of(run.store, on_test, "scores")
    scores = table["scores"].struct.unnest()
    is_true = table["class"].to_numpy()[:, None] == np.array(scores.columns)

    def likelihood(temperature):
        logs = log_softmax(scores.to_numpy().astype(float) / temperature, axis=1)
        return (13 * logs[is_true] + np.where(is_true, -np.inf, logs).max(axis=1)).sum()

    best = max(np.geomspace(1e-3, 10, 2000), key=likelihood)
    assert calibration.temperature == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("method", ["ridge", "attentive_probe"])
def test_a_model_of_every_video_is_calibrated_on_the_pooled_folds(run, method, capsys):
    cell = CLASSIFICATION | {"method.name": method, "protocol": "classification"}
    cell |= {"train.epochs": 1, "data.frames": 1}
    final = run(cell | {"eval.split": "train"})[0]
    assert run.calibration(final) is None
    assert "Run its sweep with data.folds=5" in capsys.readouterr().err
    folds = [
        step_id
        for step_id in run(cell | {"data.folds": 2}, seed=1)
        if read_marker(run.store, step_id).kind == "evaluate"
    ]
    calibration = run.calibration(final)
    assert (calibration.evaluations, calibration.videos) == (sorted(folds), 32)
    assert "on 32 held-out videos, pooled over 2 folds" in capsys.readouterr().err


def test_videos_that_are_tied_to_training_ones_are_left_out(run, tmp_path):
    root = write_four_shapes(tmp_path / "videos")
    shutil.copy(root / "train/bar_swinging/00.avi", root / "test/bar_swinging/copy.avi")
    rows = ["path,label,subset,group"]
    for path in sorted(path.relative_to(root) for path in root.glob("*/*/*.avi")):
        subset, action, name = path.parts
        group = "anna" if (action, name) == ("ball_bouncing", "00.avi") else ""
        rows.append(f"{path},{action},{subset},{group}")
    (root / "list.csv").write_text("\n".join(rows))
    vcl.add_data("leaky", root, annotations=root / "list.csv", store=run.store.url)
    [step_id] = run(CELL | {"data.name": "leaky", "data.accept_leaks": True})
    assert run.calibration(step_id).videos == 11


def test_a_few_shot_training_is_calibrated_for_its_evaluations_shots(run, tmp_path, capsys):
    cell = FEW_SHOT | TWO_WAYS | {"method.name": "whitened_prototype", "data.frames": 1}
    train_id, eval_id = run(cell)
    run(cell | {"eval.shots": 2})
    calibration = run.calibration(train_id)
    assert (calibration.evaluations, calibration.shots) == ([eval_id], 1)
    videos = write_four_shapes(tmp_path / "videos")
    vcl.predict(tmp_path / "model", videos / "train/bar_swinging/00.avi", examples=videos / "test")
    assert "not calibrated for 3 examples of a class, only for 1" in capsys.readouterr().err
