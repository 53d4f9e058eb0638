"""Dropout whose mask keeps up with a CPU's bf16 products."""

import torch
from torch import Tensor, nn

from vcl.devices import product_dtype

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """Torch draws 64 random bits for each element, one at a time. In bf16 this draws 16.

    In fp32 the mask is a small part of an update, and stays torch's own for the same seed.
    """

    def forward(self, input: Tensor) -> Tensor:
        # An estimate for a GPU switches oneDNN off, to count what the card would run.
        on_cpu = input.is_cpu and torch.backends.mkldnn.enabled
        if not (self.training and self.p and on_cpu and product_dtype(input) == torch.bfloat16):
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape)
        dropped = int(self.p * _LEVELS)
        kept = draws >= dropped - _LEVELS // 2
        return input * kept.to(input.dtype).mul_(_LEVELS / (_LEVELS - dropped))
