"""A backbone in an export: a hub model by its name and commit, and any other as a copy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vcl.backbones.catalog import Catalog
from vcl.backbones.copies import weights_path
from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import SIDE_FILES, model_files
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError, notify
from vcl.inference.folder import BACKBONE, RECORD, ExportedModel, damaged
from vcl.store.records import Step

_NAME, _WEIGHTS = "backbone.name", "backbone.weights"
_FILE = f"{BACKBONE}/model.safetensors"
_FOLDER = f"./{BACKBONE}"


@dataclass(frozen=True)
class ExportedBackbone:
    weights_id: str | None
    settings: dict[str, str] = field(default_factory=dict)
    """Those that differ from the step's."""
    files: dict[str, bytes] = field(default_factory=dict)


def export_backbone(step: Step, catalog: Catalog) -> ExportedBackbone:
    info, weights = catalog.of_step(step), step.settings[_WEIGHTS]
    if info.commit:
        return ExportedBackbone(info.weights_id, {_NAME: f"{info.name}@{info.commit}"})
    if not (info.folder or (info.file and weights)):
        return ExportedBackbone(info.weights_id)
    with weights_path(info, catalog.store) as found:
        path = Path(found or "")
        if info.folder:
            return ExportedBackbone(None, {_NAME: _FOLDER}, _without_pickles(model_files(path)))
        if path.suffix == ".safetensors":
            return ExportedBackbone(info.weights_id, {_WEIGHTS: _FILE}, {_FILE: path.read_bytes()})
        if info.source != "own":
            return ExportedBackbone(None, {_WEIGHTS: _FILE}, {_FILE: _as_safetensors([path])})
    # Only the user's function knows this file's format, and it may well be a pickle.
    notify(f"{weights} is not a .safetensors file, so it is not copied. The model needs it there.")
    return ExportedBackbone(info.weights_id)


def find_backbone(
    folder: Path, model: ExportedModel, settings: BackboneSettings, catalog: Catalog
) -> BackboneInfo:
    name, weights = settings.name, settings.weights
    if name == _FOLDER:
        name = str(folder / BACKBONE)
    elif weights == _FILE:
        weights = str(folder / _FILE)
    # A folder from someone else must not lead to a URL or a file of their choice.
    elif name.startswith("/") or (name not in catalog.own and "/" in (weights or "")):
        raise damaged(folder / RECORD)
    info = catalog.describe(BackboneSettings(name=name, weights=weights))
    if model.backbone_id not in (None, info.weights_id):
        raise InputError(
            f"The backbone {name} is not the one that {folder} was made with: "
            "its weights or its code have changed."
        )
    return info


def _without_pickles(files: Sequence[Path]) -> dict[str, bytes]:
    pickles = [it for it in files if it.suffix == ".bin"]
    kept = [it for it in files if it.name in SIDE_FILES or not pickles]
    copies = {f"{BACKBONE}/{it.name}": it.read_bytes() for it in kept}
    return copies | ({_FILE: _as_safetensors(pickles)} if pickles else {})


def _as_safetensors(files: Sequence[Path]) -> bytes:
    from open_clip.factory import load_state_dict

    from vcl.training.checkpoints import pack_tensors

    states = [load_state_dict(str(file), weights_only=True) for file in files]
    return pack_tensors({name: tensor for state in states for name, tensor in state.items()})
