"""`vcl predict`: checks the model and the videos, and only then loads torch."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from vcl.backbones.catalog import Catalog, is_built_in_name
from vcl.config.code import code_digest
from vcl.data.class_names import are_numbers, readable
from vcl.errors import InputError
from vcl.inference.backbone_files import find_backbone
from vcl.inference.folder import CODE, ExportedModel, local_folder, read_folder
from vcl.inference.videos import check_videos, list_examples, list_videos
from vcl.methods.registry import Registry
from vcl.planning.checks import check_needs_no_names
from vcl.planning.schema import Schemas
from vcl.protocols.registry import protocol_named
from vcl.store.records import CodeVersion
from vcl.store.store import checksum_of


def predict_videos(
    location: str, videos: Sequence[str], examples: str | None, registry: Registry
) -> pl.DataFrame:
    """A row for each video, in the order given: `path`, `predicted` and `score`."""
    model = read_folder(folder := local_folder(location))
    method, protocol = model.settings["method.name"], protocol_named(model.settings["protocol"])
    if protocol.needs_examples and examples is None:
        raise InputError(
            f"{method} is a few-shot method, which takes its classes from examples. "
            "Give --examples FOLDER, with a subfolder of videos for each class."
        )
    if examples is not None and not protocol.needs_examples:
        raise InputError(f"{method} knows its classes from training, and takes no --examples.")
    _check_code(Path(location), model, registry)
    _check_same_code(Path(location), model, registry)
    settings = Schemas(registry).named(method, protocol.name).restore(model.settings)
    backbone = find_backbone(folder, model, settings.backbone, Catalog(None, registry.backbones))
    files, by_class = list_videos(videos), {} if examples is None else list_examples(examples)
    if are_numbers([readable(name) for name in by_class]):
        check_needs_no_names(settings, registry.spec(method), backbone, "the examples")
    checked = check_videos([*files, *(it for each in by_class.values() for it in each)])

    from vcl.inference.classify import classify

    supports = {name: [checked[it] for it in each] for name, each in by_class.items()}
    queries = [checked[it] for it in files]
    return classify(folder, model, backbone, registry, queries, supports)


def _check_code(folder: Path, model: ExportedModel, registry: Registry) -> None:
    """The folder's own code is never run unless the user names it."""
    method, backbone = model.settings["method.name"], model.settings["backbone.name"]
    lacking = [] if method in [spec.name for spec in registry.specs] else [method]
    if not (is_built_in_name(backbone) or "/" in backbone or backbone in registry.backbones):
        lacking.append(backbone)
    files = [str(folder / name) for name in model.files if name.startswith(f"{CODE}/")]
    if lacking and files:
        raise InputError(
            f"The model needs the code of {' and '.join(lacking)}, which runs only if you ask. "
            f"Its source is in {folder / CODE}. Read it, and if you trust it, pass each file that "
            f"has a spec, as in --code {shlex.quote(files[0])}. If it is a package, install that."
        )


def _check_same_code(folder: Path, model: ExportedModel, registry: Registry) -> None:
    method = model.settings["method.name"]
    now = registry.version(method, as_imported=True).code
    if now.predicts_as(model.code or _code_in(folder, model, registry)):
        return
    if now.own:
        fix = f"Pass the code that is in {folder / CODE}"
    else:
        fix = "Use vcl as it was then, with the same edits or none"
    raise InputError(
        f"{folder} was made with other code of {method} than this, under which its weights may "
        f"mean something else. {fix}. Or run `vcl keep` on its sweep, and export it again."
    )


def _code_in(folder: Path, model: ExportedModel, registry: Registry) -> CodeVersion:
    """An export without `code` vouches for the plug-in's files by their checksums."""
    given = registry.own_sources(model.settings["method.name"]).values()
    copies = [folder / name for name in model.files if name.startswith(f"{CODE}/")]
    texts = [*given, *(path.read_text("utf-8", "replace") for path in copies if path.is_file())]
    intact = [text for text in texts if checksum_of(text.encode()) in model.files.values()]
    vouched = set(map(code_digest, intact))
    return CodeVersion(own=sorted(each for each in map(code_digest, given) if each in vouched))
