import pytest
import scipy.stats
import torch
import torch.nn.functional as F

from vcl.methods.p2a.dropout import Dropout


def dropped(inputs, p, seed=0, bf16=True):
    torch.manual_seed(seed)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        return Dropout(p)(inputs)


@pytest.mark.parametrize("p", [0.01, 0.25, 0.999])
def test_in_bf16_each_element_is_dropped_independently_and_the_mean_is_kept(p):
    inputs = torch.ones(333, 1001, requires_grad=True)
    outputs = dropped(inputs, p)
    zeros = (outputs == 0).flatten()
    assert outputs.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=0.01)
    # Four neighbours share one random word.
    for place in range(4):
        own, following = zeros[place:-4:4], zeros[place + 1 : -3 : 4]
        assert scipy.stats.binomtest(int(own.sum()), len(own), p).pvalue > 1e-3
        assert scipy.stats.binomtest(int((own & following).sum()), len(own), p**2).pvalue > 1e-3
    assert torch.equal(torch.autograd.grad(outputs.sum(), inputs)[0], outputs)


def test_the_mask_follows_the_seed_and_is_torchs_own_in_fp32():
    inputs = torch.ones(5, 77)
    assert torch.equal(dropped(inputs, 0.25), dropped(inputs, 0.25))
    assert not torch.equal(dropped(inputs, 0.25), dropped(inputs, 0.25, seed=1))
    torch.manual_seed(0)
    assert torch.equal(F.dropout(inputs, 0.25), dropped(inputs, 0.25, bf16=False))


def test_nothing_is_dropped_in_an_evaluation():
    with torch.autocast("cpu", torch.bfloat16):
        assert Dropout(0.25).eval()(torch.ones(100)).all()
