"""Linear layers through oneDNN, which on AMD's CPUs can be twice as fast as torch's choice, MKL."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcl.devices import product_dtype

# MKL leaves AMD's AVX-512 unused. On a CPU without it, MKL is the faster by a quarter.
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_AVAILABLE = _HAS_AVX512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# Below this many weights, the call costs more than it saves.
_WORTHWHILE = 2**15
_WIDE = 1024
_QUICK_GELU_SLOPE = 1.702
# By name, since open_clip and transformers take seconds to import.
_QUICK_GELU_MLPS = ("Linear", "QuickGELU", "Linear"), ("Linear", "QuickGELUActivation", "Linear")


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`, to rounding."""
    fp32_on_cpu = inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32
    worthwhile = weight.numel() >= _WORTHWHILE and inputs.numel() > 0
    if _AVAILABLE and fp32_on_cpu and worthwhile and not torch.is_autocast_enabled("cpu"):
        return _Linear.apply(inputs, weight, bias)
    return F.linear(inputs, weight, bias)


def widen(inputs: Tensor, weight: Tensor) -> Tensor:
    """`F.linear` for an adapter's few inputs. MKL differentiates this layout four times as fast."""
    return inputs @ (weight.T.contiguous() if len(weight) >= _WIDE else weight.T)


def through(layer: nn.Module, inputs: Tensor) -> Tensor:
    """`layer(inputs)`, by way of `linear` for a linear layer or those in a sequence."""
    if isinstance(layer, nn.Linear):
        return linear(inputs, layer.weight, layer.bias)
    if not isinstance(layer, nn.Sequential):
        return layer(inputs)
    if tuple(type(part).__name__ for part in layer) in _QUICK_GELU_MLPS:
        return _quick_gelu_mlp(layer[0], layer[2], inputs)
    for part in layer:
        inputs = through(part, inputs)
    return inputs


def _quick_gelu_mlp(up: Any, down: Any, inputs: Tensor) -> Tensor:
    """x·σ(ax) is silu(ax) / a: one pass over the wide layer, with the factors outside it."""
    a, inputs = _QUICK_GELU_SLOPE, inputs.to(product_dtype(inputs))
    up_bias, down_bias = (None if layer.bias is None else a * layer.bias for layer in (up, down))
    return linear(F.silu(linear(a * inputs, up.weight, up_bias)), down.weight, down_bias) / a


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # A frozen layer's inputs are not needed again, and they are most of the memory.
        context.save_for_backward(inputs if weight.requires_grad else None, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), (gradient,) = context.saved_tensors, gradients
        of_inputs, of_weight, of_bias = context.needs_input_grad
        rows = gradient.reshape(-1, len(weight))
        return (
            _product(gradient, weight.T) if of_inputs else None,
            rows.T @ inputs.reshape(len(rows), -1) if of_weight else None,
            rows.sum(dim=0) if of_bias else None,
        )


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
