import numpy as np
import pytest
import scipy.linalg
import torch

from tests.methods.closed_form.synthetic import (
    FRAMES,
    Features,
    frames_of,
    mean_and_first_term,
    task_of,
    texts_of,
    unit,
)
from tests.methods.few_shot import CLASSES, build
from tests.methods.harness import plan_of
from vcl.methods.registry import Registry
from vcl.worker.context import open_context

LABELS = np.repeat(np.arange(8), 30)
TRAINING_CLASSES = [*CLASSES, "running", "jumping", "clapping", "eating"]


@torch.no_grad()
def episode(method):
    """Its scores of three queries against four classes of two shots, and those clips' frames."""
    frames = frames_of(np.arange(11) // 2 + 50, method.backbone.image.feature_width)
    features = method.encode(Features(frames))
    prototypes = method.prototypes(features[:8].unflatten(0, (4, 2)), CLASSES)
    return method.score(method.queries(features[8:])[None], prototypes[None])[0], frames


def test_tip_adapter_adds_each_supports_vote_to_the_class_name():
    method = build("tip_adapter", {"method.sharpness": 5, "data.frames": FRAMES})
    scores, frames = episode(method)
    clips, texts = unit(frames.mean(axis=1)), texts_of(method, CLASSES)
    for query, way in np.ndindex(3, 4):
        x, supports = clips[8 + query], clips[2 * way : 2 * way + 2]
        votes = sum(np.exp(-5 * (1 - x @ support)) for support in supports)
        assert scores[query, way] == pytest.approx(100 * x @ texts[way] + 3 * votes, abs=1e-3)


def whitened(settings, **data):
    method = build(
        "whitened_prototype", settings | {"data.frames": FRAMES}, classes=TRAINING_CLASSES
    )
    frames = frames_of(LABELS, method.backbone.image.feature_width, **data)
    with torch.no_grad():
        method.begin_task(task_of(0, range(8), frames, LABELS))
    return method, frames


def test_whitened_prototypes_match_by_cosine_after_the_training_classes_whitening():
    fixed = {"method.shrinkage": 3, "method.temporal_weight": 0.5, "method.text_weight": 2}
    method, training = whitened(fixed)
    scores, frames = episode(method)

    known, _ = mean_and_first_term(training)
    within = np.mean([np.cov(known[it == LABELS].T) for it in range(8)], axis=0)
    shrunk = within + 3 * np.trace(within) / len(within) * np.eye(len(within))
    mean, term = mean_and_first_term(frames)
    white = (mean - known.mean(axis=0)) @ scipy.linalg.fractional_matrix_power(shrunk, -0.5)
    clips = unit(np.hstack([unit(white), 0.5 * term]))
    prototypes, texts = unit(clips[:8].reshape(4, 2, -1).mean(axis=1)), texts_of(method, CLASSES)
    by_text = mean[8:] @ texts.T - (known @ texts.T).mean(axis=0)
    np.testing.assert_allclose(scores, clips[8:] @ prototypes.T + 2 * by_text, atol=1e-4)


@pytest.mark.parametrize(("looks", "motion", "weight"), [(0.5, 0, 0), (0, 1, 1)])
def test_its_weights_follow_what_tells_the_training_classes_apart(looks, motion, weight):
    method, _ = whitened({}, looks=looks, motion=motion)
    _, temporal_weight, text_weight = method.chosen.tolist()
    assert temporal_weight == weight
    # These features have nothing to do with the names.
    assert text_weight <= 1


def test_a_smoke_run_reads_one_episodes_worth_of_each_training_class(store):
    plan = plan_of(store, {"method.name": "whitened_prototype", "data.frames": 1})
    step, cpu = plan.steps[plan.runs[0].train_ids[0]], torch.device("cpu")
    with open_context(step, Registry(), store, cpu, store=store, smoke=True) as context:
        _, [data] = context.runner.prepare_training(context)
        labels = torch.cat([batch.labels for batch in data.task.batches()])
    assert labels.bincount().tolist() == [2] * len(data.task.classes)
