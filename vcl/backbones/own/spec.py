"""What planning knows of a user's backbone, without building it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import content_hash
from vcl.config.code import code_digest
from vcl.errors import InputError
from vcl.store.store import checksum_of

LOOSE_MODULE = "vcl_code_"
"""How the name of a `--code` file's module begins. The rest is a hash of its text."""


@dataclass(frozen=True, kw_only=True)
class BackboneSpec:
    name: str
    model: str
    """A function, as `package.module:function`, or `function` for one in the same `--code` file.

    It is called with `data.size` and the local path of `backbone.weights`, or None. It returns a
    torch module from normalised images (N, 3, size, size) to features (N, width).
    """
    size: int
    """The side of the images that it was trained on."""
    mean: Sequence[float]
    std: Sequence[float]
    """Of red, green and blue, for pixels from 0 to 1."""
    patch: int | None = None
    """Give it if the module is a timm `VisionTransformer` or an open_clip `CLIP`. It then takes
    prompts, prefixes and adapters."""
    aligned: bool = False
    """Whether the module is an open_clip `CLIP`, whose text tower is then used."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or "/" in self.name:
            raise InputError(f"name is {self.name!r}, but should be a text without a slash.")
        if not isinstance(self.model, str):
            raise InputError("model should be the name of the function, in quotes.")
        for key, value in {
            "size": self.size,
            "patch": 1 if self.patch is None else self.patch,
        }.items():
            if type(value) is not int or value < 1:
                raise InputError(f"{key} is {value!r}, but should be a whole number from 1.")
        if not all(isinstance(it, Sequence) and len(it) == 3 for it in (self.mean, self.std)):
            raise InputError("mean and std should be three numbers each, for red, green and blue.")
        if self.aligned and not self.patch:
            raise InputError("An aligned backbone is an open_clip CLIP, so it needs its patch.")


@dataclass(frozen=True)
class OwnBackbone:
    spec: BackboneSpec
    sources: dict[Path, str]
    """The text of its files. Its code makes its weights, so it counts as they do."""

    def describe(self, file: str | None) -> BackboneInfo:
        spec, (module, _, function) = self.spec, self.spec.model.partition(":")
        if module.startswith(LOOSE_MODULE):
            spec = replace(spec, model=function)
        code = sorted(map(code_digest, self.sources.values()))
        # An entry point's spec may lie outside its model's files.
        content = repr([spec, code, file and content_hash(file)])
        return BackboneInfo(
            name=spec.name,
            source="own",
            architecture=spec.model,
            weights_id=f"code-{checksum_of(content.encode())}",
            size=spec.size,
            other_sizes="tolerated",  # Its function is given the size.
            patch=spec.patch,
            aligned=spec.aligned,
            file=file,
        )
