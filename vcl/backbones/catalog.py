"""From `backbone.name` to what planning must know. Loads no torch."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vcl.backbones import folders, hub
from vcl.backbones.copies import copy_in
from vcl.backbones.info import BackboneInfo
from vcl.backbones.open_clip import spec as open_clip
from vcl.backbones.own.earlier_ids import earlier_ids, planned_id, stored_sources
from vcl.backbones.own.spec import OwnBackbone
from vcl.backbones.peft.spec import PeftAdapter
from vcl.backbones.timm import spec as timm
from vcl.backbones.tiny import spec as tiny
from vcl.backbones.transformers import spec as transformers
from vcl.backbones.weight_files import MissingWeights
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError, did_you_mean
from vcl.store import paths
from vcl.store.records import Step
from vcl.store.store import Store, checksum_of

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")
_HUB_ALIASES = {f"dinov2-{it}": f"facebook/dinov2-{it}" for it in ("base", "large", "giant")}
_SHORT_NAMES = [*open_clip.OPENAI_MODELS, "dinov2-small", *_HUB_ALIASES, "tiny"]
RECORDS = paths.BACKBONE_RECORDS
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
        self._own_records: dict[str, BackboneInfo] = {}
        self._seeking_base = False

    def describe(self, settings: BackboneSettings) -> BackboneInfo:
        if _HUB_ID.fullmatch(_HUB_ALIASES.get(settings.name, settings.name)):
            known = self._described.get(settings) or self._recorded(settings)
            info = known or self._on_hub(settings)
        else:
            try:
                info = self._describe_by_content(settings)
            except MissingWeights as error:
                if (recorded := self._recorded(settings)) is None:
                    raise
                info, self._missing[recorded.weights_id] = recorded, error
        self._described[settings] = info
        return info

    def describe_as(
        self, settings: BackboneSettings, weights_id: str, sources: Iterable[bytes]
    ) -> BackboneInfo:
        """With that id if it is a user's own, and the id is of its code or of equal `sources`."""
        info = self.describe(settings)
        own = self.own.get(settings.name)
        if own and info.weights_id != weights_id and info.weights_id not in self._missing:
            present = own.describe(info.file).weights_id
            if weights_id == present or weights_id in earlier_ids(own, info.file, sources):
                return replace(info, weights_id=weights_id)
        return info

    def of_step(self, step: Step) -> BackboneInfo:
        """The backbone that the step was planned with, if it is still to be had."""
        name, weights = (step.settings[f"backbone.{key}"] for key in ("name", "weights"))
        sources = stored_sources(self.store) if self.store else ()
        info = self.describe_as(BackboneSettings(name=name, weights=weights), step.weights, sources)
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

    def known_as(self, weights_id: str) -> list[BackboneInfo]:
        """All that the store records, or that has been described, with this id."""
        names = (
            self.store.files.names(RECORDS, pattern=paths.BACKBONE_RECORD_NAME)
            if self.store
            else []
        )
        recorded = [self._read(f"{RECORDS}/{name}") for name in names]
        described = [replace(info, strict=True) for info in self._described.values()]
        return [info for info in (*recorded, *described) if info and info.weights_id == weights_id]

    def record(self) -> None:
        """Write down the backbones described so far, where their names do not say it all."""
        named = {
            _settings_path(settings): info
            for settings, info in self._described.items()
            if info.commit or info.folder or (info.file and settings.weights)
        }
        store = self.store
        for path, info in (named | self._own_records).items():
            if store and (before := self._read(path)) != info:
                store.initialise()
                # An audit must know every folder that stood behind an earlier release's id.
                if before and before.folder and not before.strict:
                    aside = _record_path(before.folder, before.weights_id, "replaced")
                    store.files.write(aside, RECORD.dump_json(before))
                # The first commit stays, but a path holds whatever was put there last.
                write = store.files.create if info.commit else store.files.write
                write(path, RECORD.dump_json(replace(info, strict=True)))

    def _recorded(self, settings: BackboneSettings) -> BackboneInfo | None:
        return self._read(_settings_path(settings))

    def _read(self, path: str) -> BackboneInfo | None:
        store = self.store
        if store and store.exists and store.files.exists(path):
            return store.read(path, RECORD.validate_json)
        return None

    def _describe_by_content(self, settings: BackboneSettings) -> BackboneInfo:
        name, weights = settings.name, settings.weights
        if name in self.own:
            return self._of_own(self.own[name], weights)
        if name == "tiny":
            return tiny.describe(weights)
        if name == "dinov2-small":
            return transformers.describe_dinov2_small(weights)
        if is_built_in_name(name):
            return open_clip.describe(name, weights)
        if os.path.isabs(name):
            return self._in_folder(settings)
        hint = did_you_mean(name, [*self.own, *_SHORT_NAMES, *open_clip.plain_vits()])
        raise InputError(
            f"backbone.name is {name}, which is not a known backbone.{hint} Use a Hugging Face id "
            "such as google/siglip-base-patch16-224, timm/NAME, a local folder as ./NAME, an "
            f"open_clip ViT such as ViT-L-14, or one of {', '.join([*_SHORT_NAMES, *self.own])}. "
            "--code FILE adds your own.",
            key="backbone.name",
        )

    def _of_own(self, own: OwnBackbone, file: str | None) -> BackboneInfo:
        """It keeps the id under which the store first had the same code."""
        info, store = own.describe(file), self.store
        path = _record_path(info.weights_id)
        first = self._own_records.get(path) or self._read(path)
        earlier = planned_id(own, file, store) if store and store.exists and not first else None
        info = replace(info, weights_id=first.weights_id if first else earlier or info.weights_id)
        self._own_records[path] = replace(info, file=None)
        return info

    def _on_hub(self, settings: BackboneSettings) -> BackboneInfo:
        _refuse_weights(settings)
        repository, _, revision = _HUB_ALIASES.get(settings.name, settings.name).partition("@")
        config = hub.download_config(repository, revision or None)
        commit = config.parent.name
        weights = {"weights_id": f"{repository}@{commit}", "commit": commit}
        if config.name == folders.ADAPTER_CONFIG:
            return self._on_its_base(repository, PeftAdapter.read(config), **weights)
        return _by_config(repository, config, **weights)

    def _in_folder(self, settings: BackboneSettings) -> BackboneInfo:
        _refuse_weights(settings)
        folders.check_weights(folder := Path(settings.name))
        weights = {"weights_id": folders.folder_hash(folder), "folder": str(folder)}
        config = folder / folders.ADAPTER_CONFIG
        adapter = PeftAdapter.read(config) if config.exists() else None
        if adapter and not folders.has_weights(folder):
            return self._on_its_base(settings.name, adapter, **weights)
        info = _by_config(settings.name, folder / folders.CONFIG, **weights)
        if adapter and adapter.of_classifier:
            info = replace(info, aligned=False)
        if info.source == "transformers":
            folders.check_preprocessing(folder, with_tokenizer=info.aligned)
        return info

    def _on_its_base(
        self,
        name: str,
        adapter: PeftAdapter,
        weights_id: str,
        commit: str | None = None,
        folder: str | None = None,
    ) -> BackboneInfo:
        """An adapter alone. The store holds its base at a commit, like any other hub model."""
        if self._seeking_base:
            raise InputError(f"{name} is another adapter.")
        try:
            base_name = adapter.base_of(folder)
            if not (_HUB_ID.fullmatch(base_name) or (folder and os.path.isabs(base_name))):
                found = f"{base_name}, and no folder above it has that" if base_name else "empty"
                raise InputError(f"Its base_model_name_or_path is {found}.")
            self._seeking_base = True
            base = self.describe(BackboneSettings(name=base_name))
        except InputError as error:
            raise InputError(
                f"{name} is a PEFT adapter, and vcl cannot find its base model. {error} Save the "
                "base model beside it, or merge the two with merge_and_unload and save the result.",
                key="backbone.name",
            ) from error
        finally:
            self._seeking_base = False
        return replace(
            base,
            name=name,
            weights_id=f"{weights_id}+{base.weights_id}",
            aligned=base.aligned and not adapter.of_classifier,
            commit=commit,
            folder=folder,
            base=base,
        )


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


def _settings_path(settings: BackboneSettings) -> str:
    return _record_path(_HUB_ALIASES.get(settings.name, settings.name), settings.weights)


def _record_path(*key: str | None) -> str:
    return paths.backbone_record("names", checksum_of(json.dumps(key).encode()))
