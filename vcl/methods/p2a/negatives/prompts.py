"""What the language model is asked, and how its replies are read."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from vcl.methods.p2a.negatives.files import LEVELS, Negatives, parse_levels
from vcl.methods.p2a.negatives.verifier import MAX_WORDS, MIN_WORDS

_DEFINITIONS = "\n".join(f"- {level}: {meaning}" for level, meaning in LEVELS.items())
_END_OF_REASONING = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_START_OF_REASONING = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)


def generation_prompt(text: str, forbidden: Sequence[str], count: int, restart: int) -> str:
    form = json.dumps({level: ["..."] * count for level in LEVELS})
    # A server that decodes greedily would answer the same prompt with the same mistakes.
    fresh = f"\nThis is attempt {restart + 1}. Choose less obvious actions.\n" if restart else ""
    return f"""\
A video model is learning to recognise the action "{text}". Write negatives for it: short \
descriptions of visible actions that are NOT "{text}". Write {count} at each of these levels:
{_DEFINITIONS}

Each has {MIN_WORDS} to {MAX_WORDS} words and differs clearly from the others. None may contain \
any of these phrases, in any tense: {"; ".join(forbidden)}.
{fresh}
Answer with JSON in this form: {form}"""


def revision_prompt(reasons: Sequence[str]) -> str:
    listed = "\n".join(f"- {reason}" for reason in reasons)
    return f"That answer was rejected:\n{listed}\n\nFix these faults and give the whole JSON again."


def judging_prompt(text: str, negatives: Negatives) -> str:
    return f"""\
These are meant as negatives for the action "{text}":
{json.dumps(negatives, ensure_ascii=False)}

The levels mean:
{_DEFINITIONS}

List each negative that does not fit its level, or that could describe "{text}" itself. \
Answer with JSON in this form, with an empty list if all of them fit: \
{{"misfits": [{{"negative": "...", "reason": "..."}}]}}"""


def without_reasoning(reply: str) -> str:
    """The answer alone. Some servers drop the opening tag, and a cut-off reply has no end tag."""
    answer = _END_OF_REASONING.split(reply)[-1]
    return _START_OF_REASONING.split(answer)[0].strip()


def read_negatives(reply: str) -> Negatives:
    """The negatives in a reply. A ValueError says what is wrong, in words for the model."""
    fields = _last_object(reply, LEVELS)
    if fields is None:
        raise ValueError('the answer holds no valid JSON object with "easy", "medium" and "hard"')
    return parse_levels(fields)


def read_misfits(reply: str, negatives: Negatives) -> list[str] | None:
    """The judge's objections, or None if the reply is no verdict on these negatives."""
    misfits = (_last_object(reply, ["misfits"]) or {}).get("misfits")
    if not isinstance(misfits, list):
        return None
    levels = {text.casefold(): level for level in LEVELS for text in negatives[level]}
    reasons = []
    for misfit in misfits:
        fields = misfit if isinstance(misfit, dict) else {"negative": misfit}
        text = str(fields.get("negative")).strip()
        if level := levels.get(text.casefold()):
            why = " ".join(str(fields.get("reason") or LEVELS[level]).split())
            reasons.append(f'"{text}" does not fit the level {level} ({why})')
    return reasons if reasons or not misfits else None


def _last_object(reply: str, keys: Collection[str]) -> dict[str, Any] | None:
    """The last JSON object with one of `keys`, whatever prose, fences or objects surround it."""
    answer = without_reasoning(reply)
    decoder = json.JSONDecoder(strict=False)
    for start in reversed([match.start() for match in re.finditer(r'\{\s*"', answer)]):
        try:
            fields, _ = decoder.raw_decode(answer, start)
        except (ValueError, RecursionError):
            continue
        fields = {key.lower(): value for key, value in fields.items()}
        if not fields.keys().isdisjoint(keys):
            return fields
    return None
