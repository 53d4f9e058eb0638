import pytest
import torch
from torch import nn

from vcl.methods.matching.head import MatchingHead


def make_head(width):
    torch.manual_seed(0)
    head = MatchingHead(width, heads=8, mlp_width=64, attention_dropout=0.2, mlp_dropout=0.05)
    for parameter in head.parameters():
        nn.init.normal_(parameter, std=0.2)
    return head.eval()


def test_it_equals_a_block_built_on_torchs_own_attention():
    head, tokens = make_head(32), torch.randn(3, 5, 32)
    attention = nn.MultiheadAttention(32, 8, batch_first=True)
    attention.in_proj_weight, attention.out_proj = head.qkv.weight, head.out[0]
    normalised = head.norm(tokens)
    attended = tokens + attention(normalised, normalised, normalised)[0]
    torch.testing.assert_close(head(tokens), attended + head.mlp(attended))


@pytest.mark.parametrize("width", [4, 20])
def test_the_heads_need_not_divide_the_width(width):
    assert make_head(width)(torch.randn(2, 3, width)).shape == (2, 3, width)
