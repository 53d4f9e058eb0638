"""PIVOT's transformer over a clip's frame features."""

import torch
from torch import Tensor, nn

LAYERS = 3
HEADS = 2
MLP_WIDTH = 2048


def sinusoids(count: int, width: int) -> Tensor:
    """(count, width): the sine and cosine of each position at geometrically falling rates."""
    rates = 10_000 ** -(torch.arange(0, width, 2) / width)
    angles = torch.arange(count)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]


class TemporalTransformer(nn.Module):
    positions: Tensor

    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.register_buffer("positions", sinusoids(frames, width), persistent=False)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, HEADS, MLP_WIDTH, dropout=0.0, batch_first=True, norm_first=True
                )
                for _ in range(LAYERS)
            )
        )

    def forward(self, frames: Tensor, prompts: Tensor | None = None) -> Tensor:
        """(videos, width) from (videos, frames, width) and prompts (videos, tokens, width)."""
        tokens = [self.class_token.expand(len(frames), -1, -1), frames + self.positions]
        if prompts is not None:
            tokens.append(prompts)
        return self.layers(torch.cat(tokens, dim=1))[:, 0]
