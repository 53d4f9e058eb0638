"""The frames of a frame folder, by Pillow."""

import io
import re
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageOps

from vcl.data.clips import Clip
from vcl.data.decoder.examine import check_size
from vcl.data.decoder.frames import assemble
from vcl.data.video import BadVideo, DeepFrames

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
_DEEP_MODES = {"I": "32-bit grey", "F": "floating-point grey"}
# What is left of 14 bits in 16. Such values may be saved three times over, as red, green and blue.
_SENSOR_RANGE = 64


def measure_images(images: Mapping[str, bytes]) -> dict[str, tuple[int, ...]]:
    """Decode each in full, for its height and width."""
    sizes = {}
    for name, content in images.items():
        try:
            sizes[name] = _pixels(content).shape[:2]
        except Image.UnidentifiedImageError:
            raise BadVideo(f"undecodable: {name} is not an image") from None
        except (OSError, SyntaxError) as error:  # Pillow's word for a broken PNG.
            raise BadVideo(f"damaged: {name} does not decode ({error})") from None
    return sizes


def cut_images(images: Mapping[int, bytes], clips: Sequence[Clip]) -> list[np.ndarray]:
    return assemble(clips, ((index, _pixels(content)) for index, content in images.items()))


def _pixels(content: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    check_size(*image.size)
    if image.mode[0] in "IF":
        raise DeepFrames.of(_DEEP_MODES.get(image.mode, "16-bit grey"))
    # Pillow keeps the high byte of 16-bit colour, which only its tiles tell of.
    cut_to_8_bits = re.search(r";16[BLN]", str(image.tile))
    ImageOps.exif_transpose(image, in_place=True)
    pixels = np.asarray(image.convert("RGB"))
    is_grey = cut_to_8_bits and (pixels == pixels[..., :1]).all()
    if is_grey and 0 < pixels.max() < 255 and np.ptp(pixels) < _SENSOR_RANGE:
        raise DeepFrames.of("16-bit grey")
    return pixels
