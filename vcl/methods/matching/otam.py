"""OTAM: the soft cost of aligning two clips' frames in their order of time.

A path crosses the matrix of frame distances from a zero column on the left to one on the right.
It steps right or diagonally down, and in the first real column and the last zero one also straight
down. The cost is the soft minimum, −λ ln Σ exp(−cost / λ), over all such paths.
"""

import math

import torch
from torch import Tensor


def otam(distances: Tensor, smoothing: float) -> Tensor:
    """(…) costs from (…, rows, columns) distances, in fp32 or better."""
    distances = distances.to(torch.promote_types(distances.dtype, torch.float32))
    # With the batch innermost, every step below runs over contiguous memory.
    first, *others = distances.movedim((-1, -2), (0, 1)).contiguous() / -smoothing
    doubled = torch.full_like(first[1:], math.log(2))
    single = torch.zeros_like(first[:1])

    # `paths[row]` is ln Σ exp(−cost / λ) over the paths that reach that row of the current column.
    # They enter the first column from the left, or below its top diagonally too, and run down it.
    descent = first.cumsum(0)
    paths = descent + (torch.cat([single, doubled]) + first - descent).logcumsumexp(0)
    for column in others:
        paths = column + torch.cat([paths[:1], torch.logaddexp(paths[1:], paths[:-1])])
    # They leave the last column to the right, or above its bottom diagonally too, at no cost.
    return -smoothing * (paths + torch.cat([doubled, single])).logsumexp(0)


def two_way_otam(distances: Tensor, smoothing: float) -> Tensor:
    """otam(D) + otam(Dᵀ) for square D, which treats the two clips alike."""
    return otam(torch.stack([distances, distances.mT]), smoothing).sum(0)
