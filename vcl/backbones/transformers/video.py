"""Video models, which run transformers' own forward pass, and where each family is read."""

from typing import Any

from torch import Tensor, nn

from vcl.backbones.clip_tower import ClipTower
from vcl.backbones.image_tower import PixelNorm

Features = tuple[Tensor, Tensor]
"""Each clip's (videos, width), and each frame's or tubelet's (videos, times, width)."""


def clip_tower(model: Any, normalise: PixelNorm, frames: int) -> ClipTower:
    config = model.config
    if config.model_type == "xclip":
        # The text has a tower of its own, and is not conditioned on the video.
        del model.text_model, model.text_projection, model.prompts_generator
    # To measure the width would take a pass, which is minutes of a CPU for the largest.
    width = config.projection_dim if config.model_type == "xclip" else config.hidden_size
    return ClipTower(_VideoModel(model), normalise, frames, width)


class _VideoModel(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, clips: Tensor) -> Features:
        return _FAMILIES[self.model.config.model_type](self.model, clips)


def _xclip(model: Any, clips: Tensor) -> Features:
    output = model.get_video_features(clips)
    class_tokens = model.vision_model.post_layernorm(output.last_hidden_state[:, 0])
    return output.pooler_output, model.visual_projection(class_tokens).unflatten(0, clips.shape[:2])


def _videomae(model: Any, clips: Tensor) -> Features:
    tokens = model(clips).last_hidden_state
    tubelets = _by_time(tokens, clips.shape[1] // model.config.tubelet_size)
    if not hasattr(model, "fc_norm"):  # It is not a classifier.
        return tokens.mean(dim=1), tubelets
    if model.fc_norm is None:  # A classifier without `use_mean_pooling`.
        return tokens[:, 0], tubelets
    return model.fc_norm(tokens.mean(dim=1)), model.fc_norm(tubelets)


def _timesformer(model: Any, clips: Tensor) -> Features:
    tokens = model(clips).last_hidden_state
    # Unlike the others, it lists one patch at all times before the next patch.
    return tokens[:, 0], tokens[:, 1:].unflatten(1, (-1, clips.shape[1])).mean(dim=1)


def _vivit(model: Any, clips: Tensor) -> Features:
    tokens = model(clips).last_hidden_state
    return tokens[:, 0], _by_time(tokens[:, 1:], clips.shape[1] // model.config.tubelet_size[0])


def _vjepa2(model: Any, clips: Tensor) -> Features:
    tokens = model.get_vision_features(clips)
    clip = model.pooler(tokens) if hasattr(model, "pooler") else tokens.mean(dim=1)
    return clip, _by_time(tokens, clips.shape[1] // model.config.tubelet_size)


def _by_time(patches: Tensor, times: int) -> Tensor:
    return patches.unflatten(1, (times, -1)).mean(dim=2)


_FAMILIES = {
    "xclip": _xclip,
    "videomae": _videomae,
    "timesformer": _timesformer,
    "vivit": _vivit,
    "vjepa2": _vjepa2,
}
