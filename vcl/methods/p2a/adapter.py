"""Low-rank adapters on q, k and v that keep out of the frozen weights' principal subspace."""

import hashlib
import math
from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vcl.backbones.linear import widen
from vcl.data.cache import NodeCache
from vcl.methods.p2a.dropout import Dropout

_decompositions: dict[str, Tensor] = {}


def effective_rank(singular_values: Tensor) -> int:
    """⌊exp(H)⌋, where H is the entropy of the singular values as a distribution."""
    shares = singular_values.double() / singular_values.double().sum()
    # Rounding must not turn n equal values into n − 1.
    return math.floor(torch.special.entr(shares).sum().exp().item() + 1e-6)


def principal_basis(weight: Tensor, size: int | Literal["entropy"]) -> Tensor:
    """U_k: the leading left singular vectors of a weight, as (outputs, k) on the CPU."""
    singular_values, vectors = _decompose(weight)
    return vectors[:, : effective_rank(singular_values) if size == "entropy" else size].clone()


def _decompose(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Σ and U, computed once on each node and read once by each process."""
    weight = weight.detach().cpu().float().contiguous()
    key = f"svd/{tuple(weight.shape)}/{hashlib.sha256(weight.numpy().data).hexdigest()}"
    if key not in _decompositions:
        cache = NodeCache.default()
        packed = cache.get(key)
        if packed is None:
            vectors, singular_values, _ = torch.linalg.svd(weight.double(), full_matrices=False)
            packed = torch.vstack([singular_values, vectors]).float().numpy()
            cache.put(key, packed)
        _decompositions[key] = torch.tensor(packed)
    return _decompositions[key][0], _decompositions[key][1:]


class SubspaceAdapter(nn.Module):
    """ΔW = scale · (I − U_k U_kᵀ) B A for each of one block's q, k and v, so that U_kᵀ ΔW = 0.

    `bases` holds a U_k for each of the three, one for all three stacked, or none for plain LoRA.
    """

    scales: Tensor
    directions: Tensor | None

    def __init__(
        self, width: int, bases: Sequence[Tensor], *, rank: int, scale: float, dropout: float
    ) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.down = nn.Parameter(torch.empty(3 * rank, width))
        self.up = nn.Parameter(torch.zeros(3, width, rank))
        nn.init.kaiming_uniform_(self.down, a=math.sqrt(5))
        # Rows of zeros make the three U_kᵀ one batch, whatever their k, and project nothing out.
        directions = pad_sequence([basis.T for basis in bases], batch_first=True) if bases else None
        # These follow from the settings and the frozen weights, so checkpoints leave them out.
        self.register_buffer("directions", directions, persistent=False)
        self.register_buffer("scales", scale * torch.eye(3).view(3, 1, 3, 1), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(…, 3 · width) to add to q, k and v, from the block's normalised input (…, width)."""
        return widen(F.linear(self.dropout(tokens), self.down), self._projected_up())

    def weight_change(self) -> Tensor:
        """ΔW: (3 · width, width)."""
        return self._projected_up() @ self.down

    def _projected_up(self) -> Tensor:
        """(3 · width, 3 · rank), in few operations, since a GPU waits for their launches."""
        block_diagonal = (self.scales * self.up[:, :, None]).flatten(2).flatten(0, 1)
        if self.directions is None:
            return block_diagonal
        up = block_diagonal.unflatten(0, (len(self.directions), -1))
        # Projecting B, rather than each token, costs next to nothing, so it can stay in fp32.
        with torch.autocast(up.device.type, enabled=False):
            return up.baddbmm(self.directions.mT, self.directions @ up, alpha=-1).flatten(0, 1)
