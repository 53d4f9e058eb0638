"""Counts a repeated call once. Most of a count goes to the same few layers, on the same shapes."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from vcl.backbones import blocks
from vcl.costs.fake_tensors import FakeTensors, describe, is_fake, on_meta, tensors_in
from vcl.costs.work import Work
from vcl.methods.costep.generator import PromptGenerator
from vcl.methods.costep.unet import UNet

_PURE = (blocks, "run_block"), (UNet, "forward"), (PromptGenerator, "sample")
"""Each takes a module first and changes nothing. Its work follows from the shapes alone."""


@dataclass(frozen=True)
class _Pass:
    work: Work
    extra_bytes: int
    """At its peak."""
    outputs: list[Tensor]
    """On the meta device."""
    saved_bytes: int
    """For the backward pass."""


class Replay:
    def __init__(
        self, tensors: FakeTensors, done: Callable[[], Work], add: Callable[[Work], None]
    ) -> None:
        self._tensors, self._done, self._add = tensors, done, add
        self._layouts = weakref.WeakKeyDictionary[nn.Module, str]()
        self._calls: dict[Any, list[_Pass]] = {}
        """The forward pass, and the backward one if there is one."""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for owner, name in _PURE:
                stack.enter_context(
                    mock.patch.object(owner, name, self._wrap(getattr(owner, name)))
                )
            yield

    def _wrap(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def replayed(module: nn.Module, *arguments: Any, **options: Any) -> Tensor:
            values = [*arguments, *options.values()]
            if not _can_be_replayed(module, values):
                return function(module, *arguments, **options)
            if module not in self._layouts:
                self._layouts[module] = _layout(module)
            precision = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
            wanted = tuple(map(_needs_gradient, tensors_in(values)))
            key = self._layouts[module], module.training, describe(values), *options
            key += precision, wanted
            if key not in self._calls:
                self._calls[key] = self._record(partial(function, module), arguments, options)
            inputs = filter(_needs_gradient, tensors_in(values))
            return _Replayed.apply(self._repeat, self._calls[key], *inputs)

        return replayed

    def _record(self, compute: Callable[..., Tensor], *given: Any) -> list[_Pass]:
        # Cut off from what came before, which the backward pass must leave alone.
        arguments, options = tree_map_only(
            Tensor, lambda tensor: tensor.detach().requires_grad_(_needs_gradient(tensor)), given
        )
        inputs = list(filter(_needs_gradient, tensors_in([*arguments, *options.values()])))
        results, forward = self._off_meter(lambda: [compute(*arguments, **options)])
        if not inputs:
            return [forward]
        gradient = self._tensors.fake(forward.outputs[0])
        with torch.autocast("cpu", enabled=False):
            _, backward = self._off_meter(lambda: torch.autograd.grad(results, inputs, gradient))
        return [forward, backward]

    def _off_meter(self, compute: Callable[[], Sequence[Tensor]]) -> tuple[Sequence[Tensor], _Pass]:
        tensors, start = self._tensors, self._done()
        live, peak, tensors.peak_bytes = tensors.live_bytes, tensors.peak_bytes, 0
        outputs = compute()
        work, extra, tensors.peak_bytes = self._done() - start, tensors.peak_bytes - live, peak
        self._add(work * -1)
        saved = tensors.live_bytes - live - sum(output.nbytes for output in outputs)
        return outputs, _Pass(work, extra, list(map(on_meta, outputs)), max(saved, 0))

    def _repeat(self, recorded: _Pass) -> tuple[Tensor, ...]:
        """What it saves, and then its outputs."""
        tensors = self._tensors
        self._add(recorded.work)
        tensors.peak_bytes = max(tensors.peak_bytes, tensors.live_bytes + recorded.extra_bytes)
        made = tensors.fake_bytes(recorded.saved_bytes), *map(tensors.fake, recorded.outputs)
        for tensor in made:
            tensors.track(tensor)
        return made


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, repeat: Any, passes: list[_Pass], *inputs: Tensor) -> Tensor:
        saved, result = repeat(passes[0])
        context.save_for_backward(saved, *inputs)
        context.repeat, context.passes = repeat, passes
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *context.repeat(context.passes[1])[1:]


def _can_be_replayed(module: nn.Module, values: Sequence[Any]) -> bool:
    """An adapter is a method's own code, and real inputs give a result that has values."""
    if any(map(callable, values)) or not any(map(is_fake, tensors_in(values))):
        return False
    if not torch.is_grad_enabled():
        return True
    # Autocast converts trained weights once for all calls, and a checkpoint repeats part of one.
    is_checkpointed = torch._C._autograd._top_saved_tensors_default_hooks(False)
    return not (is_checkpointed or any(weight.requires_grad for weight in module.parameters()))


def _needs_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


def _layout(module: nn.Module) -> str:
    """Equal for the blocks of a tower, and for the same network in two cells."""
    options = [
        (type(part), name, value)
        for part in module.modules()
        for name, value in vars(part).items()
        if isinstance(value, int | float | str | tuple)
    ]
    return repr([module, options, describe([*module.parameters(), *module.buffers()])])
