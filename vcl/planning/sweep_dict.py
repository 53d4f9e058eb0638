"""A sweep as a Python dict: the blocks of a sweep file, with Python's values and specs."""

import json
import os
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import polars as pl

from vcl.errors import InputError
from vcl.methods.registry import Registry
from vcl.methods.session import Spec, add_from_session
from vcl.planning.sweep import Sweep
from vcl.planning.sweep_file import read_sweep
from vcl.planning.yaml_reader import MAX_VALUES, read_yaml


def read_dict(sweep: Mapping[str, Any], name: str, registry: Registry) -> Sweep:
    """It reads as a file in the working directory would. Its specs are added to `registry`."""
    code = sweep.get("code") or []
    code = code if isinstance(code, list | tuple) else [code]
    specs = [it for it in code if isinstance(it, Spec)]
    files = {"code": [it for it in code if not isinstance(it, Spec)]} if code else {}

    def plain(value: Any) -> Any:
        if isinstance(value, Spec):
            specs.append(value)
            return value.name
        if isinstance(value, os.PathLike):
            return os.path.abspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, Sequence | pl.Series) and not isinstance(value, bytes):
            return list(islice(value, MAX_VALUES + 1))
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
            return value.tolist()
        raise TypeError(f"it holds a value of type {type(value).__name__}, which a file could not")

    try:
        text = json.dumps({**sweep, **files}, default=plain, ensure_ascii=False, allow_nan=False)
    except (RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not a sweep: {error}.") from error
    for spec in specs:
        add_from_session(registry, spec)
    # JSON is YAML, so a dict gets a file's checks and limits.
    return read_sweep(os.path.abspath(name), name, read_yaml(text, name, numbered=False))
