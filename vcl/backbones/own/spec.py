"""What planning knows of a user's backbone, without building it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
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
    torch module from normalised images (N, 3, size, size) to features (N, width), unless
    `frames` or `text` say otherwise.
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
    """Whether its text and its pixels share a space. Without `text`, it is an open_clip `CLIP`."""
    frames: int | None = field(default=None, repr=False)
    """Give it if the module takes clips (N, frames, 3, size, size). It returns features
    (N, width), or a pair of those and (N, times, width)."""
    text: bool = field(default=False, repr=False)
    """Whether the function returns a pair: the module, and one from a list of N texts to
    features (N, width). That one runs on the CPU."""

    def __repr__(self) -> str:
        """Ids hold it, so a field that earlier releases lacked shows only when it is set."""
        shown = (each.name for each in fields(self) if each.repr or getattr(self, each.name))
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"{type(self).__qualname__}({values})"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or "/" in self.name:
            raise InputError(f"name is {self.name!r}, but should be a text without a slash.")
        if not isinstance(self.model, str):
            raise InputError("model should be the name of the function, in quotes.")
        for key, value in {
            "size": self.size,
            "patch": 1 if self.patch is None else self.patch,
            "frames": 1 if self.frames is None else self.frames,
        }.items():
            if type(value) is not int or value < 1:
                raise InputError(f"{key} is {value!r}, but should be a whole number from 1.")
        if not all(isinstance(it, Sequence) and len(it) == 3 for it in (self.mean, self.std)):
            raise InputError("mean and std should be three numbers each, for red, green and blue.")
        if not isinstance(self.text, bool):
            raise InputError(
                f"text is {self.text!r}, but should be True or False. With True, the function "
                "returns the text encoder beside the model."
            )
        if self.frames and self.patch:
            raise InputError("patch is for an image ViT. Leave it out of a spec that has frames.")
        if self.aligned and not (self.patch or self.text):
            raise InputError(
                "An aligned backbone needs text=True, or is an open_clip CLIP and needs its patch."
            )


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
            frames=spec.frames,
            aligned=spec.aligned,
            file=file,
        )
