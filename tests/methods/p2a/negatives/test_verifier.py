import pytest

from tests.methods.p2a.negatives.chat_server import GOOD
from vcl.methods.p2a.negatives.verifier import broken_rules
from vcl.methods.p2a.negatives.words import ClassNames

CLASSES = ClassNames(["brush hair", "run"])


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("brush hair", "She brushes her hair."),
        ("brush hair", "brushing one's hair"),
        ("ride horse", "he rode a horse"),
        ("run", "RUNNING home"),
        ("dive", "diving in"),
        ("kiss", "two kisses"),
        ("fall floor", "falling floors"),
        ("pushup", "doing push-ups"),
        ("push ups", "one pushup"),
        ("skate boarding", "two skateboards"),
        ("swing", "swinging high"),
        ("drumming", "a drum roll"),
        ("flying kite", "she flies a kite"),
        ("feeding birds", "he fed the bird"),
        ("using computer", "uses a computer"),
        ("hurling (sport)", "the hurling sport"),
        ("café", "at the Cafe\u0301"),
    ],
)
def test_a_class_is_named_in_any_inflection(name, phrase):
    assert ClassNames([name]).found_in(phrase) == [name]


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("eat", "heating a seat"),
        ("hug", "a huge wave"),
        ("sit", "a building site"),
        ("run", "pruning on the runway"),
        ("hopping", "hoping for rain"),
        ("brush hair", "hair on a brush"),
        ("brush hair", "brushing teeth"),
    ],
)
def test_parts_of_a_name_are_free(name, phrase):
    assert ClassNames([name]).found_in(phrase) == []


@pytest.mark.parametrize(
    ("third", "reasons"),
    [
        (["scratching the scalp"], []),
        ([], ['"hard" must list 3 negatives, not 2']),
        (["scratching the scalp", "oiling a beard"], ['"hard" must list 3 negatives, not 4']),
        (["scratching"], ['"scratching" must have 2 to 20 words']),
        (["a " * 20 + "b"], [f'"{"a " * 20}b" must have 2 to 20 words']),
        (["he ran off"], ['"he ran off" names the class "run"']),
        (["Irons the shirts!"], ['"Irons the shirts!" nearly repeats "ironing a shirt"']),
        (
            ["tangling long tidy hair"],
            ['"tangling long tidy hair" nearly repeats "tangling tidy hair"'],
        ),
    ],
)
def test_rules(third, reasons):
    assert broken_rules(GOOD | {"hard": GOOD["hard"][:2] + third}, CLASSES, 3) == reasons


def test_opposite_directions_are_not_duplicates():
    hard = ["sliding from left to right", "sliding from right to left", "scratching the scalp"]
    assert broken_rules(GOOD | {"hard": hard}, CLASSES, 3) == []
