import numpy as np
import open_clip
import pytest
import scipy.stats
import torch

from tests.methods.few_shot import (
    CLASSES,
    NEGATIVES,
    alignment_loss,
    build,
    cosine,
    noise_clips,
    noise_episodes,
)
from tests.methods.harness import resolve, train_and_evaluate
from vcl.backbones.backbone import Backbone, Towers
from vcl.backbones.open_clip.model import image_tower, text_tower
from vcl.errors import InputError
from vcl.methods.interface import Context
from vcl.methods.p2a.model import P2A
from vcl.methods.p2a.settings import SPEC, P2ASettings


def p2a(**settings):
    return P2ASettings(name="p2a", **settings)


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        ({}, "eeeemmhhhh"),
        ({}, "eeeeeeeemmmmhhhhhhhh"),
        ({}, "eemhh"),
        ({}, "emh"),
        ({"easy_until": 0, "medium_until": 0.5}, "mmhh"),
        ({"curriculum": "easy"}, "eee"),
        ({"curriculum": "hard"}, "hhh"),
    ],
)
def test_the_curriculums_boundaries(settings, levels):
    epochs = len(levels)
    assert "".join(p2a(**settings).level(epoch, epochs)[0] for epoch in range(epochs)) == levels


def test_boundaries_out_of_order_are_refused():
    with pytest.raises(InputError, match=r"easy_until is 0\.7, which is after"):
        resolve({"method.name": "p2a", "method.easy_until": 0.7})


def test_negatives_are_read_only_where_they_act():
    assert SPEC.inputs(p2a(alpha=0), ["juggling jellyfish"]) == {}
    with pytest.raises(InputError, match="juggling jellyfish"):
        SPEC.inputs(p2a(), ["juggling jellyfish"])


@pytest.mark.parametrize(
    ("alpha", "positive", "epoch", "level"),
    [(0, "text", 0, "easy"), (0.7, "text", 3, "easy"), (0.7, "supports", 6, "hard")],
)
@torch.no_grad()
def test_the_loss_follows_its_equation(alpha, positive, epoch, level):
    settings = {"method.alpha": alpha, "method.positive": positive, "method.temperature": 0.2}
    method = build("p2a", {**settings, "train.epochs": 10})
    episodes = noise_episodes(method, epoch)
    by_class = method.encode(episodes.clips).mean(1).split(4)
    terms = []
    for videos, label in zip(by_class, episodes.classes.flatten(), strict=True):
        name = CLASSES[label]
        target = method.encode_text([name])[0] if positive == "text" else videos[:2].mean(0)
        negatives = method.encode_text(NEGATIVES[name][level])
        for video in videos:
            right = (cosine(video, target) / 0.2).exp()
            wrong = sum((cosine(video, negative) / 0.2).exp() for negative in negatives)
            terms.append(-(right / (right + wrong)).log())
    expected = alignment_loss(method, episodes) + alpha * torch.stack(terms).mean()
    torch.testing.assert_close(method.loss(episodes), expected)


@torch.no_grad()
def test_the_text_reading_scores_and_takes_both_losses_after_the_head():
    settings = {"method.reading": "text", "method.text_scale": 3, "method.alpha": 0.7}
    method = build("p2a", settings | {"eval.scoring": "text"})
    episodes = noise_episodes(method)
    features = method.encode(episodes.clips).unflatten(0, (2, 3, 4))
    alignment, contrast = [], []
    for ways, labels in zip(features, episodes.classes, strict=True):
        names = [CLASSES[label] for label in labels]
        texts, prototypes = method.encode_text(names), method.prototypes(ways[:, :2], names)
        for way, place in np.ndindex(3, 4):
            clip = ways[way, place][None]
            video = method.head(clip)[0].mean(0)
            logits = torch.stack([3 * cosine(video, text) for text in texts])
            scores = method.score(method.queries(clip)[None], prototypes[None])
            torch.testing.assert_close(scores[0, 0], logits)
            if place >= episodes.shots:
                alignment.append(logits.logsumexp(0) - logits[way])
            candidates = method.encode_text([names[way], *NEGATIVES[names[way]]["easy"]])
            cosines = torch.stack([cosine(video, text) for text in candidates])
            contrast.append(cosines.logsumexp(0) - cosines[0])
    expected = torch.stack(alignment).mean() + 0.7 * torch.stack(contrast).mean()
    torch.testing.assert_close(method.loss(episodes), expected)


