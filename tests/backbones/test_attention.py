import pytest
import torch
import torch.nn.functional as F

from vcl.backbones.attention import attend


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("tokens", [20, 330])
def test_values_and_gradients_in_bf16_are_those_of_double_precision(tokens, causal):
    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 2, tokens, 16).bfloat16()
    inputs[1] += 16  # Trained keys share a large offset.
    ours, exact = inputs.clone().requires_grad_(), inputs.double().requires_grad_()
    found = attend(*ours, None, causal=causal)
    expected = F.scaled_dot_product_attention(*exact, is_causal=causal)
    for outputs in (found, expected):
        outputs.square().sum().backward()
    assert (found - expected).norm() < 0.02 * expected.norm()
    assert (ours.grad - exact.grad).norm() < 0.02 * exact.grad.norm()
