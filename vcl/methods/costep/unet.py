"""A small conditional U-Net that runs along the tokens of a prompt."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcl.backbones.linear import through
from vcl.methods.incremental.temporal import sinusoids

LEVELS = 3
CHANNELS_PER_GROUP = 8


class Convolution(nn.Module):
    """A convolution of kernel 3 along (batch, length, channels), then GroupNorm and Mish."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Over so few tokens, one matrix product is much quicker on a CPU than Conv1d.
        self.kernel = nn.Linear(3 * inputs, outputs)
        self.norm = nn.GroupNorm(outputs // CHANNELS_PER_GROUP, outputs)

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(x, (0, 0, 1, 1))
        x = through(self.kernel, torch.cat([padded[:, :-2], x, padded[:, 2:]], dim=-1))
        # As an image one pixel wide, x is channels-last, which GroupNorm takes without a copy.
        return F.mish(self.norm(x.unsqueeze(2).movedim(-1, 1)).squeeze(-1).mT)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, context_width: int) -> None:
        super().__init__()
        self.first = Convolution(inputs, outputs)
        self.context = nn.Linear(context_width, outputs)
        self.second = Convolution(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.shortcut(x) + self.second(self.first(x) + self.context(context)[:, None])


class Level(nn.Module):
    def __init__(self, inputs: int, outputs: int, context_width: int) -> None:
        super().__init__()
        self.first = ResidualBlock(inputs, outputs, context_width)
        self.second = ResidualBlock(outputs, outputs, context_width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.second(self.first(x, context), context)


class UNet(nn.Module):
    """Maps (batch, length, token_width) to the same, given a step and a condition for each row."""

    steps: Tensor

    def __init__(
        self, *, length: int, token_width: int, condition_width: int, steps: int, width: int
    ) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(LEVELS)]
        context_width = 2 * width
        self.register_buffer("steps", sinusoids(steps, width), persistent=False)
        self.context = nn.Sequential(nn.Linear(width + condition_width, context_width), nn.Mish())
        self.enter = nn.Linear(token_width, width)
        # Convolutions treat all places alike, yet each token of a prompt has a value of its own.
        self.positions = nn.Parameter(torch.randn(length, width))
        self.down = nn.ModuleList(
            Level(inputs, outputs, context_width) for inputs, outputs in pairwise([width, *widths])
        )
        self.up = nn.ModuleList(
            Level(below + skip, skip, context_width) for below, skip in pairwise(widths[::-1])
        )
        self.leave = nn.Linear(width, token_width)

    def forward(self, tokens: Tensor, step: Tensor, condition: Tensor) -> Tensor:
        context = self.context(torch.cat([self.steps[step], condition], dim=-1))
        first, *lower = self.down
        x = first(self.enter(tokens) + self.positions, context)
        skips = []
        for level in lower:
            skips.append(x)
            x = level(x[:, ::2], context)
        for level, skip in zip(self.up, reversed(skips), strict=True):
            doubled = x.repeat_interleave(2, dim=1)[:, : skip.shape[1]]
            x = level(torch.cat([doubled, skip], dim=-1), context)
        return self.leave(x)