def test_the_text_reading_refuses_otam_scores():
    with pytest.raises(InputError, match=r"Set eval\.scoring to text or fused"):
        resolve({"method.name": "p2a", "method.reading": "text"})


@torch.no_grad()
def test_starting_from_the_frozen_lower_blocks_equals_a_whole_pass():
    method = build("p2a")
    clips = noise_clips(method, 2)
    adapters = {int(block): adapter for block, adapter in method.image_blocks.items()}
    whole = method.backbone.image(clips.frames.flatten(0, 1), adapters=adapters)
    torch.testing.assert_close(method.encode(clips).flatten(0, 1), whole)
    assert not torch.allclose(whole, method.backbone.image(clips.frames.flatten(0, 1)), atol=1e-3)


@pytest.mark.parametrize("subspace", ["entropy", 5, "none"])
def test_every_adapter_moves_and_keeps_out_of_the_protected_subspace(store, subspace):
    short = {"train.epochs": 1, "train.episodes": 4, "train.batch_size": 1, "eval.episodes": 2}
    settings = {"method.name": "p2a", "method.subspace": subspace, "data.frames": 2, **short}
    method = train_and_evaluate(store, settings).method
    towers = {method.backbone.image: method.image_blocks, method.backbone.text: method.text_blocks}
    for tower, adapters in towers.items():
        assert list(map(int, adapters)) == list(range(tower.depth // 2, tower.depth))
        for block, adapter in adapters.items():
            weights = tower.qkv_weight(int(block)).detach().double().cpu().chunk(3)
            changes = adapter.weight_change().detach().double().cpu().chunk(3)
            for weight, change in zip(weights, changes, strict=True):
                vectors, values, _ = np.linalg.svd(weight.numpy())
                k = 5 if subspace == 5 else int(np.exp(scipy.stats.entropy(values)))
                assert change.norm() > 1e-7
                leak = np.linalg.norm(vectors[:, :k].T @ change.numpy()) / change.norm()
                assert leak > 0.3 if subspace == "none" else leak < 1e-4


@torch.no_grad()
def test_with_no_blocks_adapted_only_the_head_trains():
    method = build("p2a", {"method.adapted_fraction": 0})
    clips = noise_clips(method, 2)
    frozen = method.backbone.image(clips.frames.flatten(0, 1))
    torch.testing.assert_close(method.encode(clips).flatten(0, 1), frozen)
    assert {name.split(".")[0] for name in method.state()} == {"head"}


def test_a_subspace_as_wide_as_the_tower_is_refused():
    with pytest.raises(InputError, match="leaves nothing to adapt") as error:
        build("p2a", {"method.subspace": 5000})
    assert error.value.key == "method.subspace"


def test_parameter_counts_at_the_shape_of_vit_b16():
    with torch.device("meta"):
        clip = open_clip.CLIP(**open_clip.get_model_config("ViT-B-16-quickgelu"))
    backbone = Backbone(Towers(image_tower(clip, [0] * 3, [1] * 3), text_tower(clip)))
    # Weights without values have no SVD. Its bases are buffers, so the counts are the same.
    method = P2A(Context(resolve({"method.name": "p2a", "method.subspace": "none"}), backbone))
    counts = {name: value.numel() for name, value in method.state().items()}
    assert sum(count for name, count in counts.items() if "_blocks." in name) == 92_160
    assert round(sum(counts.values()) / 2**20, 1) == 3.1
    assert sum(value.numel() for value in method.trained_parameters()) == sum(counts.values())
