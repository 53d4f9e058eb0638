"""Rule-based negatives: word swaps and fixed patterns, for any class and with no language model.

They are a baseline. The patterns repeat the class's own name, which the verifier would reject.
"""

import hashlib
from collections.abc import Iterator, Sequence

from vcl.data.class_names import spelling_key
from vcl.methods.p2a.negatives.files import Negatives
from vcl.methods.p2a.negatives.words import ClassNames, stems

_UNRELATED = (
    "ironing a shirt",
    "watering a fern",
    "peeling an orange",
    "painting a fence",
    "sewing on a button",
    "milking a goat",
    "changing a tyre",
    "raking dry leaves",
    "wrapping a present",
    "lighting a lantern",
    "solving a crossword",
    "planting tulip bulbs",
    "polishing silver spoons",
    "sleeping in a hammock",
    "tuning a radio",
    "pitching a tent",
    "grating cheese",
    "welding a pipe",
    "counting coins",
    "addressing an envelope",
)
_OPPOSITES = (
    ("left", "right"),
    ("up", "down"),
    ("upwards", "downwards"),
    ("forwards", "backwards"),
    ("clockwise", "anticlockwise"),
    ("into", "out of"),
    ("onto", "off"),
    ("over", "under"),
    ("push", "pull"),
    ("pushing", "pulling"),
    ("throw", "catch"),
    ("throwing", "catching"),
    ("opening", "closing"),
    ("lifting", "lowering"),
    ("growing", "shrinking"),
    ("folding", "unfolding"),
    ("covering", "uncovering"),
    ("putting", "removing"),
    ("washing", "dirtying"),
    ("making", "destroying"),
)
_NEIGHBOURS = (
    ("hair", "fur"),
    ("hands", "feet"),
    ("arm", "leg"),
    ("head", "shoulders"),
    ("ball", "balloon"),
    ("horse", "donkey"),
    ("bike", "scooter"),
    ("floor", "wall"),
    ("table", "shelf"),
    ("playing", "repairing"),
    ("eating", "sniffing"),
    ("riding", "leading"),
    ("jumping", "stepping"),
    ("dancing", "marching"),
    ("pouring", "dripping"),
    ("poking", "stroking"),
)
_REVERSALS = (
    "{} in reverse",
    "the opposite of {}",
    "undoing the result of {}",
    "refusing to start {}",
    "preventing someone from {}",
)
_NEAR_MISSES = (
    "a mime that only resembles {}",
    "a failed attempt at {}",
    "getting ready for {}",
    "stopping just short of {}",
    "resting right after {}",
)


def rule_based_negatives(texts: Sequence[str]) -> dict[str, Negatives]:
    """Every candidate for each class, best first. None is itself one of the classes."""
    names = ClassNames(texts)
    unrelated = [action for action in _UNRELATED if not names.found_in(action)]
    taken = {spelling_key(text) for text in texts}

    def variations(
        text: str, pairs: Sequence[tuple[str, str]], patterns: Sequence[str]
    ) -> list[str]:
        candidates = [*_swaps(text, pairs), *(pattern.format(text) for pattern in patterns)]
        return [candidate for candidate in candidates if spelling_key(candidate) not in taken]

    return {
        text: {
            "easy": _unlike(text, unrelated),
            "medium": variations(text, _OPPOSITES, _REVERSALS),
            "hard": variations(text, _NEIGHBOURS, _NEAR_MISSES),
        }
        for text in texts
    }


def _unlike(text: str, actions: Sequence[str]) -> list[str]:
    """The actions that share no word with `text`, in an order of its own."""
    own = set(stems(text))
    unlike = [action for action in actions if own.isdisjoint(stems(action))]
    return sorted(unlike, key=lambda action: hashlib.sha256(f"{text}/{action}".encode()).digest())


def _swaps(text: str, pairs: Sequence[tuple[str, str]]) -> Iterator[str]:
    """`text` with the words of one pair exchanged, for each pair that it uses."""
    for first, second in pairs:
        partner = {first: second, second: first}
        parts = text.lower().split()
        if not partner.keys().isdisjoint(parts):
            yield " ".join(partner.get(part, part) for part in parts)
