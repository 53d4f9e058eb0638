"""What an image or video processor does to a pixel's values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.auto.image_processing_auto import get_image_processor_config
from transformers.models.auto.video_processing_auto import get_video_processor_config

from vcl.backbones.checkpoint import Misfit

_COLOUR = (200, 120, 30)


def load_processor(folder: str) -> Any:
    return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)


def video_statistics(folder: Path) -> tuple[Sequence[float], Sequence[float]]:
    """A video model is saved with a video processor, an image processor, or both."""
    processors = []
    if "video_processor_type" in get_video_processor_config(folder):
        auto = transformers.AutoVideoProcessor
        processors.append(auto.from_pretrained(folder, trust_remote_code=False))
    as_images = get_image_processor_config(folder)
    if not processors or (as_images and "video_processor_type" not in as_images):
        processors.append(load_processor(str(folder)))
    first, *others = map(pixel_statistics, processors)
    if not all(np.allclose(first, other) for other in others):
        raise Misfit(
            "its video processor and its image processor normalise pixels differently, and vcl "
            "cannot tell which is meant. Remove the one that is out of date"
        )
    return first


def pixel_statistics(processor: Any) -> tuple[Sequence[float], Sequence[float]]:
    """The mean and deviation, for pixels from 0 to 1."""
    brightest = 1 if was_given_unit_pixels(processor) else _brightest(processor)
    mean, std = (values / brightest for values in _stated(processor))
    if mean.max() > 1 or (not mean.any() and _brightest(processor) == 255):
        raise Misfit(
            "its image processor's do_rescale, rescale_factor, do_normalize and image_mean do not "
            "say what range of pixels the model takes. Set them to what its training did"
        )
    ours = (torch.tensor(_COLOUR) / 255 - mean) / std
    if not torch.allclose(_processed_colour(processor, brightest), ours, rtol=1e-3, atol=1e-3):
        raise Misfit(
            f"its {type(processor).__name__} does more to a pixel than rescale and normalise it, "
            "such as swap its channels. Wrap the model in a vcl.BackboneSpec that does the same"
        )
    return mean.tolist(), std.tolist()


def was_given_unit_pixels(processor: Any) -> bool:
    """Rescaling is off, and the statistics are for 0 to 1: training had rescaled the pixels."""
    return _brightest(processor) == 255 and all(values.max() <= 1 for values in _stated(processor))


def _brightest(processor: Any) -> float:
    return 255 * processor.rescale_factor if processor.do_rescale else 255


def _stated(processor: Any) -> list[torch.Tensor]:
    statistics = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    mean, std = (torch.tensor(values).double().expand(3) for values in statistics)
    return [mean + _offset(processor), std]


def _offset(processor: Any) -> bool:
    """ViViT's subtract 1 as they rescale."""
    always = type(processor).__name__ == "VivitVideoProcessor"
    return processor.do_rescale and (always or getattr(processor, "offset", False))


def _processed_colour(processor: Any, brightest: float) -> torch.Tensor:
    """Resizing and cropping leave a plain image as it is."""
    image = np.full((64, 64, 3), _COLOUR, np.uint8)
    options = {"do_rescale": True, "rescale_factor": brightest / 255}
    inputs = processor([image], return_tensors="pt", **options)
    [pixels] = inputs.get("pixel_values_videos", inputs.get("pixel_values")).double()
    if pixels.ndim == 2:  # NaFlex gives flattened patches.
        return pixels[0, :3]
    return pixels[..., pixels.shape[-2] // 2, pixels.shape[-1] // 2].reshape(3)
