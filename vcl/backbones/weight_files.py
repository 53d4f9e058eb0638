"""Files of weights on any filesystem, and folders of a model's files on this machine."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import urlsplit

from vcl.errors import InputError, StorageError
from vcl.store.files import Files
from vcl.store.store import checksum_of

_CHUNK = 16 << 20

# The files that make a model, as patterns. A folder may hold much else, such as optimizer state.
SAFE_WEIGHTS = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
TORCH_WEIGHTS = ("pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json")
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")
SIDE_FILES = (
    *("config.json", *_PROCESSORS, *_VOCABULARIES, "merges.txt"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
)


class MissingWeights(InputError):
    """There is no such file or folder, though a store may know what it held."""

    @classmethod
    def folder(cls, path: str | Path) -> Self:
        return cls(f"backbone.name is {path}, but there is no such folder.", key="backbone.name")


def model_files(folder: Path) -> list[Path]:
    weights = _matching(folder, SAFE_WEIGHTS) or _matching(folder, TORCH_WEIGHTS)
    return [*_matching(folder, SIDE_FILES), *weights]


def folder_hash(folder: Path) -> str:
    """A hash of the names and content of the model's files."""
    if not folder.is_dir():
        raise MissingWeights.folder(folder)
    _require(folder, ["config.json"], "model")
    _require(folder, [*SAFE_WEIGHTS, *TORCH_WEIGHTS], "model")
    hashes = [(file.name, content_hash(str(file))) for file in model_files(folder)]
    return checksum_of(repr(hashes).encode())


def check_folder(folder: Path, *, with_tokenizer: bool) -> None:
    """transformers saves these apart from the model, so they are easily left out."""
    _require(folder, _PROCESSORS, "image processor")
    if with_tokenizer:
        _require(folder, _VOCABULARIES, "tokenizer")


def _require(folder: Path, patterns: Sequence[str], part: str) -> None:
    if not _matching(folder, patterns):
        raise InputError(
            f"{folder} has no {patterns[0]}. Save the {part} there, as `save_pretrained` does.",
            key="backbone.name",
        )


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.glob(pattern))]


def content_hash(url: str) -> str:
    """The file's SHA-256. It is read again only when its size or date changes."""
    file = Files(url)
    try:
        details = file.fs.info(file.locate(""))
        if details["type"] == "directory":
            raise InputError(
                f"backbone.weights is {url}, which is a folder. Name the checkpoint file in it.",
                key="backbone.weights",
            )
        return _hash(file.url, version=str(details))
    except FileNotFoundError as error:
        raise MissingWeights(
            f"backbone.weights is {url}, which does not exist. "
            "Give the path or URL of a checkpoint file.",
            key="backbone.weights",
        ) from error
    except PermissionError as error:
        raise InputError(f"Cannot read {url}: {error}", key="backbone.weights") from error
    except InputError:
        raise
    # Each filesystem lets its own client's exceptions through, and they share no base.
    except Exception as error:
        raise StorageError(f"Cannot read the weights at {url}: {error}") from error


@contextmanager
def local_copy(url: str) -> Iterator[str]:
    """The path of the file on this machine. A remote one is fetched into a temporary folder."""
    file = Files(url)
    if file.local:
        yield file.url
        return
    with tempfile.TemporaryDirectory(prefix="vcl-weights-") as folder:
        # The suffix tells open_clip the format.
        copy = Path(folder, "weights" + PurePosixPath(urlsplit(url).path).suffix)
        try:
            with _open(file) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target, _CHUNK)
        except Exception as error:
            raise StorageError(f"Cannot read the weights at {url}: {error}") from error
        yield str(copy)


@lru_cache(maxsize=64)
def _hash(url: str, version: str) -> str:
    with _open(Files(url)) as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def _open(file: Files) -> Any:
    # As one stream, since a web server need not serve ranges.
    options = {"block_size": 0} if file.url.startswith("http") else {}
    return file.fs.open(file.locate(""), **options)
