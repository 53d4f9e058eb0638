"""Checks a method's own function against what it gave when its cached features were made.

No key can cover a file or a variable that it reads. So the node keeps one video's pixels, and the
function's result for them. A function that now gives another result gets features of its own.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from vcl.data.cache import NodeCache
from vcl.errors import StepError
from vcl.features.node_cache import Feature

_VARIANTS_KEPT = 64
# Of a feature's length. Another device or thread count rounds differently.
_TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}


def find_variant(
    name: str,
    feature: Feature,
    compute: Callable[[Tensor], Tensor],
    first_video: Callable[[], Tensor],
    cache: NodeCache,
) -> Feature:
    """`compute` is given the pixels of one video, on the host."""
    if (pixels := cache.get(f"{feature.key}/pixels")) is None:
        cache.put(f"{feature.key}/pixels", pixels := first_video().cpu().numpy())

    def result() -> Tensor:
        return compute(torch.tensor(pixels)).float().cpu().nan_to_num()

    def is_same(other: Tensor) -> bool:
        tolerance = _TOLERANCES[feature.dtype] * now.norm()
        return other.shape == now.shape and bool((other - now).norm() <= tolerance)

    generator, now = torch.get_rng_state(), result()
    for number in range(_VARIANTS_KEPT):
        then = cache.get(key := f"{feature.key}/variant-{number}")
        if then is None or is_same(torch.from_numpy(then)):
            break
    if then is None or not is_same(torch.from_numpy(then)):
        if not (is_same(result()) and torch.get_rng_state().equal(generator)):
            raise StepError(
                f"The function of clips.frozen({name!r}) is random, so a cache would freeze one "
                "draw. Move its dropout or augmentation out of it, or call it on clips.pixels."
            )
        cache.put(key, then := now.numpy())
    return replace(feature, key=f"{feature.key}/{hashlib.sha256(then.tobytes()).hexdigest()}")
