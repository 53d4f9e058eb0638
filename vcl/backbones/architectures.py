"""open_clip's architectures and tags, read from its files: importing it would load torch."""

import ast
import importlib.util
import json
from functools import cache
from pathlib import Path
from typing import Any

Config = dict[str, Any]

# Any other key, such as a pooling type or a timm model, asks for a forward pass that is not ours.
_PLAIN_BLOCKS = {"layers", "width", "mlp_ratio", "ls_init_value"}
_PLAIN_KEYS = {
    "vision_cfg": _PLAIN_BLOCKS | {"image_size", "patch_size", "head_width"},
    "text_cfg": _PLAIN_BLOCKS | {"context_length", "vocab_size", "heads"},
}


@cache
def open_clip_configs() -> dict[str, Config]:
    files = sorted((_open_clip_folder() / "model_configs").glob("*.json"))
    return {file.stem: json.loads(file.read_bytes()) for file in files}


def is_plain_vit(config: Config) -> bool:
    """Whether the towers are CLIP's: a ViT read at its class token, and a causal transformer."""
    return (
        config.keys() - {"embed_dim", "quick_gelu"} == _PLAIN_KEYS.keys()
        and all(config[tower].keys() <= keys for tower, keys in _PLAIN_KEYS.items())
        and isinstance(config["vision_cfg"]["layers"], int)
    )


@cache
def pretrained_tags(architecture: str) -> dict[str, bool]:
    """The tags of an architecture, with or without QuickGELU, and whether each needs QuickGELU."""
    variables = _pretrained_variables()
    table = variables["_PRETRAINED"]
    entries = {
        ast.literal_eval(key): value for key, value in zip(table.keys, table.values, strict=True)
    }
    entry = entries.get(architecture.removesuffix("-quickgelu"))
    if entry is None:
        return {}
    if isinstance(entry, ast.Name):
        entry = variables[entry.id]
    return {tag.arg: "quick_gelu=True" in ast.unparse(tag.value) for tag in entry.keywords}


@cache
def _pretrained_variables() -> dict[str, Any]:
    module = ast.parse((_open_clip_folder() / "pretrained.py").read_bytes())
    assignments = (node for node in module.body if isinstance(node, ast.Assign))
    return {ast.unparse(node.targets[0]): node.value for node in assignments}


def _open_clip_folder() -> Path:
    spec = importlib.util.find_spec("open_clip")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'open_clip'", name="open_clip")
    return Path(spec.origin).parent
