"""Class names as prompts need them, and as they compare across copies of a data set."""

import html
import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

NUMBER_PREFIX = "[a-z]{1,2}|class|label|action|category|train|val|test"
_NUMBER = re.compile(rf"({NUMBER_PREFIX})?[ -]?\d+(\.\d+)?")
# A URL's spaces, as Moments in Time has them in `child+singing`.
_SPACE = re.compile(r"_|%20|(?<=[^\W\d_])\+(?=[^\W\d_])")
_NUMBERING = re.compile(r"[a-z]?(?P<number>\d+)(?P<mark> ?[.):-]| )[ -]*(?P<text>[^\W\d_].*)")
_SIDE = re.compile(
    r"left|right|east|west|(counter|anti)?\W?clockwise|\b(c?cw|acw)\b|(?<=\w\W)[lr]\b|^[lr](?=\W)"
    r"|links|rechts|gauche|droite?|izquierd|derech|[左右←→]"
)


def without_markup(name: str) -> str:
    """What a web page or Markdown leaves in a pasted name."""
    name = re.sub(r"<([biu]|em|strong|span|p)>(.*?)</\1>|\*\*(.+?)\*\*", r"\2\3", name)
    return re.sub(r"&\w+;|&#\d+;", lambda entity: html.unescape(entity[0]), name)


def readable(name: str) -> str:
    """Lower-case words: `ApplyEyeMakeup`, `brush_hair` and `Closing [something]` as plain text."""
    plain = without_markup(name)
    spaced = "".join(
        f" {letter}" if _starts_word(plain, index) else letter for index, letter in enumerate(plain)
    )
    words = _SPACE.sub(" ", re.sub(r"[\[\]]", "", spaced)).lower().split()
    return unicodedata.normalize("NFC", " ".join(words)) or name


def prompt_texts(classes: Collection[str]) -> dict[str, str]:
    """Each class's readable name, less a numbering that all have, as in `01_fold` or `1. Fold`."""
    texts = {name: readable(name) for name in sorted(classes)}
    parts = {name: found for name, text in texts.items() if (found := _NUMBERING.fullmatch(text))}
    # In `180 turn` and `2-step`, the number is part of the name.
    counts = any(part["number"][0] == "0" or part["mark"] in ".):" for part in parts.values())
    if counts and len({part["text"] for part in parts.values()}) == len(texts):
        return {name: part["text"] for name, part in parts.items()}
    return texts


@lru_cache(maxsize=2**16)  # Planning asks for the same few hundred names in every cell.
def spelling_key(name: str) -> str:
    """What `hurling (sport)`, `hurling_sport` and `HurlingSport` have in common."""
    folded = unicodedata.normalize("NFC", name).casefold()
    # Vowel signs of Indic scripts are marks (M), and are as much part of a word as letters are.
    return "".join(sign for sign in folded if unicodedata.category(sign)[0] in "LMN") or folded


def _starts_word(name: str, index: int) -> bool:
    if index == 0 or not name[index].isupper():
        return False
    before, after = name[index - 1], name[index + 1 : index + 2]
    return before.islower() or (before.isalnum() and after.islower())


def are_numbers(texts: Collection[str]) -> bool:
    """Whether most texts are like "7", "class 7" or "c007", which tell a text tower nothing."""
    return 2 * sum(_NUMBER.fullmatch(text) is not None for text in texts) > len(texts)


def has_mirror_pair(texts: Collection[str]) -> bool:
    """Whether two classes' texts differ only in left and right, or in the sense of a rotation."""
    sided = [spelling_key(_SIDE.sub("side", text)) for text in set(texts) if _SIDE.search(text)]
    return len(set(sided)) < len(sided)
