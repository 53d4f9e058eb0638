"""Runs torch code without its arithmetic, and counts what each operation would take.

A fake tensor has a shape, from the meta device, and no memory of its own: it reads as zeros.
Pixels and large floating-point tensors are fake, and so is every float that is computed from one.
Labels, indices and masks stay real. torch's own FakeTensorMode has no values at all, and so stops
at the `tolist`, `item` and boolean indexing that methods use.
"""

import mmap
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

aten = torch.ops.aten
_REAL_BYTES = 2**16
FLOP_FORMULAS = FlopCounterMode(display=False).flop_registry
FLOP_FORMULAS |= {
    aten._scaled_dot_product_flash_attention_for_cpu: FLOP_FORMULAS[
        aten._scaled_dot_product_flash_attention
    ],
    aten._scaled_dot_product_flash_attention_for_cpu_backward: FLOP_FORMULAS[
        aten._scaled_dot_product_flash_attention_backward
    ],
}
if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
    FLOP_FORMULAS[torch.ops.mkldnn._linear_pointwise] = lambda inputs, weight, *_, **__: (
        2 * inputs.numel() * len(weight)
    )
# These launch no kernel, though their schemas do not call them views.
_FREE = {aten._unsafe_view, aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
_LOOK_UPS = {aten.embedding, aten.index, aten.index_select, aten.gather}


@dataclass(frozen=True)
class _Outline:
    """What an operation gives and takes, for arguments of some shapes."""

    result: Any
    """On the meta device."""
    flop: int
    moved_bytes: int
    half: bool
    gives_data: bool
    """Whether the result has floats or pixels."""
    is_large: bool


class FakeTensors(TorchDispatchMode):
    def __init__(self, on_operation: Callable[[int, int, bool], None]) -> None:
        """It is told each operation's flop and bytes moved, and whether it is in half precision."""
        super().__init__()
        self.live_bytes = self.peak_bytes = 0
        self.computes_real_inputs = False
        """Whether what is made from real tensors alone is real, however large."""
        self._on_operation = on_operation
        self._outlines: dict[Any, _Outline | None] = {}
        self._live: dict[int, weakref.ref[Any]] = {}
        self._zeros = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and torch's guard against that is a tenth of the time."""
        return False

    def fake(self, like: Tensor) -> Tensor:
        """With the layout of a tensor on the meta device."""
        storage = self.fake_bytes(like.untyped_storage().nbytes()).untyped_storage()
        with no_dispatch():
            return torch.empty(0, dtype=like.dtype).set_(storage, 0, like.shape, like.stride())

    def fake_bytes(self, size: int) -> Tensor:
        if size > len(self._zeros):
            # Pages that are only read take no memory.
            self._zeros = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        tensor = torch.frombuffer(self._zeros, dtype=torch.uint8, count=max(size, 1))
        tensor.untyped_storage().is_fake = True  # type: ignore[attr-defined]
        return tensor

    def count_memory_from(self, resident: Iterable[Tensor]) -> None:
        """Forget all tensors but these, and the peak."""
        self._live.clear()
        self.live_bytes = self.peak_bytes = 0
        for tensor in resident:
            self.track(tensor)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.is_view or func.overloadpacket in (aten._unsafe_view, aten.set_):
            return func(*args, **kwargs)
        inputs = list(tensors_in([args, list(kwargs.values())]))
        if any(it.is_meta for it in inputs) or kwargs.get("device") == torch.device("meta"):
            return func(*args, **kwargs)
        if self.computes_real_inputs and inputs and not any(map(_is_marked_fake, inputs)):
            return func(*args, **kwargs)
        key = (func, describe(args), describe(list(kwargs.items())))
        if key not in self._outlines:
            self._outlines[key] = _outline(func, args, kwargs)
        outline = self._outlines[key]
        if outline is None or not outline.gives_data:
            result = func(*args, **kwargs)
        elif outline.is_large or any(map(is_fake, inputs)):
            result = self._skip(func, args, kwargs, outline)
        else:
            result = func(*args, **kwargs)
        for tensor in tensors_in([result]):
            self.track(tensor)
        if outline and func.overloadpacket not in _FREE:
            self._on_operation(outline.flop, outline.moved_bytes, outline.half)
        return result

    def _skip(self, func: Any, args: Sequence[Any], kwargs: Any, outline: _Outline) -> Any:
        written = _written(func, args, kwargs)
        for tensor in tensors_in(written):
            if not is_fake(tensor):
                tensor.zero_().untyped_storage().is_fake = True  # type: ignore[attr-defined]
        if written and all(it.alias_info for it in func._schema.returns):
            returned = written[: len(func._schema.returns)]
            return returned[0] if len(returned) == 1 else tuple(returned) or None
        if isinstance(outline.result, Tensor):
            return self.fake(outline.result)
        return tree_map_only(Tensor, self.fake, outline.result)

    def track(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        key, size = id(storage), storage.nbytes()
        if key not in self._live:

            def release(_: object) -> None:
                del self._live[key]
                self.live_bytes -= size

            self._live[key] = weakref.ref(storage, release)
            self.live_bytes += size
            self.peak_bytes = max(self.peak_bytes, self.live_bytes)


def _outline(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> _Outline | None:
    """None where the shapes do not tell the result's, as with `nonzero`, or are wrong."""
    args, kwargs = tree_map_only(Tensor, on_meta, (args, kwargs))
    if any(it.name == "device" for it in func._schema.arguments):
        kwargs["device"] = torch.device("meta")
    try:
        result = func(*args, **kwargs)
    # The real operation then runs, and gives the real error if there is one.
    except Exception:
        return None
    inputs = list(tensors_in([args, list(kwargs.values())]))
    outputs = list(tensors_in(_written(func, args, kwargs) or [result]))
    formula = FLOP_FORMULAS.get(func.overloadpacket)
    read = outputs if func.overloadpacket in _LOOK_UPS else inputs
    data = [it for it in tensors_in([outputs, result]) if _holds_data(it)]
    return _Outline(
        result,
        flop=formula(*args, **kwargs, out_val=result) if formula else 0,
        moved_bytes=sum(map(_distinct_bytes, [*read, *outputs])),
        half=any(it.itemsize == 2 for it in data),
        gives_data=bool(data),
        is_large=any(it.nbytes > _REAL_BYTES for it in data),
    )


def _holds_data(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.dtype == torch.uint8


def _is_marked_fake(tensor: Tensor) -> bool:
    return hasattr(tensor.untyped_storage(), "is_fake")


def is_fake(tensor: Tensor) -> bool:
    is_large = tensor.untyped_storage().nbytes() > _REAL_BYTES and _holds_data(tensor)
    return is_large or _is_marked_fake(tensor)


def on_meta(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _distinct_bytes(tensor: Tensor) -> int:
    """An expanded tensor repeats its storage."""
    return min(tensor.nbytes, tensor.untyped_storage().nbytes())


def _written(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    if not func._schema.is_mutable:
        return []
    return [
        args[index] if index < len(args) else kwargs.get(it.name)
        for index, it in enumerate(func._schema.arguments)
        if it.alias_info and it.alias_info.is_write
    ]


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def describe(value: Any) -> Any:
    """All that a result's layout can depend on."""
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(describe, value))
    return None if isinstance(value, torch.Generator) else (type(value), value)
