"""Checks a method's own function against what it gave when its cached features were made.

No key can cover a file or a variable that it reads. So the node keeps one video's pixels, and the
function's result for them. A function that now gives another result gets features of its own.
"""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from vcl.data.cache import NodeCache
from vcl.errors import StepError
from vcl.features.node_cache import Feature

_VARIANTS_KEPT = 64
# As shares of a feature's length. Other rounding than this only costs computing them again.
_ROUNDING = 1e-5
_RANDOMNESS = 1e-3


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

    def is_near(other: Tensor, share: float) -> bool:
        return other.shape == now.shape and bool((other - now).norm() <= share * now.norm())

    generator, now = torch.get_rng_state(), result()
    for number in range(_VARIANTS_KEPT):
        if (then := cache.get(key := f"{feature.key}/variant-{number}")) is None:
            break
        if is_near(torch.from_numpy(then), _ROUNDING):
            return _named_by(then, feature)
    if not (is_near(result(), _RANDOMNESS) and torch.get_rng_state().equal(generator)):
        raise StepError(
            f"The function of clips.frozen({name!r}) is random, so a cache would freeze one "
            "draw. Move its dropout or augmentation out of it, or call it on clips.pixels."
        )
    cache.put(key, now.numpy())
    return _named_by(now.numpy(), feature)


def _named_by(result: np.ndarray, feature: Feature) -> Feature:
    return replace(feature, key=f"{feature.key}/{hashlib.sha256(result.tobytes()).hexdigest()}")


def bound_values(function: Callable[..., Tensor]) -> Hashable | None:
    """Its code and the plain values that it carries. While they stay, one check serves a pass.

    None if it carries a tensor, which may be another in every batch.
    """
    values: list[object] = []
    if isinstance(function, partial):
        values += [*function.args, *function.keywords.values()]
        function = function.func
    values += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    values += [
        *(getattr(function, "__defaults__", None) or ()),
        getattr(function, "__self__", None),
    ]
    if any(isinstance(value, Tensor) for value in values):
        return None
    owners = [value for value in values if isinstance(value, nn.Module)]
    values += [value for owner in owners for value in vars(owner).values()]
    plain = tuple(value for value in values if isinstance(value, int | float | str))
    return getattr(function, "__code__", id(function)), plain
