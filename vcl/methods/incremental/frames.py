"""A clip's frames through the image tower, with and without prompts."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from vcl.backbones.backbone import Backbone
from vcl.methods.incremental.options import PromptInit
from vcl.methods.interface import Method, Task

PATCH_SOURCE_VIDEOS = 32


def encode_frames(
    backbone: Backbone,
    pixels: Tensor,
    prompts: Tensor | None = None,
    prefixes: Mapping[int, tuple[Tensor, Tensor]] | None = None,
) -> Tensor:
    """(videos, frames, width). Prompts and prefixes have a row for each video."""
    videos, frames = pixels.shape[:2]

    def per_frame(per_video: Tensor) -> Tensor:
        return per_video.repeat_interleave(frames, dim=0)

    features = backbone.image(
        pixels.flatten(0, 1),
        prompts=None if prompts is None else per_frame(prompts),
        prefixes=prefixes and {b: (per_frame(k), per_frame(v)) for b, (k, v) in prefixes.items()},
    )
    return features.unflatten(0, (videos, frames)).float()


def patch_tokens(method: Method[Any], task: Task) -> Tensor:
    """(tokens, width): the embedded patches of a random frame of some of the task's videos."""
    chosen = torch.randperm(task.videos) < PATCH_SOURCE_VIDEOS
    frames = []
    for batch in task.batches():
        wanted, chosen = chosen[: len(batch.clips)], chosen[len(batch.clips) :]
        if wanted.any():
            frame = int(torch.randint(method.view.frames, ()))
            frames.append(batch.clips.pixels(method.view)[wanted, frame])
    tower = method.backbone.image
    return tower.embed(torch.cat(frames))[:, tower.leading_tokens :].flatten(0, 1).float()


def start_prompt(prompt: Tensor, patches: Tensor, how: PromptInit) -> None:
    """Fill a prompt (…, width) with some of the patch tokens, or with noise of their scale."""
    if how == "patches":
        prompt.copy_(patches[torch.randint(len(patches), prompt.shape[:-1])])
    else:
        prompt.normal_(std=float(patches.std()))
