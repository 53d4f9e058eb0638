"""Refuses a user's method that defines something which would never take effect."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from vcl.errors import InputError
from vcl.methods.interface import FewShotMethod, Method, Task


def check_untrained(model_class: type[Method[Any]], name: str) -> None:
    # Class-incremental learning shows its tasks to an untrained method too.
    with_tasks = ["begin_task", "end_task"] * issubclass(model_class, FewShotMethod)
    if unused := _overridden(model_class) & {"stages", *with_tasks}:
        raise InputError(
            f"{name} defines {min(unused)}, which only a training calls, but its spec has "
            "trained=False. Set trained=True."
        )


def check_trained(method: Method[Any], tasks: Sequence[Task]) -> None:
    """A variant that leaves `stages` alone trains as the shipped method does."""
    name, own = method.settings.name, _overridden(type(method))
    if not own or "stages" in own:
        return
    if skipped := (own & method._skipped_in_training()) - set(method.test_only):
        raise InputError(
            f"{name} overrides {min(skipped)}, but the training that it inherits does not call it. "
            "Override stages too. Or, if only the test is meant to change, write "
            f"test_only = {sorted(skipped)} in its class."
        )
    stages = (stage for task in tasks for stage in method.stages(task))
    parts = (part for stage in stages for part in stage.optimizations)
    trained = {parameter for part in parts for parameter in part.parameters}
    for label, parameter in method.named_parameters():
        if parameter.requires_grad and parameter not in trained:
            raise InputError(
                f"No stage of {name} trains its parameter {label}. Override stages to add it, "
                "or freeze it with requires_grad_(False)."
            )


def _overridden(model_class: type) -> set[str]:
    """The names that the user's classes define, above those of vcl."""
    own = takewhile(lambda base: not base.__module__.startswith("vcl."), model_class.__mro__)
    return {name for base in own for name in vars(base)}
