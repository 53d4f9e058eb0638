"""Models on the Hugging Face hub."""

import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path

from vcl.backbones import folders
from vcl.backbones.folders import ADAPTER_FILES, SAFE_WEIGHTS, SIDE_FILES, TORCH_WEIGHTS
from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import content_hash
from vcl.errors import DownloadError

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

# Ids hold no commit of these. Each has the SHA-256 of its weights, and a commit that has them.
FIXED_MODELS = {
    "facebook/dinov2-small": (
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    ),
    SENTENCE_ENCODER: (
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
}


def download_config(repository: str, revision: str | None) -> Path:
    """A model's, or else an adapter's, in a folder that is named by its commit.

    Offline, the hub's cache answers.
    """
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    hint = "Check the name, and that this machine reaches the Hugging Face hub."
    if repository.startswith("timm/") and "." not in repository:
        hint = "timm's names end in the tag of their weights, as in timm/resnet18.a1_in1k."
    with downloading(f"the config.json of {repository}", f"{hint} A folder starts with ./ or /."):
        try:
            return Path(hf_hub_download(repository, folders.CONFIG, revision=revision))
        except EntryNotFoundError:
            with contextlib.suppress(EntryNotFoundError):
                return Path(hf_hub_download(repository, folders.ADAPTER_CONFIG, revision=revision))
            raise


def config_folder(info: BackboneInfo) -> str:
    """A model's config, processor and tokenizer, for which no weights are downloaded."""
    from huggingface_hub import snapshot_download

    info = info.base or info
    if info.folder:
        return info.folder
    hint = "Check that this machine reaches the Hugging Face hub."
    with downloading(f"the configuration of {info.name}", hint):
        return snapshot_download(info.name, revision=info.commit, allow_patterns=[*SIDE_FILES])


def download_model(repository: str, commit: str | None) -> Path:
    """The folder of its files. Without a commit, it is one of the `FIXED_MODELS`."""
    from huggingface_hub import snapshot_download

    hint = "Check that this machine reaches the Hugging Face hub."
    with downloading(f"the weights {repository}", hint):
        for weights in (SAFE_WEIGHTS, TORCH_WEIGHTS):
            patterns = [*SIDE_FILES, *weights, *ADAPTER_FILES]
            folder = Path(snapshot_download(repository, revision=commit, allow_patterns=patterns))
            if any(any(folder.glob(pattern)) for pattern in weights):
                break
        if not (folders.has_weights(folder) or folders.has_adapter(folder)):
            raise FileNotFoundError(f"there is no {SAFE_WEIGHTS[0]} or {TORCH_WEIGHTS[0]}")
    if commit is None:
        # Any commit with the right weights will do, so that an older cache works offline.
        checksum, commit = FIXED_MODELS[repository]
        file = folder / SAFE_WEIGHTS[0]
        if not file.exists() or content_hash(str(file)) != checksum:
            return download_model(repository, commit)
    return folder


@contextlib.contextmanager
def downloading(what: str, hint: str, key: str = "backbone.name") -> Iterator[None]:
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            yield
    # The hub's client and its HTTP library raise errors that share no base.
    except Exception as error:
        raise DownloadError(f"Cannot download {what}: {brief(error)}. {hint}", key=key) from error


def brief(error: Exception) -> str:
    return textwrap.shorten(str(error) or type(error).__name__, 240, placeholder=" …").rstrip(".!")
