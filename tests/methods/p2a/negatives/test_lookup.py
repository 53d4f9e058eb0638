import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.methods.p2a.negatives.chat_server import GOOD, answer
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import readable
from vcl.errors import InputError
from vcl.methods.p2a.negatives.files import LEVELS, ClassNegatives, format_entries, parse_entries
from vcl.methods.p2a.negatives.lookup import find_negatives

CLEAN = json.dumps({"café crème": GOOD}, indent=2, ensure_ascii=False)


def look_up(tmp_path, content, count=3):
    path = tmp_path / "mine [1].json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return find_negatives(str(path), ["café crème"], count)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"```json\n{CLEAN}\n```\n",
        CLEAN.replace("shirt", "shirt\\u0000\\ud83d"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("é", "e\\u0301"),
        CLEAN.replace("café crème", "CaféCrème"),
        CLEAN.replace("café crème", " café_crème "),
        CLEAN.replace('"easy"', '"Easy "'),
        CLEAN.replace('"ironing a shirt"', '"", " ironing\u00a0a  shirt "'),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert look_up(tmp_path, content) == {"café crème": GOOD}


def test_the_first_negatives_are_taken(tmp_path):
    first = {level: texts[:1] for level, texts in GOOD.items()}
    assert look_up(tmp_path, CLEAN, count=1) == {"café crème": first}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN.replace('potatoes"', 'potatoes",'), r":[67]:\d+: not valid JSON.*trailing commas"),
        ("[]", "expected an object with a key for each class"),
        ('{"café crème": ["a b"]}', '"café crème" must hold the three levels'),
        (f'{{"a b": {answer()}, "A_B": {answer()}}}', '"A_B" repeats the key "a b"'),
        (CLEAN.replace('"hard"', '"easy"'), '"easy" repeats the key "easy"'),
        (CLEAN.replace('"hard"', '"hrad"'), 'unknown key "hrad"'),
        ('{"x": {"easy": []}}', 'under "x", "medium" is missing'),
        ('{"x": {"easy": "a b"}}', 'under "x", "easy" must be a list of texts'),
        (CLEAN.replace('"ironing a shirt",', ""), 'has 2 easy negatives for "café crème", but 3'),
        (CLEAN.replace("crème", "noir"), 'no negatives for 1 of the 1 classes: "café crème"'),
        pytest.param("[" * 100_000, "recursion", id="deep"),
    ],
)
def test_bad_files(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        look_up(tmp_path, content)
    assert "mine [1].json" in str(caught.value)
    assert caught.value.key == "method.negatives"


@pytest.mark.parametrize(
    ("name", "message"),
    [("rule_based", r"does not exist.*Did you mean rule-based\?"), ("", "cannot be read")],
)
def test_a_source_that_is_no_file(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        find_negatives(str(tmp_path / name), ["run"], 3)


phrases = st.text('ab é"\\{}漢', min_size=1).map(lambda text: " ".join(["x", *text.split()]))


@given(phrases, st.fixed_dictionaries(dict.fromkeys(LEVELS, st.lists(phrases))), phrases)
def test_what_is_written_reads_back(text, negatives, model):
    entries = {
        text: ClassNegatives(negatives, model, f"judged by {model}"),
        "other": ClassNegatives(GOOD),
    }
    assert parse_entries(format_entries(entries), "file") == entries


def test_classes_that_are_not_shipped_point_to_the_other_sources():
    with pytest.raises(InputError, match=r'1 of the 2 classes: "yodelling".*rule-based.*generate'):
        find_negatives("shipped", ["brush hair", "yodelling"], 3)


def test_rule_based_swaps_words_before_it_uses_patterns():
    right = "pushing a ball from left to right"
    (negatives,) = find_negatives("rule-based", [right], 3).values()
    assert negatives["medium"] == [
        "pushing a ball from right to left",
        "pulling a ball from left to right",
        f"{right} in reverse",
    ]
    assert negatives["hard"][0] == "pushing a balloon from left to right"


@pytest.mark.parametrize("name", ["ssv2", "ucf101"])
def test_rule_based_negatives_are_distinct_and_are_not_classes(name):
    texts = [readable(label) for label in BENCHMARKS[name].classes]
    for negatives in find_negatives("rule-based", texts, 5).values():
        assert len({text for level in LEVELS for text in negatives[level]} - set(texts)) == 15
