"""The rule by which every source reads a checkpoint.

Each tensor that the model needs comes from the checkpoint, in the model's shape, and each tensor
of the checkpoint is used. Only a classifier and the state of its training may be left over.
"""

import argparse
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]

# torch.compile, activation checkpointing and FSDP put these before any module that they wrap.
_WRAPPERS = re.compile(r"\b(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
_CLASSIFIER = r"heads?|classifier|classification|fc|linear|logits|probe|pooler|decoder"
_TRAINING = (
    r"opt|optim\w*|scheduler|scaler|loss\w*|criterion|metrics?|callbacks|loops|history|rng|"
    r"hparams|hyper_parameters"
)
_SPARE_PART = re.compile(rf"(?!.*norm)(.*_)?({_CLASSIFIER}|{_TRAINING})\d*(_.*)?", re.IGNORECASE)
_COUNTER = "num_batches_tracked"
# Training scripts save their arguments and their best score beside the weights.
_NUMPY_SCALAR = np.float64().__reduce__()[0]
_PLAIN_DATA: list = [
    *(argparse.Namespace, np.dtype, np.dtypes.Float64DType, np.dtypes.Float32DType),
    *(np.dtypes.Int64DType, _NUMPY_SCALAR, (_NUMPY_SCALAR, "numpy.core.multiarray.scalar")),
]


class Misfit(ValueError):
    """A checkpoint is not the model's, whole and alone."""


def read_tensors(files: Iterable[str | Path]) -> Tensors:
    """Those of a file or its shards. A wrapper key such as `state_dict` becomes a prefix."""
    tensors: Tensors = {}
    for file in files:
        if Path(file).suffix == ".safetensors":
            content = safetensors.torch.load_file(file)
        else:
            with torch.serialization.safe_globals(_PLAIN_DATA):
                content = torch.load(file, map_location="cpu", weights_only=True)
        for name, tensor in _flattened(content, ""):
            if tensors.setdefault(_WRAPPERS.sub("", name), tensor) is not tensor:
                raise Misfit(f"there are two tensors named {name}")
    return tensors


def _flattened(content: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    for key, value in content.items() if isinstance(content, Mapping) else ():
        if isinstance(key, str) and isinstance(value, Tensor):
            yield prefix + key, value
        elif isinstance(key, str):
            yield from _flattened(value, f"{prefix}{key}.")


def likeliest_prefixes(names: Iterable[str], known: Collection[str]) -> list[str]:
    """Those under which most of the known names are found, shortest first."""
    votes = Counter(
        name[:start]
        for name in names
        for start in _starts(name)
        if name[start:] in known and not name.endswith(_COUNTER)
    )
    most = max(votes.values(), default=0)
    return sorted((prefix for prefix in votes if votes[prefix] == most), key=len) or [""]


def find_model(tensors: Tensors, names: Collection[str], spare: tuple[str, ...] = ()) -> Tensors:
    """The tensors under the prefix that the model's `names` have, without it.

    `spare` has the beginnings of other names that may stand beside the prefix.
    """
    prefixes = likeliest_prefixes(tensors, names)
    # Longest first, since an average of the weights may be saved inside the model.
    rest, copies = dict(tensors), {}
    for prefix in reversed(prefixes):
        inside = [name for name in rest if name.startswith(prefix)]
        copies[prefix] = {name.removeprefix(prefix): rest.pop(name) for name in inside}
    found = copies.pop(prefixes[0])
    for prefix, copy in copies.items():
        weights = [name for name in copy if copy[name].is_floating_point()]
        if not all(name in found and torch.equal(found[name], copy[name]) for name in weights):
            raise Misfit(
                f"it holds two sets of weights, under {prefixes[0][:-1] or 'no prefix'} and under "
                f"{prefix[:-1]}, and vcl cannot tell which is meant. Save that one alone"
            )
    ancestors = {prefix[:start] for prefix in prefixes for start in _starts(prefix)}
    for name, tensor in rest.items():
        beside = name[max(start for start in _starts(name) if name[:start] in ancestors) :]
        # One number outside the model is a score or a temperature, and no part of a tower.
        if tensor.numel() > 1 and not _is_spare(beside, tensor, (), spare):
            raise _unused([name])
    return found


def _starts(name: str) -> list[int]:
    """Where each of its dotted parts begins."""
    return [0, *(dot.end() for dot in re.finditer(r"\.", name))]


def load_into(model: nn.Module, tensors: Tensors, spare: tuple[str, ...] = ()) -> None:
    """`tensors` have the model's own names."""
    needed = model.state_dict()
    check_fit(needed, tensors, spare)
    model.load_state_dict(needed | {name: tensors[name] for name in needed.keys() & tensors.keys()})


def check_fit(needed: Mapping[str, Tensor], found: Tensors, spare: tuple[str, ...] = ()) -> None:
    """`spare` has the beginnings of names that this model is known to do without."""
    parts = {name.partition(".")[0] for name in needed}
    missing = [name for name in needed if name not in found and not name.endswith(_COUNTER)]
    extra = sorted(found.keys() - needed.keys())
    unused = [name for name in extra if not _is_spare(name, found[name], parts, spare)]
    # An unmerged LoRA also renames the layers that it wraps, and is the cause to name.
    if lora := [name for name in unused if "lora" in name.lower()]:
        raise _unused(lora)
    if missing:
        instead = f", and the model has no place for {_listed(unused)}" if unused else ""
        raise Misfit(f"there is no tensor named {_listed(missing)}{instead}")
    if unused:
        raise _unused(unused)
    for name, wanted in needed.items():
        tensor = found.get(name, wanted)
        if tensor.shape != wanted.shape:
            shapes = f"{list(tensor.shape)}, where the model has {list(wanted.shape)}"
            raise Misfit(f"{name} has the wrong shape: {shapes}")
        if wanted.is_floating_point() and not tensor.is_floating_point():
            raise Misfit(f"{name} holds {tensor.dtype}. Save the model without quantisation")


def _is_spare(name: str, tensor: Tensor, parts: Collection[str], spare: tuple[str, ...]) -> bool:
    """Integers are counters and indices. A part that the model has is no classifier."""
    part = name.partition(".")[0]
    by_name = part not in parts and _SPARE_PART.fullmatch(part)
    return bool(by_name) or name.startswith(spare) or not tensor.is_floating_point()


def _unused(names: list[str]) -> Misfit:
    advice = "Only a classifier may be left over"
    if any("lora" in name.lower() for name in names):
        advice = "Merge the LoRA into the weights first, as peft's merge_and_unload does"
    return Misfit(f"the model has no place for {_listed(names)}. {advice}")


def _listed(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
