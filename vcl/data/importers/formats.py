"""The values of `--format`."""

from collections.abc import Callable

from vcl.data.importers import (
    csv_list,
    few_shot_lists,
    folders,
    hmdb51,
    kinetics,
    ssv2,
    ucf101,
    vclimb,
)
from vcl.data.importers.listing import Listing, Source

FORMATS: dict[str, Callable[[Source], Listing]] = {
    "folders": folders.parse,
    "csv": csv_list.parse,
    "ucf101": ucf101.parse,
    "hmdb51": hmdb51.parse,
    "ssv2": ssv2.parse,
    "kinetics": kinetics.parse,
    "vclimb": vclimb.parse,
    "few-shot-lists": few_shot_lists.parse,
}
WITH_OFFICIAL_SPLITS = ("ucf101", "hmdb51")
