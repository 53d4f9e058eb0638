"""vCLIMB's splits: a pickle of `{subset: [{class: [video ids]} for each task]}`.

For ActivityNet, each video is a segment: a dict of `filename`, `t_start`, `t_end` and `fps`.
"""

import io
import pickle
from typing import Annotated, Any, Literal, NoReturn

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from vcl.data.importers.annotations import MAX_ROWS, AnnotationFile
from vcl.data.importers.class_splits import class_on_two_sides
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.segments import MAX_FPS, MAX_SECONDS, Segment
from vcl.errors import InputError

_SHAPE = "{subset: [{class: [video ids, or dicts of filename, t_start and t_end]} for each task]}"
_Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]


class _Action(BaseModel):
    filename: str
    t_start: _Seconds
    t_end: _Seconds
    fps: Annotated[float, Field(gt=0, le=MAX_FPS)] | None = None


_Tasks = list[dict[str, Annotated[list[str | _Action], Field(fail_fast=True)]]]
_SPLIT = TypeAdapter(dict[Literal["train", "val", "test"], _Tasks])


class _PlainUnpickler(pickle.Unpickler):
    """With no way to name a class or a function, a pickle can only build plain containers."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")


def parse(source: Source) -> Listing:
    file, *others = source.annotation_files(r".*\.(pkl|pickle)", "vCLIMB's .pkl files")
    if others:
        raise InputError(
            f"{file.name} and {others[0].name} are each a whole split. Name one with --annotations."
        )
    split = _load(file)
    tasks = [list(task) for task in split.get("train", [])]
    if twice := class_on_two_sides({f"task {n}": task for n, task in enumerate(tasks, start=1)}):
        raise file.error("the class {} is in {} and in {}.".format(*twice))
    entries = [
        _entry(video, label, subset)
        for subset, subset_tasks in split.items()
        for task in subset_tasks
        for label, videos in task.items()
        for video in videos
    ]
    if untrained := {entry.label for entry in entries}.difference(*tasks):
        raise file.error(f"the class {min(untrained)} is in no training task.")
    return Listing(entries, tasks=tasks)


def _entry(video: str | _Action, label: str, subset: str) -> ListedVideo:
    if isinstance(video, str):
        return ListedVideo(video, label, subset)
    segment = Segment(video.t_start, video.t_end, video.fps)
    return ListedVideo(video.filename, label, subset, segment=segment)


def _load(file: AnnotationFile) -> dict[Any, _Tasks]:
    content = file.content()
    try:
        split = _PlainUnpickler(io.BytesIO(content)).load()
    # A damaged pickle can raise nearly anything.
    except Exception as error:
        raise file.error(
            f"this is not a pickle of plain lists, dicts and strings: {error}."
        ) from error
    try:
        _check_size(file, split)
        return _SPLIT.validate_python(split)
    except (ValidationError, TypeError, AttributeError) as error:
        raise file.error(f"expected {_SHAPE}, with the subsets train, val and test.") from error


def _check_size(file: AnnotationFile, split: Any) -> None:
    """A pickle can refer to one list many times, so a small file can stand for a huge split."""
    items = 0
    for tasks in split.values():
        for task in tasks:
            items += 1 + len(task) + sum(map(len, task.values()))
            if items > MAX_ROWS:
                raise file.error(f"it lists over {MAX_ROWS:,} videos, which is the limit.")
