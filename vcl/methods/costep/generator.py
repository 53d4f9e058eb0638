"""The distribution of prompts given a video: a diffusion model in standardised coordinates."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcl.methods.costep.diffusion import Diffusion, Network, keyed_noise, noise_schedule
from vcl.methods.costep.settings import CoStepSettings
from vcl.methods.costep.unet import UNet


class Standardiser(nn.Module):
    """Centres each dimension, and scales all of them together to unit variance."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(()))

    def fit(self, samples: Tensor) -> None:
        self.mean = samples.mean(0)
        deviation = (samples - self.mean).square().mean().sqrt()
        self.deviation = deviation.where(deviation > 0, 1.0)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation

    def restore(self, values: Tensor) -> Tensor:
        return values * self.deviation + self.mean


class PromptGenerator(nn.Module):
    def __init__(self, settings: CoStepSettings, token_width: int, vector_width: int) -> None:
        super().__init__()
        self.prompt_shape = (settings.prompt_length, token_width)
        self.prompt_scale = Standardiser(token_width)
        self.vector_scale = Standardiser(vector_width)
        self.diffusion = Diffusion(
            noise_schedule(settings.diffusion_steps, settings.noise_schedule),
            predicts_noise=settings.diffusion_target == "noise",
        )
        self.unet = UNet(
            length=settings.prompt_length,
            token_width=token_width,
            condition_width=vector_width,
            steps=settings.diffusion_steps,
            width=settings.unet_width,
        )

    def calibrate(self, tokens: Tensor, vectors: Tensor) -> None:
        """Fix the coordinates. Doing so again would move the targets that have been learned."""
        self.prompt_scale.fit(tokens)
        self.vector_scale.fit(F.normalize(vectors, dim=-1))

    def denoise(
        self, prompts: Tensor, vectors: Tensor, last_step_share: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The diffusion loss, and the one-step estimate P̃ of each prompt."""
        clean = self.prompt_scale(prompts)
        loss, estimates = self.diffusion.denoise(self._given(vectors), clean, last_step_share)
        return loss, self.prompt_scale.restore(estimates)

    def sample(self, vectors: Tensor, seeds: Sequence[int]) -> Tensor:
        """A prompt for each vector, which depends on that vector and its seed alone."""
        noise = keyed_noise(seeds, self.prompt_shape)
        return self.prompt_scale.restore(self.diffusion.sample(self._given(vectors), noise))

    def _given(self, vectors: Tensor) -> Network:
        return partial(self.unet, condition=self.vector_scale(F.normalize(vectors, dim=-1)))
