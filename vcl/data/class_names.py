"""Class names as prompts need them, and as they compare across copies of a data set."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

NUMBER_PREFIX = "[a-z]{1,2}|class|label|action|category|train|val|test"
_NUMBER = re.compile(rf"({NUMBER_PREFIX})?[ -]?\d+(\.\d+)?")


def readable(name: str) -> str:
    """Lower-case words: `ApplyEyeMakeup`, `brush_hair` and `Closing [something]` as plain text."""
    spaced = "".join(
        f" {letter}" if _starts_word(name, index) else letter for index, letter in enumerate(name)
    )
    words = re.sub(r"[\[\]]", "", spaced).replace("_", " ").lower().split()
    return unicodedata.normalize("NFC", " ".join(words)) or name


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
