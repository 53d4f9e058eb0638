"""How a clip moves, read from a frozen backbone's patch tokens with no training.

A grid is (videos, times, rows, columns, width).
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vcl.devices import beside

TEMPERATURE = 0.05
REACH = 2
"""How many patches a patch may move between two frames, on each axis."""
COEFFICIENTS = (4, 4, 4)
"""Of the flow over time, rows and columns."""
FLOW_WIDTH = 4 * math.prod(COEFFICIENTS)
# What a still clip gives is rounding error, which must not be scaled up to unit length.
STILL = 1e-3


def patch_flow(grid: Tensor) -> Tensor:
    """(videos, FLOW_WIDTH), of unit length: how much goes down, right, up and left, and when."""
    _, times, rows, columns, _ = grid.shape
    moves = displacements(grid)
    moves = moves - moves.median(dim=2, keepdim=True).values  # The camera's.
    directions = torch.cat([moves, -moves], dim=-1).relu().unflatten(2, (rows, columns))
    lengths = times - 1, rows, columns
    bases = (
        beside(grid, cosine_basis(*sizes)) for sizes in zip(COEFFICIENTS, lengths, strict=True)
    )
    lowest = torch.einsum("vtrcd,it,jr,kc->vijkd", directions, *bases)
    return F.normalize(lowest.flatten(1), dim=-1, eps=STILL)


def displacements(grid: Tensor) -> Tensor:
    """(videos, times − 1, patches, 2): the rows and columns to each patch's match a frame later."""
    places = beside(grid, torch.cartesian_prod(*map(torch.arange, grid.shape[2:4])))
    is_far = torch.cdist(places, places, p=math.inf) > REACH
    tokens = F.normalize(grid.flatten(2, 3), dim=-1)
    similarity = tokens[:, :-1] @ tokens[:, 1:].mT / TEMPERATURE
    return similarity.masked_fill(is_far, -math.inf).softmax(dim=-1) @ places - places


def changing_patches(grid: Tensor) -> Tensor:
    """(videos, width), of unit length: the mean token, weighted by how much each changes."""
    tokens = F.normalize(grid.flatten(2, 3), dim=-1)
    change = tokens.diff(dim=1).square().sum(dim=-1)
    return F.normalize(torch.einsum("vtp,vtpw->vw", change, tokens[:, :-1]), dim=-1, eps=STILL)


def cosine_basis(count: int, length: int) -> Tensor:
    """(count, length): cos(πk(t + ½) / length). Only `length` rows exist, and any more are zero."""
    k, t = torch.arange(count)[:, None], torch.arange(length)
    return torch.cos(torch.pi * k * (t + 0.5) / length) * (k < length)
