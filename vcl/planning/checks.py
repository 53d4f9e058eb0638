"""Settings that are each valid but do not fit together, or do not fit the data."""

from collections.abc import Sequence

from vcl.data.catalog import Dataset
from vcl.data.pools import Pool
from vcl.errors import InputError
from vcl.planning.cells import Resolved

_SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}


def check_cell(cell: Resolved) -> None:
    settings = cell.settings
    cell.backbone.check_size(settings.data.size)
    resources = settings.resources
    if resources.gpus and (resources.gpus > 1 or (resources.gpus < 1 and resources.workers > 1)):
        raise InputError(
            f"resources.gpus is {resources.gpus:g}, but a worker uses one GPU, or a share of one "
            "if it works alone. For several GPUs, set resources.workers.",
            key="resources.gpus",
        )
    if settings.eval.timing and settings.protocol == "cross_dataset":
        raise InputError(
            "eval.timing does not go with cross_dataset. Time one data set under few_shot.",
            key="eval.timing",
        )
    if cell.schema.spec.check:
        cell.schema.spec.check(settings)


def check_flip(cell: Resolved, dataset: Dataset) -> None:
    if cell.settings.train.flip and not dataset.may_flip:
        raise InputError(
            f"train.flip is on, but in {dataset.name} direction is the label. Turn it off.",
            key="train.flip",
        )


def check_episodes(cell: Resolved, section: str, dataset: Dataset, split: str, pool: Pool) -> None:
    """`section` is `train` or `eval`."""
    episode, word = getattr(cell.settings, section), _SPLIT_WORDS[split]
    classes = len(pool.classes)
    if classes < 2:
        raise InputError(
            f"{dataset.name} has {classes} {word} classes, too few for an episode. "
            "`vcl data add --class-split` assigns classes to training, validation and test.",
            key="data.name",
        )
    if episode.ways > classes:
        raise InputError(
            f"{section}.ways is {episode.ways}, but {dataset.name} has {classes} {word} classes. "
            f"Use {classes} or fewer.",
            key=f"{section}.ways",
        )
    if pool.counts is not None and episode.shots + episode.queries > pool.counts.min():
        smallest = int(pool.counts.argmin())
        raise InputError(
            f"{section}.shots is {episode.shots} and {section}.queries is {episode.queries}, but "
            f"the {word} class {pool.classes[smallest]} of {dataset.name} has "
            f"{pool.counts[smallest]} videos. Use {pool.counts[smallest]} or fewer in all.",
            key=f"{section}.{'queries' if episode.queries > episode.shots else 'shots'}",
        )


def check_tasks(dataset: Dataset, subset: str, pool: Pool, tasks: Sequence[Sequence[str]]) -> None:
    """Every class needs a training video, and every task a video to be scored on."""
    if pool.counts is None:
        return
    counts = dict(zip(pool.classes, pool.counts.tolist(), strict=True))
    groups = [[name] for task in tasks for name in task] if subset == "train" else tasks
    for group in groups:
        if not any(counts.get(name) for name in group):
            mend = (
                "Set data.validation_fraction to hold some out."
                if subset == "val"
                else "Add it with its train and test subsets."
            )
            raise InputError(
                f"{dataset.name} has no {_SPLIT_WORDS[subset]} videos of {', '.join(group)}. "
                + mend,
                key="eval.split" if subset == "val" else "data.name",
            )
