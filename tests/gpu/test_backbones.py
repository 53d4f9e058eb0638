"""Features and gradients on a GPU, against the CPU's and against fp32."""

import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

import vcl
from tests.backbones.small_models import FRAMES, SIZE, random_pixels, save_small
from tests.cells import FROZEN
from tests.gpu.conftest import waits_forbidden
from tests.methods.few_shot import build, noise_episodes
from tests.methods.harness import plan_of, run_here
from vcl.backbones.loading import load_backbone
from vcl.config.settings import BackboneSettings
from vcl.data.catalog import open_dataset
from vcl.data.pools import videos_of
from vcl.data.stream import ClipStream
from vcl.data.views import View
from vcl.methods.interface import Task

pytestmark = pytest.mark.gpu


def assert_near(found, expected, share):
    assert (found.cpu() - expected).norm() < share * expected.norm()


def test_an_encode_step_stores_the_features_that_a_cpu_computes(new_store):
    store = new_store()
    run_here(store, plan_of(store, FROZEN), encode=True)
    sweep = {"base": FROZEN | {"backbone.name": "tiny"}}
    stored = vcl.features(sweep, store=store.url, motion=True).rename({"feature": "clip"})
    dataset = open_dataset(store, FROZEN["data.name"])
    with ClipStream(dataset.root, None, 1) as stream:
        pixels = torch.from_numpy(stream.read(videos_of(dataset.videos), View(2, 32)))
    expected = copy.deepcopy(load_backbone(BackboneSettings(name="tiny"), 32)).cpu().encode(pixels)
    for kind in ("clip", "flow", "changes"):
        assert_near(torch.tensor(stored[kind].to_numpy()), getattr(expected, kind), 0.02)


def test_the_host_never_waits_for_the_card_as_it_encodes():
    backbone = copy.deepcopy(load_backbone(BackboneSettings(name="tiny"), 32)).cuda()
    clips = random_pixels(8, 32).unflatten(0, (2, 4)).cuda()
    with waits_forbidden():
        features = backbone.encode(clips)
    assert features.flow.any()


@pytest.mark.parametrize("family", ["xclip", "videomae", "timesformer", "vivit", "vjepa2"])
def test_a_video_model_agrees_with_the_cpu(family, tmp_path):
    backbone = load_backbone(BackboneSettings(name=str(save_small(family, tmp_path))), SIZE)
    clips = random_pixels(2 * FRAMES, SIZE).unflatten(0, (2, FRAMES))
    expected = backbone.cpu().encode(clips)
    for found, on_cpu in zip(backbone.cuda().encode(clips), expected, strict=True):
        assert_near(found, on_cpu, 0.02)


def test_p2as_gradients_in_bf16_point_where_those_in_fp32_do(vit_b16):
    method = build("p2a", vit_b16 | {"data.frames": 2})
    episodes = noise_episodes(method)
    episodes = replace(episodes, classes=episodes.classes.cuda())
    [stage] = method.cuda().stages(Task(0, range(4), 24, lambda: iter(())))

    def gradients(lowered):
        """By part. The head's is thirty times the adapters', and would hide any fault in those."""
        method.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=lowered):
            loss = stage.loss(episodes)
        loss.backward()
        return [
            torch.cat([each.grad.flatten() for each in part.parameters() if each.grad is not None])
            for part in (method.head, method.image_blocks, method.text_blocks)
        ]

    for lowered, exact in zip(gradients(True), gradients(False), strict=True):
        assert F.cosine_similarity(lowered, exact, dim=0) > 0.98
