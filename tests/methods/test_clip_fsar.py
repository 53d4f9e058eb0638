import pytest
import torch

from tests.methods.few_shot import CLASSES, alignment_loss, build, cosine, noise_episodes
from vcl.methods.clip_fsar.settings import ClipFsarSettings


@torch.no_grad()
def test_the_loss_follows_its_equation():
    method = build("clip_fsar", {"method.text_weight": 1.2, "method.text_scale": 4})
    episodes = noise_episodes(method)
    texts = method.backbone.text([f"a photo of {name}" for name in CLASSES])
    by_class = method.encode(episodes.clips).mean(1).split(4)
    terms = []
    for videos, label in zip(by_class, episodes.classes.flatten(), strict=True):
        for video in videos:
            logits = method.text_scale * torch.stack([cosine(video, text) for text in texts])
            terms.append(logits.logsumexp(0) - logits[label])
    expected = alignment_loss(method, episodes) + 1.2 * torch.stack(terms).mean()
    torch.testing.assert_close(method.loss(episodes), expected)


def test_a_copy_of_the_image_tower_trains_with_the_head_and_the_scale():
    method = build("clip_fsar")
    method.loss(noise_episodes(method)).backward()
    reached = {name for name, value in method.named_parameters() if value.grad is not None}
    assert reached == set(method.state())
    assert {name.split(".")[0] for name in reached} == {"image", "head", "text_scale"}


def test_the_rate_warms_up_and_drops_twice():
    factors = [ClipFsarSettings(name="clip_fsar").lr_factor(update, 20) for update in range(20)]
    assert factors == pytest.approx([0.5] + [1] * 7 + [0.1] * 4 + [0.01] * 8)
