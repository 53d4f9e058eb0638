"""The verifier's rules: everything that can be checked without a language model."""

import itertools
from difflib import SequenceMatcher

from vcl.methods.p2a.negatives.files import LEVELS, Negatives
from vcl.methods.p2a.negatives.words import ClassNames, stems

MIN_WORDS, MAX_WORDS = 2, 20
# One word added to three reaches this, as does one word changed in seven.
_NEAR_DUPLICATE = 0.85


def broken_rules(negatives: Negatives, forbidden: ClassNames, count: int) -> list[str]:
    """Why one class's negatives are rejected, in words that their writer can act on."""
    reasons = [
        f'"{level}" must list {count} negatives, not {len(negatives[level])}'
        for level in LEVELS
        if len(negatives[level]) != count
    ]
    # Comparing every pair of a runaway answer would take long and tell its writer nothing.
    texts = [text for level in LEVELS for text in negatives[level][:count]]
    sized = []
    for text in texts:
        if MIN_WORDS <= len(text.split()) <= MAX_WORDS:
            sized.append(text)
        else:
            reasons.append(f'"{text[:80]}" must have {MIN_WORDS} to {MAX_WORDS} words')
    for text in sized:
        reasons += [f'"{text}" names the class "{name}"' for name in forbidden.found_in(text)]
    for first, second in itertools.combinations(sized, 2):
        # Word order counts: "from left to right" does not repeat "from right to left".
        if SequenceMatcher(None, stems(first), stems(second)).ratio() >= _NEAR_DUPLICATE:
            reasons.append(f'"{second}" nearly repeats "{first}"')
    return list(dict.fromkeys(reasons))
