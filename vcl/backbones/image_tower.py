"""A vision transformer that takes prompts, prefixes and adapters."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vcl.backbones.blocks import Adapters, Prefixes, Tower


class ImageTower(Tower):
    """Runs the modules of an open_clip `VisionTransformer`."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, visual: Any, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(visual.transformer, visual.output_dim, causal=False)
        self.size: int = visual.image_size[0]
        self.patches = visual.conv1
        self.class_token = visual.class_embedding
        self.positions = visual.positional_embedding
        self.first_norm = visual.ln_pre
        self.last_norm = visual.ln_post
        self.projection = visual.proj
        self.register_buffer("pixel_mean", 255 * torch.tensor(mean), persistent=False)
        self.register_buffer("pixel_std", 255 * torch.tensor(std), persistent=False)

    def forward(self, pixels: Tensor, **options: Any) -> Tensor:
        return self.features(self.embed(pixels), **options)

    def embed(self, pixels: Tensor) -> Tensor:
        """Tokens (N, L, width), class token first, of pixels (N, size, size, 3) from 0 to 255."""
        if pixels.shape[1:] != (self.size, self.size, 3):
            raise ValueError(
                f"Expected pixels of shape (N, {self.size}, {self.size}, 3), "
                f"not {tuple(pixels.shape)}."
            )
        pixels = pixels.to(self.pixel_mean.device, non_blocking=True)
        images = ((pixels - self.pixel_mean) / self.pixel_std).permute(0, 3, 1, 2)
        patches = self.patches(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(pixels), 1, -1), patches], dim=1)
        return self.first_norm(tokens + self.positions)

    def features(
        self,
        tokens: Tensor,
        *,
        start: int = 0,
        prompts: Tensor | None = None,
        prefixes: Prefixes | None = None,
        adapters: Adapters | None = None,
    ) -> Tensor:
        """Features (N, feature_width) of tokens that have passed the blocks before `start`.

        Prompts (N, P, width) go between the class token and the patches, and get no position.
        """
        if prompts is not None:
            prompts = prompts.to(tokens.dtype).expand(len(tokens), -1, -1)
            tokens = torch.cat([tokens[:, :1], prompts, tokens[:, 1:]], dim=1)
        first = tokens.new_zeros(len(tokens), dtype=torch.long)
        features = self.last_norm(self.upper(tokens, start, first, adapters, prefixes))
        return features if self.projection is None else features @ self.projection
