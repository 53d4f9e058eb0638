"""A backbone in an export: a hub model by its name and commit, and any other as a copy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vcl.backbones import folders
from vcl.backbones.audit import could_be_misread
from vcl.backbones.catalog import Catalog
from vcl.backbones.copies import weights_path
from vcl.backbones.info import BackboneInfo
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError
from vcl.inference.folder import BACKBONE, CODE, RECORD, ExportedModel, damaged
from vcl.store.records import Step
from vcl.store.store import checksum_of

_NAME, _WEIGHTS = "backbone.name", "backbone.weights"
_FOLDER = f"./{BACKBONE}"
# Tells an export from those of the release that could misread its backbone.
_STRICT = "strict:"


@dataclass(frozen=True)
class ExportedBackbone:
    weights_id: str
    settings: dict[str, str] = field(default_factory=dict)
    """Those that differ from the step's."""
    files: dict[str, bytes] = field(default_factory=dict)


def export_backbone(step: Step, catalog: Catalog) -> ExportedBackbone:
    info = catalog.of_step(step)
    if info.commit and not info.base:
        return ExportedBackbone(_STRICT + info.weights_id, {_NAME: f"{info.name}@{info.commit}"})
    if not (info.folder or info.base or (info.file and step.settings[_WEIGHTS])):
        return ExportedBackbone(info.weights_id)
    with weights_path(info, catalog.store) as found:
        path = Path(found or "")
        if not info.file:
            return _export_folder(path)
        if info.source == "own":  # Only the user's function knows this file's format.
            weights_id, content = info.weights_id, path.read_bytes()
            name = f"{BACKBONE}/model{path.suffix}"
        else:
            name, content = f"{BACKBONE}/model.safetensors", _as_safetensors([path])
            weights_id = checksum_of(content)
    return ExportedBackbone(weights_id, {_WEIGHTS: name}, {name: content})


def find_backbone(
    folder: Path, model: ExportedModel, settings: BackboneSettings, catalog: Catalog
) -> BackboneInfo:
    name, weights, backbone_id = settings.name, settings.weights, model.backbone_id or ""
    if name == _FOLDER:
        name = str(folder / BACKBONE)
    elif weights and weights in model.files:
        weights = str(folder / weights)
    # A folder from someone else must not lead to a URL or a file of their choice.
    elif name.startswith("/") or (name not in catalog.own and "/" in (weights or "")):
        raise damaged(folder / RECORD)
    code = (folder / file for file in model.files if file.startswith(f"{CODE}/"))
    info = catalog.describe_as(
        BackboneSettings(name=name, weights=weights),
        backbone_id.removeprefix(_STRICT),
        (file.read_bytes() for file in code if file.is_file()),
    )
    if backbone_id and backbone_id.removeprefix(_STRICT) != info.weights_id:
        raise InputError(
            f"The backbone {name} is not the one that {folder} was made with: "
            "its weights or its code have changed."
        )
    if info.file:  # The model was trained at its size, whatever the backbone was.
        return replace(info, other_sizes="tolerated")
    if could_be_misread(name, weights) and not backbone_id.startswith(_STRICT):
        _refuse_misread(folder, info)
    return info


def _refuse_misread(folder: Path, info: BackboneInfo) -> None:
    from vcl.backbones.misreading import misreading

    if fault := misreading(info):
        raise InputError(
            f"{folder} was made by an earlier release, which misread its backbone: {fault}. "
            "Run its sweep again, and export the result."
        )


def _export_folder(folder: Path) -> ExportedBackbone:
    kept = (*folders.SIDE_FILES, folders.ADAPTER_CONFIG)
    files = {
        file.name: file.read_bytes() for file in folders.model_files(folder) if file.name in kept
    }
    files[folders.SAFE_WEIGHTS[0]] = _as_safetensors(folders.model_weights(folder))
    if folders.has_adapter(folder):
        files[folders.ADAPTER_WEIGHTS[0]] = _as_safetensors(folders.adapter_weights(folder))
    weights_id = folders.files_hash({name: checksum_of(files[name]) for name in files})
    copies = {f"{BACKBONE}/{name}": content for name, content in files.items()}
    return ExportedBackbone(_STRICT + weights_id, {_NAME: _FOLDER}, copies)


def _as_safetensors(files: Sequence[Path]) -> bytes:
    if [file.suffix for file in files] == [".safetensors"]:
        return files[0].read_bytes()
    from vcl.backbones.checkpoint import read_tensors
    from vcl.training.checkpoints import pack_tensors

    return pack_tensors(read_tensors(files))
