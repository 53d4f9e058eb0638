"""Attention, by the route that trains fastest on the device."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Plain products keep every pair of tokens' weight, which only a short sequence has room for.
_MAX_PLAIN_TOKENS = 320


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, *, causal: bool
) -> Tensor:
    """`F.scaled_dot_product_attention`, to rounding."""
    if keys.dtype == torch.bfloat16 and keys.requires_grad:
        # Trained keys share a large offset. The softmax ignores it, but in bf16 it drowns the
        # logits and the queries' gradient.
        keys = keys - keys.mean(dim=-2, keepdim=True).detach()
        # On a CPU, the fused kernel trains 2 to 7 times slower in bf16 than oneDNN's products do.
        by_onednn = keys.is_cpu and torch.backends.mkldnn.enabled
        if by_onednn and mask is None and not causal and keys.shape[-2] <= _MAX_PLAIN_TOKENS:
            return ((queries * keys.shape[-1] ** -0.5) @ keys.mT).softmax(dim=-1) @ values
    return F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=causal)
