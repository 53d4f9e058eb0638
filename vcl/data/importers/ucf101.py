"""UCF101: the official `trainlist0N.txt` and `testlist0N.txt`, or the file names alone."""

from vcl.data.benchmarks import BENCHMARKS
from vcl.data.importers.file_names import stem, ucf101_source
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.video import Excluded
from vcl.errors import InputError

_TEST_GROUPS = 7
_LINE = r"(?P<path>(?:.*/)?(?P<label>[^/]+)/[^/\s,;]+)(?:[\s,;]+\d+)?"


def parse(source: Source) -> Listing:
    if not source.annotations:
        return _from_file_names(source)
    lists = f"trainlist0{source.split}.txt and testlist0{source.split}.txt"
    entries = []
    for file in source.annotation_files(rf"(train|test)list0?{source.split}\.txt", lists):
        if file.name.lower() == "classind.txt":
            continue
        subset = file.required_subset()
        # Test lists have no label numbers, so the class is the folder.
        lines = file.lines(_LINE, "Archery/v_Archery_g08_c01.avi 3")
        entries += [ListedVideo(line["path"], line["label"], subset) for line in lines]
    return Listing(entries)


def _from_file_names(source: Source) -> Listing:
    """Official split 1 tests on groups 1 to 7, split 2 on the next seven, and so on."""
    # The class HandstandPushups has files named v_HandStandPushups.
    spellings = {name.lower(): name for name in BENCHMARKS["ucf101"].classes}
    entries, excluded, first_of = [], [], dict[str, str]()
    for path in source.best(source.without_flow()):
        if found := ucf101_source(stem(path)):
            if (first := first_of.setdefault(stem(path), path)) != path:
                raise InputError(f"{first} and {path} are one clip. Use a ROOT that holds it once.")
            label, group = found
            subset = "test" if (group - 1) // _TEST_GROUPS + 1 == source.split else "train"
            entries.append(ListedVideo(path, spellings.get(label.lower(), label), subset))
        else:
            excluded.append(Excluded(path, "it is not named like v_Class_g01_c01"))
    return Listing(entries, by_path=True, excluded=excluded)
