"""Ridge regression and its error on held-out videos, from moments alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vcl.errors import InputError
from vcl.methods.closed_form.moments import Moments


@dataclass(frozen=True)
class Regression:
    gram: Tensor
    """G = HᵀH."""
    targets: Tensor
    """Q = HᵀY."""
    texts: Tensor
    """T, (width, classes): W is pulled towards a multiple of this, and not towards zero."""

    @classmethod
    def of(cls, moments: Moments, texts: Tensor, balance: bool) -> "Regression":
        targets = moments.class_means * moments.counts.mean() if balance else moments.sums
        return cls(moments.gram, targets, texts)

    def solve(self, regularization: float, scales: Tensor) -> tuple[Tensor, Tensor]:
        """W₀ and W₁, where W₀ + aW₁ = S(SGS + λI)⁻¹(SQ + λaT) and S = diag(scales)."""
        used = scales.nonzero()[:, 0]  # W is zero in the others, and so they cost nothing.
        s = scales[used, None]
        gram = self.gram if len(used) == len(scales) else self.gram[used[:, None], used]
        system = (gram * s).mul_(s.T)
        system.diagonal().add_(regularization)
        # The transpose is the same matrix, laid out as LAPACK reads it.
        factor, failed = torch.linalg.cholesky_ex(system.T)
        if failed:
            raise InputError(
                f"A regularization of {regularization:g} is lost in the rounding of these "
                "features. Raise method.regularization, or turn method.normalise on.",
                key="method.regularization",
            )
        right = torch.cat([s * self.targets[used], regularization * self.texts[used]], dim=1)
        halfway = torch.linalg.solve_triangular(factor, right, upper=False)
        solved = s * torch.linalg.solve_triangular(factor.T, halfway, upper=True)
        both = solved.new_zeros(len(scales), solved.shape[1]).index_copy_(0, used, solved)
        plain, text = both.chunk(2, dim=1)
        return plain, text


def squared_error(held_out: Moments, plain: Tensor, text: Tensor) -> Tensor:
    """c, such that ‖Y − H(W₀ + aW₁)‖² = c₀ + c₁a + c₂a²."""
    gram, sums = held_out.gram, held_out.sums
    residual = gram @ plain - sums
    constant = held_out.counts.sum() + (plain * (residual - sums)).sum()
    return torch.stack([constant, 2 * (text * residual).sum(), (text * (gram @ text)).sum()])
