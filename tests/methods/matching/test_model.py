import pytest
import torch

from tests.methods.few_shot import CLASSES, build, cosine, noise_clips, noise_episodes, visual_logit
from tests.methods.harness import resolve
from vcl.errors import InputError

METHODS = ["p2a", "clip_fsar"]


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("scoring", ["visual", "text", "fused"])
@torch.no_grad()
def test_scores_follow_their_equations(name, scoring):
    method = build(name, {"eval.scoring": scoring, "method.text_scale": 3})
    features = method.encode(noise_clips(method, 10))
    queries, supports = features[:2], features[2:].unflatten(0, (4, 2))
    scores = method.score(method.queries(queries)[None], method.prototypes(supports, CLASSES)[None])

    for query, row in zip(queries, scores[0], strict=True):
        known = zip(supports, CLASSES, strict=True)
        visual = torch.stack([visual_logit(method, query, *pair) for pair in known])
        cosines = [cosine(query.mean(0), text) for text in method.encode_text(CLASSES)]
        text = method.text_scale * torch.stack(cosines)
        fused = (text.softmax(0) ** 0.9 * (visual / 8).softmax(0) ** 0.1).log()
        torch.testing.assert_close(row, {"visual": visual, "text": text, "fused": fused}[scoring])


@pytest.mark.parametrize("name", METHODS)
@torch.no_grad()
def test_state_carries_over_to_other_classes(name):
    trained, other = build(name), build(name, classes=[])
    for value in other.state().values():
        value.zero_()
    other.load_state(trained.state())
    clips = noise_clips(trained, 2)
    expected, found = (m.prototypes(m.encode(clips)[None], ["jumping"]) for m in (trained, other))
    assert torch.equal(found, expected)


@pytest.mark.parametrize("name", METHODS)
def test_mixed_precision_stays_close_to_fp32(name):
    method = build(name)
    episodes = noise_episodes(method)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = method.loss(episodes)
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(method.loss(episodes).item(), rel=0.03)


def test_a_template_needs_a_place_for_the_name():
    with pytest.raises(InputError, match=r"must contain \{name\}"):
        resolve({"method.name": "p2a", "method.template": "a photo of {}"})


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_unaligned_towers_are_joined_by_a_trained_map(name):
    method = build(name, {"backbone.name": "dinov2-small", "data.size": 28, "data.frames": 2})
    method.loss(noise_episodes(method)).backward()
    gradients = {name: it.grad for name, it in method.named_parameters() if it.requires_grad}
    assert "text_map.weight" in gradients
    assert [name for name, it in gradients.items() if it is None or not it.any()] == []
