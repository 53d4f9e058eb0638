"""From `backbone.name` to what planning must know. Loads no torch."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vcl.backbones import hub
from vcl.backbones.copies import copy_in
from vcl.backbones.info import BackboneInfo
from vcl.backbones.open_clip import spec as open_clip
from vcl.backbones.own.spec import OwnBackbone
from vcl.backbones.timm import spec as timm
from vcl.backbones.tiny import spec as tiny
from vcl.backbones.transformers import spec as transformers
from vcl.backbones.weight_files import MissingWeights, check_folder, folder_hash
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError, did_you_mean
from vcl.store.records import Step
from vcl.store.store import Store, checksum_of

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")
_HUB_ALIASES = {f"dinov2-{it}": f"facebook/dinov2-{it}" for it in ("base", "large", "giant")}
_SHORT_NAMES = [*open_clip.OPENAI_MODELS, "dinov2-small", *_HUB_ALIASES, "tiny"]
RECORDS = "backbones/names"
RECORD = TypeAdapter(BackboneInfo)


def is_built_in_name(name: str) -> bool:
    return name in _SHORT_NAMES or name in open_clip.open_clip_configs()


class Catalog:
    """A store records what each name meant when it ran there.

    That holds a hub model at its commit, and keeps results readable when a file has moved.
    """

    def __init__(
        self, store: Store | None = None, own: Mapping[str, OwnBackbone] | None = None
    ) -> None:
        self.store, self.own = store, {} if own is None else own
        self._described: dict[BackboneSettings, BackboneInfo] = {}
        self._missing: dict[str, MissingWeights] = {}

    def describe(self, settings: BackboneSettings) -> BackboneInfo:
        if _HUB_ID.fullmatch(_HUB_ALIASES.get(settings.name, settings.name)):
            info = self._described.get(settings) or self._recorded(settings) or _on_hub(settings)
        else:
            try:
                info = self._describe_by_content(settings)
            except MissingWeights as error:
                if (recorded := self._recorded(settings)) is None:
                    raise
                info, self._missing[recorded.weights_id] = recorded, error
        self._described[settings] = info
        return info

    def of_step(self, step: Step) -> BackboneInfo:
        """The backbone that the step was planned with, if it is still to be had."""
        name, weights = (step.settings[f"backbone.{key}"] for key in ("name", "weights"))
        info = self.describe(BackboneSettings(name=name, weights=weights))
        if info.weights_id != step.weights:
            raise InputError(
                f"The weights {weights or f'of {name}'} have changed since the sweep was planned. "
                "Restore them, or run the sweep's file again."
            )
        self.check_present([step])
        return info

    def check_present(self, steps: Iterable[Step]) -> None:
        """Steps cannot run on weights that only the store's record describes."""
        for weights_id in self._missing.keys() & {step.weights for step in steps}:
            error = self._missing[weights_id]
            if error.key == "backbone.weights" or not copy_in(self.store, weights_id):
                raise error

    def knows_folder(self, path: str) -> bool:
        return os.path.isdir(path) or self._recorded(BackboneSettings(name=path)) is not None

    def record(self) -> None:
        """Write down the backbones described so far, where their names do not say it all."""
        store = self.store
        for settings, info in self._described.items():
            can_move = info.commit or info.folder or (info.file and settings.weights)
            if store and can_move and self._recorded(settings) != info:
                store.initialise()
                # The first commit stays, but a path holds whatever was put there last.
                write = store.files.create if info.commit else store.files.write
                write(_record_path(settings), RECORD.dump_json(info))

    def _recorded(self, settings: BackboneSettings) -> BackboneInfo | None:
        store, path = self.store, _record_path(settings)
        if store and store.exists and store.files.exists(path):
            return store.read(path, RECORD.validate_json)
        return None

    def _describe_by_content(self, settings: BackboneSettings) -> BackboneInfo:
        name, weights = settings.name, settings.weights
        if name in self.own:
            return self.own[name].describe(weights)
        if name == "tiny":
            return tiny.describe(weights)
        if name == "dinov2-small":
            return transformers.describe_dinov2_small(weights)
        if is_built_in_name(name):
            return open_clip.describe(name, weights)
        if os.path.isabs(name):
            return _in_folder(settings)
        hint = did_you_mean(name, [*self.own, *_SHORT_NAMES, *open_clip.plain_vits()])
        raise InputError(
            f"backbone.name is {name}, which is not a known backbone.{hint} Use a Hugging Face id "
            "such as google/siglip-base-patch16-224, timm/NAME, a local folder as ./NAME, an "
            f"open_clip ViT such as ViT-L-14, or one of {', '.join([*_SHORT_NAMES, *self.own])}. "
            "--code FILE adds your own.",
            key="backbone.name",
        )


def _on_hub(settings: BackboneSettings) -> BackboneInfo:
    _refuse_weights(settings)
    repository, _, revision = _HUB_ALIASES.get(settings.name, settings.name).partition("@")
    config = hub.download_config(repository, revision or None)
    commit = config.parent.name
    return _by_config(repository, config, weights_id=f"{repository}@{commit}", commit=commit)


def _in_folder(settings: BackboneSettings) -> BackboneInfo:
    _refuse_weights(settings)
    folder = Path(settings.name)
    weights_id = folder_hash(folder)
    info = _by_config(
        settings.name, folder / "config.json", weights_id=weights_id, folder=str(folder)
    )
    if info.source == "transformers":
        check_folder(folder, with_tokenizer=info.aligned)
    return info


def _by_config(name: str, file: Path, **weights: Any) -> BackboneInfo:
    try:
        config = json.loads(file.read_bytes())
        source = timm if "architecture" in config else transformers
        return source.describe(name, config, **weights)
    except InputError:
        raise
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{file} is not a model's config: {error}.", key="backbone.name"
        ) from error


def _refuse_weights(settings: BackboneSettings) -> None:
    if settings.weights:
        raise InputError(
            f"{settings.name} comes with its weights, so it takes no backbone.weights. "
            "For other weights, save the model to a folder and give that as backbone.name.",
            key="backbone.weights",
        )


def _record_path(settings: BackboneSettings) -> str:
    key = json.dumps([_HUB_ALIASES.get(settings.name, settings.name), settings.weights])
    return f"{RECORDS}/{checksum_of(key.encode())[:16]}.json"
