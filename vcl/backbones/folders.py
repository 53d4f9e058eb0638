"""Which files of a folder make a model, and which of them hold its weights. Loads no torch."""

import contextlib
import fnmatch
import json
import os
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from vcl.backbones.transformers.spec import VIDEO_DEFAULTS
from vcl.backbones.weight_files import MissingWeights, content_hash
from vcl.errors import InputError
from vcl.store.store import checksum_of

# The files that make a model, as patterns. A folder may hold much else, such as optimizer state.
# Weights are one file, or else shards and their index.
SAFE_WEIGHTS = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
TORCH_WEIGHTS = ("pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json")
CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_VIDEO_PROCESSOR = "video_preprocessor_config.json"
PROCESSORS = ("preprocessor_config.json", "processor_config.json", _VIDEO_PROCESSOR)
_VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")
SIDE_FILES = (
    *(CONFIG, *PROCESSORS, *_VOCABULARIES, "merges.txt"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
)
ADAPTER_FILES = (ADAPTER_CONFIG, *ADAPTER_WEIGHTS)


def model_files(folder: Path) -> list[Path]:
    names = set(os.listdir(folder))
    # An image model never reads it, so it is no part of that model's hash.
    with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
        if json.loads((folder / CONFIG).read_bytes()).get("model_type") not in VIDEO_DEFAULTS:
            names.discard(_VIDEO_PROCESSOR)
    return [folder / name for name in _model_names(names)]


def folder_hash(folder: Path) -> str:
    """A hash of the names and content of the model's files."""
    return files_hash({file.name: content_hash(str(file)) for file in model_files(folder)})


def files_hash(checksums: Mapping[str, str]) -> str:
    """`folder_hash`, from each file's name and SHA-256."""
    return checksum_of(repr([(name, checksums[name]) for name in _model_names(checksums)]).encode())


def has_adapter(folder: Path) -> bool:
    return bool(_matching(os.listdir(folder), ADAPTER_FILES))


def has_weights(folder: Path) -> bool:
    return bool(_matching(os.listdir(folder), [*SAFE_WEIGHTS, *TORCH_WEIGHTS]))


def check_weights(folder: Path) -> None:
    """It holds a model, an adapter or both, and only one set of weights for each."""
    if not folder.is_dir():
        raise MissingWeights.folder(folder)
    if has_adapter(folder):
        _require(folder, [ADAPTER_CONFIG], "adapter")
        adapter_weights(folder)
    if has_weights(folder) or not has_adapter(folder):
        _require(folder, [CONFIG], "model")
        model_weights(folder, os.listdir(folder))


def check_preprocessing(folder: Path, *, with_tokenizer: bool) -> None:
    """transformers saves these apart from the model, so they are easily left out."""
    if not any(file.name in PROCESSORS for file in model_files(folder)):
        raise _lacking(folder, PROCESSORS[0], "image or video processor")
    if with_tokenizer:
        _require(folder, _VOCABULARIES, "tokenizer")


def model_weights(folder: Path, names: Collection[str] | None = None) -> list[Path]:
    """One file or its shards, out of `names` or else the model's files."""
    names = names or _model_names(os.listdir(folder))
    sets = []
    for single, shard, index in (SAFE_WEIGHTS, TORCH_WEIGHTS):
        sets += [_matching(names, [single]), _shards(folder / index, _matching(names, [shard]))]
    return _only_set(folder, sets, SAFE_WEIGHTS[0], "model")


def adapter_weights(folder: Path) -> list[Path]:
    sets = [_matching(os.listdir(folder), [name]) for name in ADAPTER_WEIGHTS]
    return _only_set(folder, sets, ADAPTER_WEIGHTS[0], "adapter")


def _model_names(names: Collection[str]) -> list[str]:
    weights = _matching(names, SAFE_WEIGHTS[:2]) and _matching(names, SAFE_WEIGHTS)
    weights = weights or _matching(names, TORCH_WEIGHTS)
    return [*_matching(names, SIDE_FILES), *weights, *_matching(names, ADAPTER_FILES)]


def _shards(index: Path, present: list[str]) -> list[str]:
    """Those that the index names, since an earlier save may have left others."""
    if not (present and index.exists()):
        return present
    try:
        named = sorted({*json.loads(index.read_bytes())["weight_map"].values()})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _refusal(f"{index} is not an index of shards.") from error
    if absent := [name for name in named if name not in present]:
        raise _refusal(f"{index.parent} lacks the shard {absent[0]}, which {index.name} names.")
    return named


def _only_set(folder: Path, sets: Sequence[list[str]], usual: str, part: str) -> list[Path]:
    """Saving in another form leaves the earlier weights behind, and dates do not survive a copy."""
    found = [[folder / name for name in names] for names in sets if names]
    if not found:
        raise _lacking(folder, usual, part)
    first, *others = found
    for other in others:
        if not _tensor_checksums(first) <= _tensor_checksums(other):
            raise _refusal(
                f"{folder} holds two sets of weights, in {first[0].name} and in {other[0].name}, "
                "and vcl cannot tell which is meant. Remove the one that is out of date."
            )
    return first


def _tensor_checksums(files: Sequence[Path]) -> set[tuple[int, int]]:
    """The length and CRC-32 of each tensor's bytes, which are the same in either format."""
    return {each for file in files for each in _checksums_in(file, file.stat().st_ctime_ns)}


@lru_cache(maxsize=64)
def _checksums_in(file: Path, changed: int) -> list[tuple[int, int]]:
    try:
        if file.suffix == ".bin":  # torch.save writes a zip archive, with a member for each.
            with zipfile.ZipFile(file) as archive:
                members = [member for member in archive.infolist() if "/data/" in member.filename]
            return [(member.file_size, member.CRC) for member in members]
        with file.open("rb") as source:
            length = min(int.from_bytes(source.read(8), "little"), file.stat().st_size)
            header = json.loads(source.read(length))
            header.pop("__metadata__", None)
            spans = sorted(tensor["data_offsets"] for tensor in header.values())
            return [(end - start, zlib.crc32(source.read(end - start))) for start, end in spans]
    except (AttributeError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        return [(-1, hash(file))]  # Like no other file.


def _require(folder: Path, patterns: Sequence[str], part: str) -> None:
    if not _matching(os.listdir(folder), patterns):
        raise _lacking(folder, patterns[0], part)


def _lacking(folder: Path, name: str, part: str) -> InputError:
    return _refusal(f"{folder} has no {name}. Save the {part} there, as `save_pretrained` does.")


def _refusal(message: str) -> InputError:
    return InputError(message, key="backbone.name")


def _matching(names: Collection[str], patterns: Sequence[str]) -> list[str]:
    return [name for pattern in patterns for name in sorted(fnmatch.filter(names, pattern))]
