"""What a label and a class's name must be, in every format."""

import re
import unicodedata
from collections.abc import Collection

from vcl.data.class_names import readable, without_markup
from vcl.data.importers.class_numbers import class_number
from vcl.errors import InputError, printable

MAX_CLASSES = 20_000
MAX_NAME = 300

# A name's own comma has a space after it.
_LIST = re.compile(r"""[;|；]|,\S|^\{|^\[\s*['"\d]|^\[[^\],]*,[^\]]*\]$""")
_NUMBERS = re.compile(r"(?:[a-z]{0,2}\d[\d.:]*+(?:[\s,/+&]++|$)){2,}+", re.I)
_COMMA = re.compile(r", (?!(?:then|so|but|not|and|or|with|without) )|[、，]")


def check_plain(labels: Collection[str]) -> None:
    if len(labels) > MAX_CLASSES:
        raise InputError(f"There are {len(labels):,} classes, and the limit is {MAX_CLASSES:,}.")
    for label in sorted(labels):
        if not 0 < len(label) <= MAX_NAME:
            raise InputError(f"The class {label[:60]!r} must have 1 to {MAX_NAME} characters.")
        if printable(label) != label or "\n" in label:
            raise InputError(f"The class {label!r} holds a control character. Remove it.")


def check_one_each(labels: Collection[str]) -> None:
    """Several labels in a cell would make a class of each combination."""
    parts = {label: _COMMA.split(label.casefold()) for label in labels}
    whole = {label.casefold() for label in labels}
    leading = {first for first, *_ in parts.values()}
    # A few names, such as `ice cream`, may be made of others.
    spaced = {label for label in whole if " " in label and whole.issuperset(label.split())}
    for label, [first, *others] in sorted(parts.items()):
        joined = re.split(r" ?[/+&] ?| and ", label.casefold())
        if (
            _LIST.search(without_markup(label))
            or _NUMBERS.fullmatch(label)
            or (others and (first in whole or not leading.isdisjoint(others)))
            or (len(joined) > 1 and whole.issuperset(joined))
            or (label.casefold() in spaced and 10 * len(spaced) > len(whole))
        ):
            raise InputError(
                f"The label {label!r} reads as a list, but a video has one label. Keep one, or "
                "give each segment a row with its start and end. If it is one class, join its "
                "words with _, or number the labels and name them with --class-names."
            )


def check_distinct(classes: Collection[str]) -> None:
    first_of: dict[str | int, str] = {}
    for name in sorted(classes):
        number = class_number(name)
        first = first_of.setdefault(_letters(name) if number is None else number, name)
        if first != name:
            raise InputError(
                f"The classes {first!r} and {name!r} both read as {readable(first)!r}. "
                "Spell them alike if they are one class, and rename one if not."
            )


def _letters(name: str) -> str:
    """Less case, width, spaces, punctuation and invisible signs. `C#`, `C++` and `1.5` stay."""
    text = readable(unicodedata.normalize("NFKC", name)).casefold()
    text = re.sub(r"(?<=\d)\W(?=\d)|^-(?=\d)|(?<=\w)-$|#", lambda sign: f"+{ord(sign[0])}+", text)
    return "".join(sign for sign in text if unicodedata.category(sign)[0] in "LMNS") or text
