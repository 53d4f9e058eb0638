"""Something-Something v2, in the layout of its first release and in that of its current one.

The first has `something-something-v2-{labels,train,validation,test}.json`. The current one has
`{labels,train,validation,test}.json`, and the test labels in `test-answers.csv`.
"""

from typing import Any

from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.errors import InputError

_FILES = r"(.*-)?((labels|train|validation|test)\.json|test-answers\.csv)"


def parse(source: Source) -> Listing:
    entries: list[ListedVideo] = []
    known: set[str] = set()
    for file in source.annotation_files(_FILES, "train.json, validation.json and labels.json"):
        if file.name.lower().endswith(".csv"):
            lines = file.lines(r"(\d+)\s*[;,\t]\s*\"?(.+?)\"?", "1420;Closing something")
            entries += [ListedVideo(line[1], _class(line[2]), "test") for line in lines]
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
    return template.replace("[", "").replace("]", "").strip()
