"""Annotation files, read as people save them, with errors that name the line."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

from vcl.config.text import decode_text
from vcl.errors import InputError
from vcl.store.files import Files

MAX_BYTES = 100 * 10**6
MAX_ROWS = 1_000_000
MAX_LINE = 2_000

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
            file = Files(self.url)
            if (file.size("") or 0) > MAX_BYTES:  # A web server may not tell.
                raise self.error("it is over 100 MB, the limit for an annotation file. Split it.")
            return file.read("")
        except FileNotFoundError as error:
            raise self.error("no such file.") from error
        except PermissionError as error:
            raise self.error("no permission to read it.") from error

    @cached_property
    def text(self) -> str:
        text = decode_text(self.content())
        if "\0" in text:
            raise self.error("this is not text. Unpack an archive; save a spreadsheet as CSV.")
        return text

    def json(self) -> Any:
        return self._parse_json(self.text)

    def raw_lines(self) -> Iterator[str]:
        if self.text.count("\n", 0, -1) > MAX_ROWS:  # The one more is a header.
            raise self.error(f"it has over {MAX_ROWS:,} rows, which is the limit. Split it.")
        return map(itemgetter(0), re.finditer(r".*\n|.+", self.text))

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """Numbered and stripped, without those that are blank or `# comments`."""
        for number, line in enumerate(map(str.strip, self.raw_lines()), start=1):
            # The names of some HMDB51 clips start with #, but none with # and a space.
            if line.strip(";,| \t") and line[:2].rstrip() != "#":
                if len(line) > MAX_LINE:
                    raise self.error(f"a line may have {MAX_LINE:,} characters at most.", number)
                yield number, line

    def json_lines(self) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(self.raw_lines(), start=1):
            if line.strip():
                yield number, self._parse_json(line.rstrip(), number)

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
        except InputError:
            raise
        except (RecursionError, ValueError) as error:
            raise self.error("its JSON is nested too deeply, or has a huge number.") from error

    def lines(
        self, pattern: str, example: str, no_title: str = r"/|\.avi"
    ) -> Iterator[re.Match[str]]:
        """A list's lines, matched. A title is skipped.

        A first line in which `no_title` is found is a mistaken row.
        """
        fits, started = re.compile(pattern), False
        for number, line in self.filled_lines():
            if match := fits.fullmatch(line := line.replace("\\", "/")):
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
        if place.fs.info(place.locate(""))["type"] != "directory":
            return [AnnotationFile(place.url)]
        names = sorted(path.rpartition("/")[2] for path in place.fs.ls(place.locate(""), False))
    except FileNotFoundError as error:
        raise InputError(f"--annotations {url}: no such file or folder.") from error
    # Each filesystem lets its own client's exceptions through, and they share no base.
    except Exception as error:
        raise InputError(f"--annotations {url} cannot be read: {error}") from error
    files = [AnnotationFile(f"{place.url}/{name}") for name in names if not name.startswith(".")]
    for pattern in patterns:
        if found := [
            file for file in files if pattern.fullmatch(file.name) and file != class_names
        ]:
            return found
    raise InputError(f"{place.url} holds none of {wanted}. Name the folder that does.")
