"""HMDB51: a file `CLASS_test_splitN.txt` for each class, with a flag after each video."""

import re

from vcl.data.importers.listing import ListedVideo, Listing, Source

_SUBSETS = {"0": "unused", "1": "train", "2": "test"}


def parse(source: Source) -> Listing:
    pattern = rf"(.+)_test_split{source.split}\.txt"
    wanted = f"the files CLASS_test_split{source.split}.txt"
    entries = []
    for file in source.annotation_files(pattern, wanted):
        named = re.fullmatch(pattern, file.name, re.IGNORECASE)
        if not named:
            raise file.error(f"expected one of {wanted}. --split chooses another official split.")
        lines = file.lines(r"(?P<name>.+\.\w+)[\s,;]+(?P<flag>[012])", "clip.avi 1")
        entries += [ListedVideo(line["name"], named[1], _SUBSETS[line["flag"]]) for line in lines]
    return Listing(entries)
