"""Distributed ablation sweeps for adapting video models.

The names in `__all__` are the whole Python interface. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vcl.api import load, plan, results, run, table
    from vcl.config.section import EvaluationOnly
    from vcl.config.settings import MethodSettings
    from vcl.data.views import View
    from vcl.errors import InputError
    from vcl.methods.interface import (
        FewShotMethod,
        IncrementalMethod,
        Optimization,
        Prediction,
        Stage,
    )
    from vcl.methods.spec import MethodSpec

__all__ = [
    "EvaluationOnly",
    "FewShotMethod",
    "IncrementalMethod",
    "InputError",
    "MethodSettings",
    "MethodSpec",
    "Optimization",
    "Prediction",
    "Stage",
    "View",
    "load",
    "plan",
    "results",
    "run",
    "table",
]

# Imported on first use, so that `import vcl` loads neither Polars nor torch.
_HOMES = {
    "api": ("load", "plan", "results", "run", "table"),
    "config.section": ("EvaluationOnly",),
    "config.settings": ("MethodSettings",),
    "data.views": ("View",),
    "errors": ("InputError",),
    "methods.interface": (
        "FewShotMethod",
        "IncrementalMethod",
        "Optimization",
        "Prediction",
        "Stage",
    ),
    "methods.spec": ("MethodSpec",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"vcl.{module}"), name)
    raise AttributeError(f"module 'vcl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
