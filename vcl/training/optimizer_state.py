"""An optimizer's state by parameter, in one form for every worker count and ZeRO stage.

Under ZeRO a worker holds the state of one slice of each group's flattened parameters. DeepSpeed's
own checkpoints keep those slices, and so resume only at the same worker count.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor, nn

from vcl.training.deepspeed_internals import partition_overlap
from vcl.training.optimizer import CompositeOptimizer
from vcl.training.workers import Workers


class OptimizerState:
    """Keys are a parameter's place in the stage and the state's name, as in `3.exp_avg`."""

    def __init__(
        self,
        optimizer: CompositeOptimizer,
        groups: Sequence[Sequence[nn.Parameter]],
        workers: Workers,
    ) -> None:
        """`groups` has the optimizer's parameters as they were before DeepSpeed flattened any."""
        self._optimizer, self._groups, self._workers = optimizer, groups, workers

    def gather(self) -> dict[str, Tensor]:
        """All workers must call it."""
        state = {}
        for index, (parameter, holder) in enumerate(self._holders()):
            for name, value in self._optimizer.state.get(holder, {}).items():
                if not isinstance(value, Tensor):
                    continue
                if holder is not parameter and value.ndim:
                    whole = value.new_zeros(parameter.numel())
                    in_parameter, in_holder = partition_overlap(parameter)
                    whole[in_parameter] = value[in_holder]
                    value = self._workers.total(whole).view_as(parameter)
                state[f"{index}.{name}"] = value
        return state

    def scatter(self, state: Mapping[str, Tensor]) -> None:
        saved: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in state.items():
            place, _, name = key.partition(".")
            saved[int(place)][name] = value
        held: dict[Tensor, dict[str, Tensor]] = {}
        for index, (parameter, holder) in enumerate(self._holders()):
            entries = held.setdefault(holder, {})
            for name, value in saved[index].items():
                if holder is parameter or name == "step":
                    entries[name] = value.clone()
                    continue
                if name not in entries:
                    entries[name] = value.new_zeros(holder.shape)
                in_parameter, in_holder = partition_overlap(parameter)
                entries[name][in_holder] = value.flatten()[in_parameter]
        # Torch's own loading knows which device each entry belongs on.
        loaded = {index: entries for index, entries in enumerate(held.values()) if entries}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": loaded})

    def _holders(self) -> Iterator[tuple[nn.Parameter, Tensor]]:
        """Each parameter, with the tensor that the optimizer steps for it: itself, or a slice."""
        for parameters, group in zip(self._groups, self._optimizer.param_groups, strict=True):
            sliced = group["params"][0] is not parameters[0]
            yield from ((it, group["params"][0] if sliced else it) for it in parameters)
