import pytest
import torch

from tests.methods.few_shot import CLASSES, build, cosine, noise_clips
from tests.methods.harness import resolve
from vcl.errors import InputError


@pytest.mark.parametrize("name", ["prototype", "zero_shot"])
@torch.no_grad()
def test_scores_are_cosines_with_the_supports_or_the_names(name):
    method = build(name)
    clips = noise_clips(method, 9)
    query, *supports = [method.backbone.image(frames).mean(0) for frames in clips.frames]
    if name == "prototype":
        pairs = zip(supports[::2], supports[1::2], strict=True)
        targets = [a / a.norm() + b / b.norm() for a, b in pairs]
    else:
        targets = method.backbone.text([f"a photo of {action}" for action in CLASSES])

    features = method.encode(clips)
    prototypes = method.prototypes(features[1:].unflatten(0, (4, 2)), CLASSES)
    scores = method.score(method.queries(features[:1])[None], prototypes[None])
    torch.testing.assert_close(scores[0, 0], torch.stack([cosine(query, t) for t in targets]))


def test_zero_shot_refuses_towers_that_share_no_space():
    with pytest.raises(InputError, match="dinov2-small do not share a space"):
        resolve({"method.name": "zero_shot", "backbone.name": "dinov2-small"})
