"""Kinetics: the official CSV files, with a row for each YouTube clip."""

import re
from itertools import repeat

from vcl.data.importers.class_numbers import class_number
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.importers.tables import Columns, read_table

_REQUIRED = ["label", "youtube_id", "time_start", "time_end"]


def parse(source: Source) -> Listing:
    entries = []
    columns = Columns({**dict.fromkeys(_REQUIRED, ()), "subset": ["split"]}, _REQUIRED)
    for file in source.annotation_files(r".*\.csv", "the official CSV files"):
        table = read_table(file, columns)
        subsets = table.subsets() if "subset" in table.columns else repeat(file.required_subset())
        rows = zip(table.lines, subsets, *map(table.cells, _REQUIRED), strict=False)
        for line, subset, label, video_id, *times in rows:
            if not re.fullmatch(r"[\w-]{11}", video_id, re.ASCII):
                raise file.error(
                    f"{video_id!r} is not a YouTube id. Spreadsheets spoil the ids that "
                    "start with -, so use the file as it was downloaded.",
                    line,
                )
            start, end = map(class_number, times)
            if start is None or end is None or not 0 <= start < end:
                raise file.error(
                    "time_start and time_end must be seconds, whole and in order.", line
                )
            name = f"{video_id}_{start:06}_{end:06}"
            entries.append(ListedVideo(name, " ".join(label.replace("_", " ").split()), subset))
    return Listing(entries)
