"""Annotation files, read as people save them, with errors that name the line."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vcl.config.text import decode_text
from vcl.errors import InputError
from vcl.store.files import Files, read_url

MAX_BYTES = 2**30

SUBSET_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "unused": "unused",
}
STORAGE_WORDS = "videos?|clips|(raw)?frames|images|rgb|jpe?g|png|mp4|avi|webm|raw|data(set)?"
DETAILS = rf"([\W_]*+(\d++(px|p|fps)?|{STORAGE_WORDS}|set))*+[\W_]*+"
_SUBSET_WORD = "|".join(sorted(SUBSET_WORDS, key=len, reverse=True))
_SUBSET = re.compile(rf"{DETAILS}(?P<word>{_SUBSET_WORD}){DETAILS}", re.I)


def subset_named(name: str) -> str | None:
    """The subset of `train_256`, `videos_val` or `testset`. `riding_train` may be a class."""
    match = _SUBSET.fullmatch(name)
    return SUBSET_WORDS.get(match["word"].lower()) if match else None


def subsets_among(names: Collection[str]) -> dict[str, str]:
    """The subset of each that has one, of folders that stand side by side."""
    # `k400_train` and `k400_val` differ in nothing but the subset.
    alike = len(names) > 1 and len({re.sub(_SUBSET_WORD, "", it.lower()) for it in names}) == 1
    return {name: it for name in names if (it := subset_named(name) or (alike and subset_in(name)))}


def subset_in(name: str) -> str | None:
    """The one subset that a name speaks of, as `trainlist01.txt` and `k400_valset` do."""
    words = [re.sub("(list|split|files)$", "", it) for it in re.findall("[a-z]+", name.lower())]
    subsets = set(filter(None, map(subset_named, words)))
    return subsets.pop() if len(subsets) == 1 else None


@dataclass(frozen=True)
class AnnotationFile:
    url: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def subset(self) -> str | None:
        return subset_in(self.name)

    def required_subset(self) -> str:
        if self.subset is None:
            raise self.error("its name does not say if it is train, val or test. Rename it.")
        return self.subset

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.url}{f':{line}' if line else ''}: {cause}")

    def content(self) -> bytes:
        try:
            return read_url(self.url)
        except FileNotFoundError as error:
            raise self.error("no such file.") from error
        except PermissionError as error:
            raise self.error("no permission to read it.") from error

    def text(self) -> str:
        text = decode_text(self.content())
        if "\0" in text:
            raise self.error("this is not text. Unpack an archive; save a spreadsheet as CSV.")
        return text

    def json(self) -> Any:
        return self._parse_json(self.text())

    def json_lines(self) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(self.text().split("\n"), start=1):
            if line.strip():
                yield number, self._parse_json(line, number)

    def _parse_json(self, text: str, first_line: int = 1) -> Any:
        try:
            return json.loads(text, object_pairs_hook=self._without_repeats)
        except json.JSONDecodeError as error:
            if not error.doc.strip():
                raise self.error("it is empty.") from error
            raise self.error(
                f"this is not valid JSON ({error.msg}). JSON needs straight double quotes, and "
                "allows no comments, code fences or trailing commas.",
                first_line + error.lineno - 1,
            ) from error
        except RecursionError as error:
            raise self.error("its JSON is nested too deeply.") from error

    def lines(
        self, pattern: str, example: str, no_title: str = r"/|\.avi"
    ) -> Iterator[re.Match[str]]:
        """A list's lines, matched. Blank lines, `# comments` and a title are skipped.

        A first line in which `no_title` is found is a mistaken row.
        """
        fits, started = re.compile(pattern), False
        for number, raw in enumerate(self.text().split("\n"), start=1):
            line = raw.strip().replace("\\", "/")
            # The names of some HMDB51 clips start with #, but none with # and a space.
            if not line.strip(";, \t") or line.split(maxsplit=1)[0] == "#":
                continue
            if match := fits.fullmatch(line):
                started = True
                yield match
            elif started or re.search(no_title, line):
                raise self.error(f"expected a line like {example!r}, not {line[:120]!r}.", number)
        if not started:
            raise self.error(f"it lists no videos. Expected lines like {example!r}.")

    def _without_repeats(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise self.error(f"the key {repeated!r} is there twice. Keep one.")
        return mapping


def find_annotations(
    url: str,
    patterns: Sequence[re.Pattern[str]],
    wanted: str,
    class_names: AnnotationFile | None = None,
) -> list[AnnotationFile]:
    """The file at a URL, or those in the folder there that fit the first pattern which any fits."""
    place = Files(url)
    try:
        info = place.fs.info(place.locate(""))
        is_folder = info["type"] == "directory"
        found = place.fs.ls(place.locate(""), detail=True) if is_folder else [info]
    except FileNotFoundError as error:
        raise InputError(f"--annotations {url}: no such file or folder.") from error
    # Each filesystem lets its own client's exceptions through, and they share no base.
    except Exception as error:
        raise InputError(f"--annotations {url} cannot be read: {error}") from error
    sizes = {
        AnnotationFile(f"{place.url}/{name}" if is_folder else place.url): info["size"] or 0
        for info in sorted(found, key=lambda info: info["name"])
        if not (name := info["name"].rpartition("/")[2]).startswith(".") or not is_folder
    }
    files = list(sizes)
    if is_folder:
        files = [file for file in files if file != class_names]
        fitting = ([file for file in files if it.fullmatch(file.name)] for it in patterns)
        files = next(filter(None, fitting), [])
    if not files:
        raise InputError(f"{place.url} holds none of {wanted}. Name the folder that does.")
    for file in files:
        if sizes[file] > MAX_BYTES:
            raise file.error("it is over 1 GiB, the limit for an annotation file. Split it.")
    return files
