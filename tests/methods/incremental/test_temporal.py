import math

import pytest
import torch

from vcl.methods.incremental.temporal import TemporalTransformer, sinusoids


def test_sinusoids_match_their_formula():
    angle = 3 / 10_000 ** (4 / 8)
    assert sinusoids(5, 8)[3, 4:6].tolist() == pytest.approx([math.sin(angle), math.cos(angle)])


def test_the_transformer_sees_order_and_prompts():
    torch.manual_seed(0)
    transformer, frames = TemporalTransformer(16, frames=4), torch.randn(2, 4, 16)
    features = transformer(frames)
    assert features.shape == (2, 16)
    assert not torch.allclose(features, transformer(frames.flip(1)), atol=1e-3)
    assert not torch.allclose(features, transformer(frames, torch.randn(2, 3, 16)), atol=1e-3)
