"""The frames of a frame folder, by Pillow."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageOps

from vcl.data.clips import Clip
from vcl.data.decoder.examine import check_size
from vcl.data.decoder.frames import assemble
from vcl.data.video import BadVideo

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")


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
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):  # `convert` would clip these at 255.
        return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
    return np.asarray(image.convert("RGB"))
