"""Merges a folder's PEFT adapter into its base model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from vcl.backbones.checkpoint import Misfit, Tensors, check_fit, likeliest_prefixes, read_tensors
from vcl.backbones.folders import adapter_weights
from vcl.errors import import_extra

_ROOT = "base_model.model."


def merge_adapter(
    model: nn.Module,
    folder: Path,
    spare: tuple[str, ...] = (),
    rename: Callable[[str], str] = str,
) -> None:
    """`rename` gives a tensor's name as the installed library has it. `spare` is `check_fit`'s."""
    peft = import_extra("peft", "transformers", purpose="A PEFT adapter")
    config = peft.PeftConfig.from_pretrained(str(folder))
    saved = read_tensors(adapter_weights(folder))
    if config.is_prompt_learning:
        raise Misfit(f"its adapter is of the kind {config.peft_type.value}, which cannot be merged")
    tensors = {rename(name.removeprefix(_ROOT)): tensor for name, tensor in saved.items()}
    layers = {name.rpartition(".")[0] for name in model.state_dict()}
    # An adapter's tensor is one or two levels below the layer that it changes.
    owners = {name.rsplit(".", levels)[0] for name in tensors for levels in (1, 2)}
    prefix = likeliest_prefixes(owners, layers)[0]
    if {_ROOT + name for name in tensors} != saved.keys():
        _retarget(config, tensors, {prefix + layer for layer in layers})
    adapted = peft.PeftModel(_nested(model, prefix), config)
    # Without this option, peft would ask the hub about the base model.
    needed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    found = _inside(tensors, prefix)
    check_fit(_inside(needed, _ROOT + prefix), found, spare)
    peft.set_peft_model_state_dict(
        adapted, {name: found[name.removeprefix(_ROOT + prefix)] for name in needed}
    )
    adapted.merge_and_unload()


def _retarget(config: Any, tensors: Tensors, layers: set[str]) -> None:
    """Its config has the layers' earlier names too, so its tensors must say which it changes."""
    if config.peft_type != "LORA" or config.rank_pattern or config.alpha_pattern:
        raise Misfit(
            "its adapter names layers as an earlier release of transformers did. "
            "Merge it there with merge_and_unload, and save the model"
        )
    config.target_modules = layers & {name.partition(".lora_")[0] for name in tensors}
    config.layers_to_transform = config.layers_pattern = None


def _nested(model: nn.Module, prefix: str) -> nn.Module:
    """The model where it was in training, such as `vit` in a classifier, for the config's names."""
    for name in reversed(prefix.split(".")[:-1]):
        model = nn.ModuleDict({name: model})
    return model


def _inside(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
