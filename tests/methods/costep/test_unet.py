import pytest
import torch
import torch.nn.functional as F

from vcl.methods.costep.settings import CoStepSettings
from vcl.methods.costep.unet import Convolution, UNet


@pytest.mark.parametrize("length", [1, 5])
def test_the_convolution_equals_torchs(length):
    torch.manual_seed(0)
    layer, x = Convolution(4, 16), torch.randn(3, length, 4)
    weight = layer.kernel.weight.unflatten(1, (3, 4)).mT
    expected = F.mish(F.group_norm(F.conv1d(x.mT, weight, layer.kernel.bias, padding=1), 2))
    torch.testing.assert_close(layer(x), expected.mT)


@pytest.mark.parametrize("length", [1, 2, 3, 6, 7])
def test_any_length_works_and_every_input_and_parameter_counts(length):
    torch.manual_seed(0)
    unet = UNet(length=length, token_width=5, condition_width=4, steps=3, width=8)
    tokens, step, condition = torch.randn(2, length, 5), torch.tensor([0, 2]), torch.randn(2, 4)
    output = unet(tokens, step, condition)
    assert output.shape == tokens.shape
    assert not torch.allclose(output, unet(-tokens, step, condition))
    assert not torch.allclose(output, unet(tokens, step.flip(0), condition))
    assert not torch.allclose(output, unet(tokens, step, -condition))
    torch.testing.assert_close(output[:1], unet(tokens[:1], step[:1], condition[:1]))

    output.square().sum().backward()
    assert [name for name, each in unet.named_parameters() if not each.grad.any()] == []


def test_the_default_has_about_four_million_parameters_on_vit_b():
    width = CoStepSettings(name="costep").unet_width
    unet = UNet(length=6, token_width=768, condition_width=1024, steps=50, width=width)
    assert sum(each.numel() for each in unet.parameters()) == pytest.approx(4e6, rel=0.1)
