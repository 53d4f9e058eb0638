"""What an image processor does to a pixel's values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from vcl.backbones.checkpoint import Misfit

_COLOUR = (200, 120, 30)


def load_processor(folder: str) -> Any:
    return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)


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
    return [torch.tensor(values).double().expand(3) for values in statistics]


def _processed_colour(processor: Any, brightest: float) -> torch.Tensor:
    """Resizing and cropping leave a plain image as it is."""
    image = np.full((64, 64, 3), _COLOUR, np.uint8)
    options = {"do_rescale": True, "rescale_factor": brightest / 255}
    [pixels] = processor([image], return_tensors="pt", **options)["pixel_values"].double()
    if pixels.ndim == 2:  # NaFlex gives flattened patches.
        return pixels[0, :3]
    return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2]
