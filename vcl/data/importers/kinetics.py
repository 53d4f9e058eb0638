"""Kinetics: the official CSV files, with a row for each YouTube clip."""

import re

from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.importers.tables import read_table, subset_of

_COLUMNS = {"label": [], "youtube_id": [], "time_start": [], "time_end": [], "split": ["subset"]}


def parse(source: Source) -> Listing:
    entries = []
    for file in source.annotation_files(r".*\.csv", "the official CSV files"):
        for line, row in read_table(file, _COLUMNS, optional=["split"]):
            if not re.fullmatch(r"[\w-]{11}", row["youtube_id"], re.ASCII):
                raise file.error(
                    f"{row['youtube_id']!r} is not a YouTube id. Spreadsheets spoil the ids that "
                    "start with -, so use the file as it was downloaded.",
                    line,
                )
            try:
                start, end = int(float(row["time_start"])), int(float(row["time_end"]))
            except (ValueError, OverflowError) as error:
                raise file.error("time_start and time_end must be seconds.", line) from error
            subset = (
                subset_of(file, line, row["split"]) if "split" in row else file.required_subset()
            )
            name = f"{row['youtube_id']}_{start:06}_{end:06}"
            entries.append(ListedVideo(name, row["label"].replace("_", " "), subset))
    return Listing(entries)
