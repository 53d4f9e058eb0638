"""Distributed ablation sweeps for adapting video models.

The names in `__all__` are the whole Python interface. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vcl.api.clusters import submit
    from vcl.api.data import add_data, move_data
    from vcl.api.features import features
    from vcl.api.figures import plot, tensorboard, write_report
    from vcl.api.models import export, load, predict
    from vcl.api.steps import explain, logs, status
    from vcl.api.sweeps import cancel, estimate, keep, plan, run
    from vcl.api.tables import compare, predictions, results, table
    from vcl.backbones.own.spec import BackboneSpec
    from vcl.config.section import AddedLater, EvaluationOnly
    from vcl.config.settings import MethodSettings
    from vcl.data.views import View
    from vcl.errors import InputError, RunError
    from vcl.methods.interface import (
        FewShotMethod,
        IncrementalMethod,
        Optimization,
        Prediction,
        Stage,
    )
    from vcl.methods.registry import method_spec
    from vcl.methods.spec import MethodSpec

__all__ = [
    "AddedLater",
    "BackboneSpec",
    "EvaluationOnly",
    "FewShotMethod",
    "IncrementalMethod",
    "InputError",
    "MethodSettings",
    "MethodSpec",
    "Optimization",
    "Prediction",
    "RunError",
    "Stage",
    "View",
    "add_data",
    "cancel",
    "compare",
    "estimate",
    "explain",
    "export",
    "features",
    "keep",
    "load",
    "logs",
    "method_spec",
    "move_data",
    "plan",
    "plot",
    "predict",
    "predictions",
    "results",
    "run",
    "status",
    "submit",
    "table",
    "tensorboard",
    "write_report",
]

# Names are imported on first use, so that a command loads only what it needs, and a sweep file's
# plug-in plans without torch.
_HOMES = {
    "api.clusters": "submit",
    "api.data": "add_data move_data",
    "api.features": "features",
    "api.figures": "plot tensorboard write_report",
    "api.models": "export load predict",
    "api.steps": "explain logs status",
    "api.sweeps": "cancel estimate keep plan run",
    "api.tables": "compare predictions results table",
    "backbones.own.spec": "BackboneSpec",
    "config.section": "AddedLater EvaluationOnly",
    "config.settings": "MethodSettings",
    "data.views": "View",
    "errors": "InputError RunError",
    "methods.interface": "FewShotMethod IncrementalMethod Optimization Prediction Stage",
    "methods.registry": "method_spec",
    "methods.spec": "MethodSpec",
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"vcl.{home}"), name)
    raise AttributeError(f"module 'vcl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
