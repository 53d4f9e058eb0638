"""What depends on the device: copies that the host does not wait for, and `auto` precision."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def host_buffer(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Pinned, if it is bound for a GPU. Torch reuses such memory once its copy has ended."""
    if device.type != "cuda":
        return torch.empty(shape, dtype=dtype)
    # A new thread would otherwise open a context on the first GPU.
    with torch.cuda.device(device):
        return torch.empty(shape, dtype=dtype, pin_memory=True)


def indices_on(device: torch.device, indices: Sequence[int] | np.ndarray) -> Tensor:
    """`torch.tensor(indices, device=device)` would wait for all that the GPU has queued."""
    return torch.tensor(indices, dtype=torch.long).to(device, non_blocking=True)


def beside(tensor: Tensor, constant: Tensor) -> Tensor:
    """On the tensor's device and in its type. A blocking copy would leave a GPU idle."""
    return constant.to(tensor, non_blocking=True)


def product_dtype(tensor: Tensor) -> torch.dtype:
    """The type in which a matrix product would take the tensor now."""
    kind = tensor.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else tensor.dtype


def seed_torch(seed: int, device: torch.device) -> None:
    """`torch.manual_seed`, less the stack trace that it records for each absent device."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def resolve_precision(precision: str, device: torch.device) -> str:
    if precision != "auto":
        return precision
    if device.type != "cuda":
        return "fp32"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


def autocast_dtype(precision: str, device: torch.device) -> str | None:
    return {"bf16": "bfloat16", "fp16": "float16"}.get(resolve_precision(precision, device))


def torch_dtype(precision: str, device: torch.device) -> torch.dtype | None:
    """What to autocast to. None is fp32."""
    name = autocast_dtype(precision, device)
    return getattr(torch, name) if name else None
