"""Finds a model's files: where they came from, or in the store's copy, which a cluster shares."""

import contextlib
import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from vcl.backbones import hub
from vcl.backbones.folders import CONFIG, PROCESSORS, has_adapter, model_files
from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import MissingWeights, local_copy
from vcl.data.cache import NodeCache
from vcl.errors import AccessDenied, DamagedFile, DownloadError, InputError, StorageError
from vcl.store.paths import backbone_record
from vcl.store.store import Store, checksum_of
from vcl.store.uploads import upload


@contextlib.contextmanager
def weights_path(info: BackboneInfo, store: Store | None) -> Iterator[str | None]:
    """A file or a folder on this machine. None for a user's backbone that names no weights."""
    if info.file:
        with local_copy(info.file) as path:
            yield path
    elif info.source == "own":
        yield None
    elif info.folder and not info.base and os.path.isdir(info.folder):
        yield info.folder
    elif copy := _fetch(store, info.weights_id):
        yield str(next(copy.iterdir()) if info.tag else copy)
    elif info.base:
        with weights_path(info.base, store) as base, tempfile.TemporaryDirectory() as folder:
            for name, file in _beside_base(_original(info), Path(base or "")).items():
                Path(folder, name).symlink_to(file)
            yield folder
    else:
        yield str(_original(info))


def sentence_encoder_folder(store: Store | None) -> Path:
    return _fetch(store, hub.SENTENCE_ENCODER) or hub.download_model(hub.SENTENCE_ENCODER, None)


def share(info: BackboneInfo, store: Store) -> None:
    """Put a folder or a hub model in the store, unless it is there."""
    if not (info.file or info.source == "own" or copy_in(store, info.weights_id)):
        with weights_path(info, store) as path:
            _share(store, info.weights_id, Path(path or ""))


def share_sentence_encoder(store: Store) -> None:
    if not copy_in(store, hub.SENTENCE_ENCODER):
        _share(store, hub.SENTENCE_ENCODER, hub.download_model(hub.SENTENCE_ENCODER, None))


def copy_in(store: Store | None, weights_id: str) -> list[str]:
    """The paths of the store's copy. One that has lost a file counts as none, and is made again."""
    if store is None or not store.exists:
        return []
    try:
        paths = store.read(listing_path(weights_id), json.loads)
    except DamagedFile:
        return []
    return paths if all(map(store.files.exists, paths)) else []


def _original(info: BackboneInfo) -> Path:
    if info.folder:
        if not os.path.isdir(info.folder):
            raise MissingWeights.folder(info.folder)
        return Path(info.folder)
    if not info.tag:
        return hub.download_model(info.name if info.commit else info.weights_id, info.commit)
    import open_clip

    hint = (
        "Check that this machine reaches the Hugging Face hub, "
        "or set backbone.weights to a copy of the file."
    )
    with hub.downloading(f"the weights {info.weights_id}", hint, key="backbone.weights"):
        pretrained = open_clip.get_pretrained_cfg(info.architecture, info.tag)
        return Path(open_clip.download_pretrained(pretrained))


def _beside_base(adapter: Path, base: Path) -> dict[str, Path]:
    """The files of both, by name. What was saved with the adapter prepares its input."""
    if has_adapter(base):
        raise InputError(f"The base of {adapter} has an adapter of its own. Merge that one first.")
    own = {file.name: file for file in model_files(adapter) if file.name != CONFIG}
    replaced = PROCESSORS if own.keys() & PROCESSORS else ()
    return {file.name: file for file in model_files(base) if file.name not in replaced} | own


def _share(store: Store, weights_id: str, path: Path) -> None:
    files = model_files(path) if path.is_dir() else [path]
    uploads = [upload(store, file.name, file.read_bytes()) for file in files]
    # Last, so that a copy is whole once it is listed.
    store.files.write(listing_path(weights_id), json.dumps(uploads).encode())


def _fetch(store: Store | None, weights_id: str) -> Path | None:
    """The store's copy, in the node's cache. One process fetches it, and the others wait."""
    if store is None or not (uploads := copy_in(store, weights_id)):
        return None
    folder = NodeCache.default().folder / "models" / checksum_of(repr(uploads).encode())[:16]
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                unfinished = folder.with_suffix(".partial")
                unfinished.mkdir(exist_ok=True)
                for path in map(PurePosixPath, uploads):
                    content = store.read(str(path), bytes, checksum=path.parent.name)
                    (unfinished / path.name).write_bytes(content)
                unfinished.rename(folder)
    except (AccessDenied, StorageError):
        raise
    except OSError as error:
        raise DownloadError(f"Cannot keep {weights_id}: {error}. Set VCL_CACHE.") from error
    return folder


def listing_path(weights_id: str) -> str:
    return backbone_record("copies", checksum_of(weights_id.encode()))
