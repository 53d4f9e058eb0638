import platform

import pytest
import torch
import torch.nn.functional as F
from open_clip.layers import QuickGELU
from torch import nn
from transformers.activations import QuickGELUActivation

from vcl.backbones.linear import linear, through, widen


@pytest.mark.parametrize("trained", [True, False])
@pytest.mark.parametrize("shape", [(200,), (0, 200), (7, 200), (3, 5, 200)])
def test_values_and_gradients_equal_those_of_torch_in_double_precision(shape, trained, monkeypatch):
    monkeypatch.setattr("vcl.backbones.linear._AVAILABLE", platform.machine() == "x86_64")
    torch.manual_seed(0)
    tensors = torch.randn(*shape[:-1], 400)[..., ::2], torch.randn(300, 200), torch.randn(300)
    outcomes = []
    for function, dtype in ((linear, torch.float32), (F.linear, torch.float64)):
        inputs, weight, bias = (tensor.detach().to(dtype) for tensor in tensors)
        leaves = [it.requires_grad_() for it in ((inputs, weight, bias) if trained else (inputs,))]
        outputs = function(inputs, weight / 10, bias)
        gradients = torch.autograd.grad(outputs.square().sum(), leaves)
        outcomes.append([it.double() for it in (outputs, *gradients)])
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("outputs", [192, 2304])
def test_widening_is_a_linear_layer(outputs):
    torch.manual_seed(0)
    inputs, weight = torch.randn(3, 5, 6), torch.randn(outputs, 6)
    torch.testing.assert_close(widen(inputs, weight), F.linear(inputs, weight))


@pytest.mark.parametrize(
    ("activation", "bias"), [(QuickGELU, True), (QuickGELUActivation, True), (QuickGELU, False)]
)
def test_a_quick_gelu_mlp_gives_its_own_values_and_gradients_from_one_wide_pass(activation, bias):
    torch.manual_seed(0)
    mlp = nn.Sequential(nn.Linear(8, 32, bias), activation(), nn.Linear(32, 8, bias)).double()
    inputs = torch.randn(3, 5, 8, dtype=torch.float64, requires_grad=True)

    def outcome(outputs):
        return outputs, *torch.autograd.grad(outputs.square().sum(), [inputs, *mlp.parameters()])

    expected = outcome(mlp(inputs))
    mlp[1].register_forward_hook(lambda *_: pytest.fail("The activation ran by itself."))
    torch.testing.assert_close(outcome(through(mlp, inputs)), expected)
