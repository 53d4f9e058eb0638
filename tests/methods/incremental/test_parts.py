import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.methods.incremental.builders import begin, build, task_of, videos
from vcl.methods.incremental.classifier import Classifier, cosines
from vcl.methods.incremental.frames import patch_tokens
from vcl.methods.incremental.memory import Memory
from vcl.methods.incremental.options import ClassifierSettings


def memory_of(labels):
    """Each item is its own place in `labels`."""
    memory = Memory(dtype=torch.long)
    memory.add(torch.arange(len(labels)), torch.tensor(labels))
    return memory


@given(labels=st.lists(st.integers(0, 4)), per_class=st.integers(0, 6))
def test_memory_keeps_as_many_of_each_class_as_it_may(labels, per_class):
    memory = memory_of(labels)
    memory.keep(per_class)
    kept = memory.items.tolist()
    assert len(set(kept)) == len(kept)
    assert [labels[item] for item in kept] == memory.labels.tolist()
    for label in range(5):
        assert memory.labels.tolist().count(label) == min(per_class, labels.count(label))


def test_memory_chooses_at_random():
    torch.manual_seed(0)
    memory = memory_of([0] * 100)
    memory.keep(10)
    assert memory.items.min() < 50 < memory.items.max()


def test_memory_draws_the_classes_asked_for_equally_often():
    torch.manual_seed(0)
    labels = [0] * 2 + [1] * 30 + [2] * 5
    items, drawn = memory_of(labels).sample(4000, classes=2)
    assert [labels[item] for item in items] == drawn.tolist()
    assert drawn.bincount().tolist() == pytest.approx([2000, 2000], rel=0.05)


@pytest.mark.parametrize("kind", ["cosine", "linear"])
def test_the_classifier_loss_reads_and_moves_only_the_classes_given(kind):
    torch.manual_seed(0)
    classifier = Classifier(ClassifierSettings(name="x", classifier=kind), classes=6, width=4)
    feature = 3 * torch.randn(4)
    loss = classifier.loss(feature[None], torch.tensor([3]), range(2, 5))
    logits = classifier.weight[2:5] @ feature * (16 / feature.norm() if kind == "cosine" else 1)
    torch.testing.assert_close(loss, logits.logsumexp(0) - logits[1])
    loss.backward()
    assert classifier.weight.grad.any(dim=1).tolist() == [False, False, True, True, True, False]


def test_cosines_stay_apart_under_mixed_precision():
    with torch.autocast("cpu", torch.bfloat16):
        near, far = cosines(torch.tensor([[1.0, 0]]), torch.tensor([[1, 0.01], [1, 0.02]]))[0]
    assert near > far


def test_patch_tokens_come_from_the_tasks_own_videos():
    method = build("l2p")
    pixels = videos(method).clips.pixels(method.view)[24:48].flatten(0, 1)
    own = method.backbone.image.embed(pixels)[:, 1:].flatten(0, 1)
    tokens = patch_tokens(method, task_of(method, 1))
    assert torch.cdist(tokens.double(), own.double()).min(1).values.max() < 1e-3


def test_nearest_mean_matches_numpy():
    method = build("nearest_mean")
    begin(method, 1)

    def unit(rows):
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    def features(batch):
        clips = batch.clips.pixels(method.view)
        return unit(np.stack([method.backbone.image(clip).numpy().mean(0) for clip in clips]))

    train, test = videos(method), videos(method, "val")
    known = features(train)
    means = unit(np.stack([known[train.labels.numpy() == c].mean(0) for c in range(4)]))
    scores = method.predict(test.clips, seen=4).scores
    np.testing.assert_allclose(scores, features(test) @ means.T, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings", "rows"),
    [
        ("finetune", {}, [0, 1, 2, 3]),
        ("l2p", {}, [0, 1, 2, 3]),
        ("l2p", {"method.memory_per_class": 0}, [2, 3]),
        ("coda_prompt", {}, [0, 1, 2, 3]),
        ("coda_prompt", {"method.memory_per_class": 0}, [2, 3]),
        ("costep", {"method.unet_width": 8}, [2, 3]),
        ("costep", {"method.unet_width": 8, "method.mask_logits": False}, [0, 1, 2, 3]),
        ("costep", {"method.unet_width": 8, "method.replay_classifier": True}, [0, 1, 2, 3]),
    ],
)
def test_which_classes_a_micro_batch_of_the_second_task_trains(name, settings, rows):
    method = build(name, settings)
    stage = method.stages(begin(method, 1))[0]
    stage.loss(videos(method, "train", [24, 25])).backward()
    assert method.classifier.weight.grad.any(dim=1).nonzero()[:, 0].tolist() == rows


@pytest.mark.parametrize("name", ["l2p", "coda_prompt", "pivot"])
def test_the_last_stage_replays_videos_of_the_earlier_classes(name):
    method = build(name, {"method.memory_per_class": 3})
    replay = method.stages(begin(method, 2))[-1].replay
    assert videos(method, "train", replay).labels.bincount().tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize("masked", [True, False])
def test_costep_asks_to_be_unmasked_just_when_one_class_leaves_it_no_loss(masked):
    settings = {"method.unet_width": 8, "method.mask_logits": masked}
    method = build("costep", settings, task_sizes=(5, 1))
    stage = method.stages(begin(method, 1))[0]
    loss = stage.loss(videos(method, "train", [-1]))
    assert (loss.item() == 0) == bool(method.settings._to_unmask()) == masked
