"""What the shipped weights can do, judged on training and validation classes alone."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from vcl.backbones.loading import load_backbone
from vcl.backbones.tiny.pretrain import CAPTIONS, pretrain
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.backbones.tiny.stills import NO_ANSWER, Stills, shrink
from vcl.config.settings import BackboneSettings
from vcl.data.shapes.actions import ACTIONS, CLASS_SPLIT
from vcl.data.shapes.generate import film

UNSEEN_SEED = 1
TAKES = 6


@pytest.fixture(scope="module")
def tiny():
    return load_backbone(BackboneSettings(name="tiny"), 32)


def test_the_weights_are_small_enough_to_ship():
    assert TINY_WEIGHTS.stat().st_size < 3e6


def test_no_caption_names_an_action():
    verbs = {word for name in ACTIONS for word in name.split("_") if word.endswith("ing")}
    stems = {verb[:4] for verb in verbs - {"ring", "tipping"}} | {"tipp"}
    assert len(stems) > 20
    assert not [word for text in CAPTIONS for word in text.split() if word[:4] in stems]


@pytest.mark.parametrize(("side", "at_least"), [(1, 0.9), (2, 0.7), (3, 0.6)])
def test_unseen_pictures_match_their_captions(tiny, side, at_least):
    batch = Stills(100, UNSEEN_SEED).batch(400, side)
    images, scores, chances = tiny.image(batch.pixels), [], []
    for captions, answers in zip(batch.captions, batch.answers.T, strict=True):
        texts = F.normalize(tiny.text([f"a photo of {caption}" for caption in captions]))
        right = (images @ texts.T).argmax(1) == answers
        scores.append(right[answers != NO_ANSWER].float().mean())
        chances.append(1 / len(captions))
    assert np.mean(chances) < 0.3
    assert np.mean(scores) > at_least


def test_frozen_features_tell_actions_apart(tiny):
    names = CLASS_SPLIT["train"] + CLASS_SPLIT["val"]
    clips = [
        film("shapes", ACTIONS[name], index * TAKES + take)[2::4]
        for index, name in enumerate(names)
        for take in range(TAKES)
    ]
    frames = tiny.image(shrink(torch.from_numpy(np.concatenate(clips))))
    videos = F.normalize(frames.view(len(names), TAKES, 8, -1).mean(2), dim=-1)
    means = F.normalize(videos[:, :3].mean(1), dim=-1)
    right = (videos[:, 3:] @ means.T).argmax(-1) == torch.arange(len(names))[:, None]
    # Chance is 1 in 30. Averaged frames cannot tell a pair apart, which caps the score near 60%.
    assert 0.4 < right.float().mean() < 0.75


@pytest.mark.slow
def test_pretraining_is_seeded_and_its_output_loads(tmp_path):
    files = [tmp_path / f"{number}.safetensors" for number in range(3)]
    for file, seed in zip(files, (0, 0, 1), strict=True):
        pretrain(file, updates=2, scenes=4, seed=seed)
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()
    backbone = load_backbone(BackboneSettings(name="tiny", weights=str(files[0])), 32)
    assert not torch.equal(*backbone.text(["a ball rolling", "a ball falling"]))
