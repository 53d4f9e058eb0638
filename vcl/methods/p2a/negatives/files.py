"""The negatives file: a JSON object that gives each class its prompts at three levels."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vcl.config.text import decode_text
from vcl.data.class_names import spelling_key
from vcl.errors import InputError

LEVELS = {
    "easy": "another action altogether",
    "medium": "reverses the meaning of the action",
    "hard": "a near miss, which looks like the action but is not it",
}
Negatives = dict[str, list[str]]

MAX_BYTES = 32 * 2**20
_NOTES = ("written_by", "level_fit")
# A file may have been pasted from a chat.
_CODE_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
# JSON can spell control characters and halves of surrogate pairs, which no prompt should hold.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")
_EXAMPLE = '{"brush hair": {"easy": ["..."], "medium": ["..."], "hard": ["..."]}}'


@dataclass(frozen=True)
class ClassNegatives:
    """One class's negatives, with who wrote them and who judged their fit to the levels."""

    negatives: Negatives
    written_by: str = "unknown"
    level_fit: str = "unchecked"


def parse_entries(content: bytes, name: str) -> dict[str, ClassNegatives]:
    """The entries of the file called `name`, under the class names as it spells them."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 20} MB, the limit for negatives.")
    source = _CODE_FENCE.sub("", decode_text(content))
    if not source.strip():
        raise InputError(f"{name} is empty. A negatives file looks like {_EXAMPLE}")
    try:
        document = json.loads(source, object_pairs_hook=_refuse_repeats)
        if not isinstance(document, dict):
            raise ValueError(f"expected an object with a key for each class, as in {_EXAMPLE}")
        return {text: _parse_entry(text, fields) for text, fields in document.items()}
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}:{error.lineno}:{error.colno}: not valid JSON ({error.msg}). JSON needs "
            f"straight double quotes, and allows no comments or trailing commas: {_EXAMPLE}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: {error}.") from error


def format_entries(entries: Mapping[str, ClassNegatives]) -> bytes:
    """JSON with one line for each level, which is easy to review and to edit."""

    def members(fields: Mapping[str, Any]) -> str:
        return json.dumps(fields, ensure_ascii=False)[1:-1]

    blocks = []
    for text, entry in entries.items():
        lines = [members({level: entry.negatives[level]}) for level in LEVELS]
        lines.append(members({note: getattr(entry, note) for note in _NOTES}))
        body = ",\n    ".join(lines)
        blocks.append(f"  {json.dumps(text, ensure_ascii=False)}: {{\n    {body}\n  }}")
    return ("{\n" + ",\n".join(blocks) + "\n}\n").encode()


def parse_levels(fields: Mapping[str, Any]) -> Negatives:
    """The three lists of an object, with tidy spacing. A ValueError says what is wrong."""
    fields = {spelling_key(key): value for key, value in fields.items()}
    negatives = {}
    for level in LEVELS:
        texts = fields.get(level)
        if texts is None:
            raise ValueError(f'"{level}" is missing')
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise ValueError(f'"{level}" must be a list of texts, as in ["tying a shoe"]')
        tidy = (" ".join(_UNPRINTABLE.sub(" ", text).split()) for text in texts)
        negatives[level] = [text for text in tidy if text]
    return negatives


def _parse_entry(text: str, fields: Any) -> ClassNegatives:
    if not isinstance(fields, dict):
        raise ValueError(f'"{text}" must hold the three levels, as in {_EXAMPLE}')
    known = {spelling_key(key): key for key in (*LEVELS, *_NOTES)}
    notes = {}
    for key, value in fields.items():
        field = known.get(spelling_key(key))
        if field in _NOTES:
            notes[field] = str(value)
        elif field is None:
            raise ValueError(f'"{text}" has the unknown key "{key}". Use easy, medium and hard')
    try:
        return ClassNegatives(parse_levels(fields), **notes)
    except ValueError as error:
        raise ValueError(f'under "{text}", {error}') from error


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, str] = {}
    for key, _ in pairs:
        if (same := spelling_key(key)) in seen:
            raise ValueError(f'"{key}" repeats the key "{seen[same]}". Keep one of them')
        seen[same] = key
    return dict(pairs)
