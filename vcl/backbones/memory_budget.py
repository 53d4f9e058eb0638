"""Decides, block by block, whether a device has room to keep a block's activations."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from vcl.devices import product_dtype

log = logging.getLogger(__name__)

USABLE_SHARE = 0.9
"""Of a device's memory. The rest is lost to gaps between the allocator's blocks."""

# What a block keeps for its backward pass, in multiples of its input's elements.
_KEPT_BY_BLOCK = 24
# In blocks: what a backward pass adds while it runs.
_GRADIENTS = 0.5
# This block, a later one that is computed again, its gradients, and a margin.
_BLOCKS_AT_PEAK = 3


@dataclass
class MemoryBudget:
    capacity: float
    """Bytes of the device that the step may take."""
    in_use: Callable[[], int]
    exceeded: bool = False
    """Whether any block has been refused."""

    def allows(self, tokens: Tensor, blocks_left: int) -> bool:
        """Whether a block may keep its activations: with the later ones', or their inputs."""
        block = _KEPT_BY_BLOCK * tokens.numel() * product_dtype(tokens).itemsize
        if_recomputed = _BLOCKS_AT_PEAK * block + blocks_left * tokens.nbytes
        needed = min(if_recomputed, (blocks_left + _GRADIENTS) * block)
        fits = self.in_use() + needed <= USABLE_SHARE * self.capacity
        if not (fits or self.exceeded):
            log.info("Checkpointing activations to fit in %.1f GiB.", self.capacity / 2**30)
            self.exceeded = True
        return fits

    def __deepcopy__(self, memo: object) -> Self:
        """A method's copy of a tower is on the same device."""
        return self
