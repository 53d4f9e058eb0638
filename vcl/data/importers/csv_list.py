"""A CSV file of `path` and `label`, and optionally `subset` and `group`."""

from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.importers.tables import read_table, subset_of

_COLUMNS = {
    "path": ["video", "video_path", "file", "file_path", "filepath", "file_name", "filename"],
    "label": ["class", "class_name", "action", "category"],
    "subset": ["split"],
    "group": ["source_group"],
}


def parse(source: Source) -> Listing:
    entries = []
    for file in source.annotation_files(r".*\.[ct]sv", "the CSV files that list the videos"):
        by_name = file.subset or "train"
        for line, row in read_table(file, _COLUMNS, optional=["subset", "group"]):
            subset = subset_of(file, line, row.get("subset", by_name))
            label = " ".join(row["label"].split())
            # `Anna` and `anna` as two groups would hide a leak.
            group = row.get("group", "").casefold() or None
            entries.append(ListedVideo(row["path"], label, subset, group))
    return Listing(entries, by_path=True)
