"""Something-Something v2, in the layout of its first release and in that of its current one.

The first has `something-something-v2-{labels,train,validation,test}.json`. The current one has
`{labels,train,validation,test}.json`, and the test labels in `test-answers.csv`.
Something-Something v1 and Jester have a file of `id;label` lines for each subset.
"""

import re
from typing import Any

from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.errors import InputError

_FILES = r"(.*-)?((labels|train|validation|test)\.json|test-answers\.csv)"
_CSV_FILES = r"(.*[-_])?(train|val|validation|test|test-answers)\.csv"
_ID_AND_LABEL = r'"?(\d+)"?\s*[;,\t]\s*"?([^;,\s].*?)"?[;,\s]*'
_NO_HEADER = r"(?i)^(?!.*\b(?:(?:video_?)?id|label|template)\b)[^;]*;\s*[^;\s]"


def parse(source: Source) -> Listing:
    wanted = "train.json, validation.json and labels.json, or train.csv and validation.csv"
    files = source.annotation_files(f"{_FILES}|{_CSV_FILES}", wanted)
    if any(file.name.lower().endswith(".json") and file.subset for file in files):
        # Other tools leave their own train.csv beside the official lists.
        files = source.annotation_files(_FILES, wanted, otherwise=_CSV_FILES)
    entries: list[ListedVideo] = []
    known: set[str] = set()
    for file in files:
        if file.name.lower().endswith(".csv"):
            entries += _labelled_ids(file)
        elif isinstance(content := file.json(), dict):
            known |= {_class(template) for template in content}
        else:
            entries += _videos(file, content)
    unknown = next((entry for entry in entries if known and entry.label not in known), None)
    if unknown:
        raise InputError(
            f"Video {unknown.name} has the class {unknown.label!r}, which the labels file lacks. "
            "Use annotation files of one release."
        )
    return Listing(entries)


def _labelled_ids(file: AnnotationFile) -> list[ListedVideo]:
    subset = file.subset or ("test" if "answers" in file.name.lower() else None)
    # Jester lists its classes in labels.csv, and its test videos without their labels.
    if not subset and file.name.lower().endswith("labels.csv") and ";" not in file.text:
        return []
    if subset == "test" and re.fullmatch(r"\s*+\d[\d\s]*+", file.text):
        return []
    subset = subset or file.required_subset()
    lines = file.lines(_ID_AND_LABEL, "1420;Closing something", no_title=_NO_HEADER)
    return [ListedVideo(line[1], _class(line[2]), subset) for line in lines]


def _videos(file: AnnotationFile, records: Any) -> list[ListedVideo]:
    subset = file.required_subset()
    try:
        if subset == "test" and not any("template" in record for record in records):
            return []
        # `label` is one video's caption. The class is `template`.
        return [
            ListedVideo(str(record["id"]), _class(record["template"]), subset) for record in records
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise file.error('expected a list of objects, each with "id" and "template".') from error


def _class(template: str) -> str:
    return " ".join(template.replace("[", "").replace("]", "").split())
