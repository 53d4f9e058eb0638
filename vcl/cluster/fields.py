"""Compares a part of a config with an outline of the fields that its reader knows.

An outline is a dict of outlines, a list of one outline, a set of allowed words, a type, or None
for anything.
"""

from collections.abc import Iterator
from typing import Any

from vcl.cluster.config_file import Keys, Problem, dotted
from vcl.errors import did_you_mean

_KINDS = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    int: "a whole number",
    bool: "true or false",
}


def names(text: str) -> dict[str, Any]:
    """An outline of fields that may hold anything."""
    return dict.fromkeys(text.split())


def field_problems(
    value: Any, outline: Any, keys: Keys, *, complete: bool = True
) -> Iterator[Problem]:
    """Where the outline is not `complete`, an unknown field counts only if it looks like a typo."""
    if outline is None:
        return
    kind = outline if isinstance(outline, type) else str if type(outline) is set else type(outline)
    fits = type(value) is kind
    if not fits:
        mend = " Put quotes around it." if kind is str and isinstance(value, int | float) else ""
        yield Problem(keys, f"{dotted(keys)} should be {_KINDS[kind]}.{mend}")
    elif isinstance(outline, set) and value not in outline:
        hint = close_to(value, outline) or f" Use one of: {', '.join(sorted(outline)[:12])}."
        yield Problem(keys, f"{dotted(keys)} cannot be {value}.{hint}")
    elif isinstance(outline, list):
        for index, item in enumerate(value):
            yield from field_problems(item, outline[0], (*keys, index), complete=complete)
    elif isinstance(outline, dict):
        for key, item in value.items():
            if key in outline:
                yield from field_problems(item, outline[key], (*keys, key), complete=complete)
            elif complete or close_to(key, outline):
                yield unknown_field(keys, key, outline)


def unknown_field(keys: Keys, key: Any, known: Any) -> Problem:
    hint = close_to(key, known) or " Remove it, or check its indentation."
    return Problem((*keys, key), f"{dotted(keys) or 'A config'} has no field {key}.{hint}")


def close_to(word: Any, known: Any) -> str:
    same = [name for name in known if name.lower() == str(word).lower()]
    return did_you_mean(same[0] if same else str(word), known)
