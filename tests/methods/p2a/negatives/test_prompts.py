import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.methods.p2a.negatives.chat_server import ALL_FIT, GOOD, answer
from vcl.methods.p2a.negatives.prompts import read_misfits, read_negatives

DRAFT = answer(easy=["a first draft"])


@pytest.mark.parametrize(
    "reply",
    [
        answer(),
        f"Here you go:\n```json\n{json.dumps(GOOD, indent=2)}\n```\nAnything {{else}}?",
        f"<think>Perhaps {DRAFT}</think>\n{answer()}",
        f"Perhaps {DRAFT}</think>{answer()}",
        f"A draft: {DRAFT}. Better: {answer()} " + '{"confidence": 1}',
        json.dumps({"action": "brush hair", "negatives": GOOD}),
        json.dumps({level.title(): texts for level, texts in GOOD.items()} | {"note": "done"}),
    ],
)
def test_the_answer_is_found(reply):
    assert read_negatives(reply) == GOOD


@given(st.text(), st.text())
def test_prose_around_the_answer_changes_nothing(before, after):
    assert read_negatives(f"{before}\n{answer()}\n{after}") == GOOD


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("I cannot help with that.", "no valid JSON object"),
        (answer()[:-20], "no valid JSON object"),
        (f"<think>Perhaps {DRAFT}, or", "no valid JSON object"),
        (f"<think>Perhaps {DRAFT}</think>", "no valid JSON object"),
        ('{"easy": ["ironing a shirt"]}', '"medium" is missing'),
        (answer(hard=[{"text": "plaiting hair"}]), '"hard" must be a list of texts'),
    ],
)
def test_replies_without_an_answer(reply, reason):
    with pytest.raises(ValueError, match=reason):
        read_negatives(reply)


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (f"```json\n{ALL_FIT}\n```", []),
        (
            '{"misfits": [{"negative": "Peeling potatoes", "reason": "too close"}]}',
            ['"Peeling potatoes" does not fit the level easy (too close)'],
        ),
        (
            '{"misfits": ["peeling potatoes"]}',
            ['"peeling potatoes" does not fit the level easy (another action altogether)'],
        ),
        ('{"misfits": [{"negative": "...", "reason": "..."}]}', None),
        ('{"misfits": "none"}', None),
        ("They all look fine.", None),
    ],
)
def test_verdicts(reply, verdict):
    assert read_misfits(reply, GOOD) == verdict
