"""Comparing English phrases regardless of spelling style and inflection."""

import functools
import re
import unicodedata
from collections.abc import Iterable

_FILLERS = frozenset({"a", "an", "the", "his", "her", "its", "their", "your"})
_IRREGULAR = {
    "bend": "bent",
    "blow": "blew blown",
    "break": "broke broken",
    "catch": "caught",
    "dig": "dug",
    "dive": "dove",
    "draw": "drew drawn",
    "drink": "drank drunk",
    "drive": "drove driven",
    "eat": "ate eaten",
    "fall": "fell fallen",
    "feed": "fed",
    "fly": "flew flown",
    "give": "gave given",
    "grow": "grew grown",
    "hold": "held",
    "make": "made",
    "ride": "rode ridden",
    "rise": "rose risen",
    "run": "ran",
    "shake": "shook shaken",
    "shoot": "shot",
    "shrink": "shrank shrunk",
    "sit": "sat",
    "slide": "slid",
    "spin": "spun",
    "stand": "stood",
    "swim": "swam swum",
    "swing": "swung",
    "take": "took taken",
    "tear": "tore torn",
    "throw": "threw thrown",
    "weave": "wove woven",
    "write": "wrote written",
}
_BASE_FORMS = {form: base for base, forms in _IRREGULAR.items() for form in forms.split()}
# After one of these a final e tells words apart: hug and huge, sit and site.
_SHORT_SYLLABLE = re.compile(r"[^aeiou]*[aeiou][^aeiouwxy]")


def words(phrase: str) -> list[str]:
    """The lower-case words of a phrase, without articles and possessives."""
    phrase = re.sub(r"\bone['’]s\b|['’]", "", unicodedata.normalize("NFKC", phrase).casefold())
    return [word for word in re.findall(r"[^\W_]+", phrase) if word not in _FILLERS]


def stems(phrase: str) -> list[str]:
    return [stem(word) for word in words(phrase)]


@functools.lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """One spelling for a word's inflections, after the first and last steps of Porter (1980)."""
    word = re.sub(r"(?<=.[^s])s$", "", _BASE_FORMS.get(word, word))
    if inflected := re.fullmatch(r"(.*[aeiouy].*)ing|(.*[aeiouy].*(?<!e))ed", word):
        word = inflected[1] or inflected[2]
        if _SHORT_SYLLABLE.fullmatch(word):
            word += "e"
    if word.endswith("e") and not _SHORT_SYLLABLE.fullmatch(word[:-1]):
        word = word[:-1] or word
    return re.sub(r"([^aeiou])\1$", r"\1", re.sub(r"y$", "i", word))


class ClassNames:
    """Finds class names in a phrase, whole, however they are inflected or spaced."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._by_spelling = {
            spelling: name for name in self.names for spelling in _spellings(words(name))
        }

    def found_in(self, phrase: str) -> list[str]:
        parts = words(phrase)
        spellings = {
            spelling
            for start in range(len(parts))
            for stop in range(start + 1, len(parts) + 1)
            for spelling in _spellings(parts[start:stop])
        }
        return sorted({self._by_spelling[found] for found in spellings & self._by_spelling.keys()})


def _spellings(parts: list[str]) -> set[str]:
    # The second makes "skate boarding" meet "skateboards".
    return {"".join(map(stem, parts)), stem("".join(parts))}
