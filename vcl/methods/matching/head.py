"""The transformer block that puts a clip's frame features in each other's context."""

import math

import torch.nn.functional as F
from torch import Tensor, nn


class MatchingHead(nn.Module):
    """CLIP-FSAR's block: normalised before attention only, and with no positions."""

    def __init__(
        self,
        width: int,
        *,
        heads: int,
        mlp_width: int,
        attention_dropout: float,
        mlp_dropout: float,
    ) -> None:
        super().__init__()
        self.heads = heads
        attention_width = heads * math.ceil(width / heads)
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * attention_width, bias=False)
        self.out = nn.Sequential(nn.Linear(attention_width, width), nn.Dropout(attention_dropout))
        self.mlp = nn.Sequential(
            nn.Linear(width, mlp_width),
            nn.GELU(),
            nn.Dropout(mlp_dropout),
            nn.Linear(mlp_width, width),
            nn.Dropout(mlp_dropout),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(clips, tokens, width), in and out."""
        qkv = self.qkv(self.norm(tokens)).unflatten(-1, (3, self.heads, -1))
        attended = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)
