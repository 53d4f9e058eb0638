"""Our forward pass over transformer blocks, in open_clip's layout.

Adapters and prefixes are arguments, so one frozen backbone serves every step that a process runs.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, cast, overload

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from vcl.backbones.attention import attend
from vcl.backbones.linear import linear, through
from vcl.backbones.memory_budget import MemoryBudget

Adapter = Callable[[Tensor], Tensor]
"""Maps a block's normalised input (N, L, width) to an addition to q, k and v (N, L, 3·width)."""
Adapters = Mapping[int, Adapter]

Prefix = tuple[Tensor, Tensor]
"""Keys and values, each (N, P, width), that a block attends to besides its tokens' own."""
Prefixes = Mapping[int, Prefix]


class AlwaysEval(nn.Module):
    """Stays in eval mode when the module that owns it starts training."""

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


@overload
def parameter(value: Tensor) -> nn.Parameter: ...
@overload
def parameter(value: Tensor | None) -> nn.Parameter | None: ...
def parameter(value: Tensor | None) -> nn.Parameter | None:
    if value is None or isinstance(value, nn.Parameter):
        return value
    return nn.Parameter(value.detach().clone(memory_format=torch.contiguous_format))


class Block(nn.Module):
    """Another library's pre-norm block, with its parts where open_clip's has them."""

    def __init__(
        self,
        *,
        norms: tuple[nn.Module, nn.Module],
        qkv: Sequence[Any],
        out: nn.Module,
        heads: int,
        mlp: nn.Module,
        scales: tuple[nn.Module, nn.Module] | None = None,
    ) -> None:
        """`qkv` is three linear layers, or one for all three."""
        super().__init__()
        attention: Any = nn.Module()
        attention.num_heads, attention.out_proj = heads, out
        attention.in_proj_weight = parameter(torch.cat([layer.weight for layer in qkv]))
        biases = [layer.bias for layer in qkv if layer.bias is not None]
        attention.in_proj_bias = parameter(torch.cat(biases)) if biases else None
        scales = scales or (nn.Identity(), nn.Identity())
        self.ln_1, self.attn, self.ls_1 = norms[0], attention, scales[0]
        self.ln_2, self.mlp, self.ls_2 = norms[1], mlp, scales[1]


class Scale(nn.Module):
    """LayerScale: a learned factor for each channel."""

    def __init__(self, gamma: nn.Parameter) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma


class Tower(AlwaysEval):
    """A stack of blocks."""

    def __init__(
        self, blocks: Iterable[nn.Module], projection: Tensor | None, *, causal: bool
    ) -> None:
        super().__init__()
        self.blocks: Any = nn.ModuleList(blocks)
        attention = cast(Any, self.blocks[0]).attn
        self.width: int = attention.in_proj_weight.shape[1]
        self.depth = len(self.blocks)
        self.heads: int = attention.num_heads
        self.feature_width = self.width if projection is None else projection.shape[1]
        self.causal = causal
        self.checkpointing: bool | MemoryBudget = False
        """Whether to compute each block again in the backward pass, and so save its memory.

        With a budget, only the blocks that it has no room for.
        """
        self.compiled = False

    def qkv_weight(self, block: int) -> Tensor:
        """W_q, W_k and W_v stacked, (3·width, width), with the output on the left."""
        return self.blocks[block].attn.in_proj_weight

    def lower(self, tokens: Tensor, stop: int, start: int = 0) -> Tensor:
        """The tokens after blocks [start, stop)."""
        for index in range(start, stop):
            tokens = self._run(index, tokens)
        return tokens

    def upper(
        self,
        tokens: Tensor,
        start: int,
        read: Tensor | None,
        adapters: Adapters | None = None,
        prefixes: Prefixes | None = None,
    ) -> Tensor:
        """The tokens after blocks [start, depth), or only that at `read[n]` of each sequence."""
        adapters, prefixes = adapters or {}, prefixes or {}
        running = range(start, self.depth)
        if unused := sorted({*adapters, *prefixes} - {*running}):
            raise ValueError(
                f"Blocks {unused} have an adapter or a prefix, "
                f"but only blocks {start} to {self.depth - 1} run."
            )
        if not running:
            return tokens if read is None else _pick(tokens, read)[:, 0]
        for index in running:
            tokens = self._run(
                index,
                tokens,
                adapter=adapters.get(index),
                prefix=prefixes.get(index),
                read=read if index == running[-1] else None,
            )
        return tokens if read is None else tokens[:, 0]

    def _run(self, index: int, tokens: Tensor, **options: Any) -> Tensor:
        def run(tokens: Tensor) -> Tensor:
            forward = _compiled_block() if self.compiled else run_block
            return forward(self.blocks[index], tokens, causal=self.causal, **options)

        if torch.is_grad_enabled() and self._recomputes(index, tokens):
            return checkpoint(run, tokens, use_reentrant=False)
        return run(tokens)

    def _recomputes(self, index: int, tokens: Tensor) -> bool:
        if isinstance(self.checkpointing, MemoryBudget):
            return not self.checkpointing.allows(tokens, self.depth - index)
        return self.checkpointing


def run_block(
    block: Any,
    tokens: Tensor,
    *,
    causal: bool,
    adapter: Adapter | None = None,
    prefix: Prefix | None = None,
    read: Tensor | None = None,
) -> Tensor:
    """One block on (N, L, width). With `read`, only that token of each sequence is computed."""
    attention, normalised = block.attn, block.ln_1(tokens)
    qkv = linear(normalised, attention.in_proj_weight, attention.in_proj_bias)
    if adapter is not None:
        qkv = qkv + adapter(normalised).to(qkv.dtype)
    queries, keys, values = qkv.chunk(3, dim=-1)
    if prefix is not None:
        keys, values = _prepend(prefix[0], keys), _prepend(prefix[1], values)

    mask = None
    if read is not None:
        tokens, queries = _pick(tokens, read), _pick(queries, read)
        if causal:
            mask = torch.arange(keys.shape[1], device=read.device) <= read.view(-1, 1, 1, 1)
    queries, keys, values = (
        part.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
        for part in (queries, keys, values)
    )
    mixed = attend(queries, keys, values, mask, causal=causal and mask is None)
    tokens = tokens + block.ls_1(through(attention.out_proj, mixed.transpose(1, 2).flatten(2)))
    return tokens + block.ls_2(through(block.mlp, block.ln_2(tokens)))


@functools.cache
def _compiled_block() -> Callable[..., Tensor]:
    """One function serves all blocks, so it is compiled once for each kind of call."""
    return torch.compile(run_block)


def _prepend(extra: Tensor, tokens: Tensor) -> Tensor:
    return torch.cat([extra.to(tokens.dtype).expand(len(tokens), -1, -1), tokens], dim=1)


def _pick(tokens: Tensor, positions: Tensor) -> Tensor:
    return tokens.gather(1, positions.view(-1, 1, 1).expand(-1, 1, tokens.shape[-1]))
