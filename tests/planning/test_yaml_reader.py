import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.planning.sweeps import EXAMPLE
from vcl.errors import InputError
from vcl.planning.yaml_reader import MAX_BYTES, parse_scalar, read_yaml

NUMBERS = st.integers(-(10**18), 10**18) | st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text("ab 1.:#,'\"\\{[é", max_size=8)
DOCUMENTS = st.recursive(
    NUMBERS | TEXTS | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=10,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-4", 0.0001), ("1E+3", 1000.0), (".5", 0.5), ("10_000", 10000), ("010", 10)],
        *[("1:30", "1:30"), ("2024-01-02", "2024-01-02"), ("none", "none"), ("'1e-4'", "1e-4")],
        *[("Yes", True), ("off", False), ("~", None), ("", None), ("nan", "nan")],
    ],
)
def test_scalars_are_read_as_people_mean_them(text, value):
    assert repr(read_yaml(f"key: {text}", "a.yaml")["key"]) == repr(value)


@given(NUMBERS)
def test_a_printed_number_reads_back(number):
    assert repr(parse_scalar(repr(number))) == repr(number)


@given(DOCUMENTS)
def test_json_reads_back(document):
    assert json.dumps(read_yaml(json.dumps(document), "a.json")) == json.dumps(document)


@settings(max_examples=300)
@given(st.text("a1:-,.[]{}&*!<|>?#%'\"\\U\t\n ", max_size=20))
def test_any_text_is_read_or_refused_as_bad_input(text):
    with contextlib.suppress(InputError):
        read_yaml(text, "a.yaml")


def test_keys_keep_their_text_and_their_line():
    mapping = read_yaml("# About\nno: 1\n\n1.0: 2\n", "a.yaml")
    assert {key: str(origin) for key, origin in mapping.origins.items()} == {
        "no": "a.yaml:2",
        "1.0": "a.yaml:4",
    }


def test_anchors_merge_under_a_mappings_own_keys():
    assert read_yaml("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", "a.yaml")["b"] == {"x": 1, "y": 3}


def test_pasted_blanks_separate_tokens():
    assert read_yaml("a:\t1\t# one\nb:\u00a0[2,\u00a03]\u00a0\n", "a.yaml") == {"a": 1, "b": [2, 3]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n\tb: 1", "a.yaml:2: this line is indented with a tab. Use spaces."),
        ("a:\n\u00a0 b: 1", "a.yaml:2: this line is indented with a no-break space."),
        ("a: 1\nb: 2\na: 3", "a.yaml:3: a is given twice, first at a.yaml:1."),
        ("a: 1\nb: [1, 2}", "a.yaml:2: this is not valid YAML"),
        ("a: {frames:8}", "a.yaml:1: frames:8 has no value. Put a space after the colon."),
        ("a: {episodes: 10,000}", "000 has no value. Within braces a comma ends a value"),
        ("a: {alpha: 0,1}", "write numbers as 10000 and 0.5."),
        ("a: {name}", "put quotes around text"),
        ("a: &a [*a]", "30 levels"),
        ("[" * 600, "30 levels"),
        ('a: "\\UFFFFFFFF"', "a.yaml is not YAML"),
        ("a: \x00", "a.yaml is not YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_yaml(text, "a.yaml")


@pytest.mark.timeout(30)
def test_aliases_that_expand_to_billions_are_refused():
    lines = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 10)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="limit of 200,000 values"):
        read_yaml("\n".join(["k0: &k0 x", *lines]), "a.yaml")


@pytest.mark.parametrize(
    "text",
    [
        f"a: &a {'x' * 400_000}\nb: [{'*a,' * 20_000}]",
        f"a: &a {{? {'x' * 400_000} : 1}}\nb: [{'*a,' * 20_000}]",
        f"? {'x' * 400_000}\n: {{{''.join(f'k{n}: 1,' for n in range(100))}}}",
        "[" * 100 + "1," * 400_000,
    ],
    ids=["aliased text", "aliased key", "repeated prefix", "nesting"],
)
def test_a_small_file_cannot_stand_for_a_huge_one(text):
    with pytest.raises(InputError, match="10,000,000 characters or 30 levels"):
        read_yaml(text, "a.yaml")


@pytest.mark.timeout(30)
@pytest.mark.parametrize("start", ["", "1.", "1e"])
def test_many_digits_and_a_letter_are_text(start):
    text = f"{start}{'1' * 900_000}x"
    assert read_yaml(f"a: {text}", "a.yaml") == {"a": text}


def test_a_long_file_reads_as_a_short_one():
    text = EXAMPLE + "other: &a {x: '1', y: 1e-4, z: ~}\nmerged: {<<: *a}\n"
    short, long = (read_yaml(text + "#" * padding, "a.yaml") for padding in (0, 100_000))
    assert (short, short.origins) == (long, long.origins)


@pytest.mark.parametrize(
    "block",
    [
        "grid: {train.lr: {values: [0.5, 0.1]}}",
        "grid: {train.lr: {grid_search: [0.5, 0.1]}}",
        "grid: {train: {lr: {distribution: categorical, values: [0.5, 0.1]}}}",
        "grid: {parameters: {train.lr: {values: [0.5, 0.1]}}}",
        "grid: {train.lr: {min: 0.5, max: 0.1}}",
        "base: {train.lr: {choice: [0.5, 0.1]}}",
    ],
)
def test_an_axis_as_other_tools_write_it_is_told_what_to_write(plan, block):
    with pytest.raises(InputError, match=r"sweep\.yaml:2: .* train\.lr: \[0\.5, 0\.1\]"):
        plan(f"extends: toy/p2a/_base\n{block}")


def test_a_python_tag_runs_nothing(tmp_path):
    made = tmp_path / "made"
    assert read_yaml(f"!!python/object/apply:os.mkdir [{made}]", "a.yaml") == [str(made)]
    assert not made.exists()


def test_an_oversized_file_is_refused(plan):
    with pytest.raises(InputError, match="over 1,000,000 bytes"):
        plan(EXAMPLE + "#" * MAX_BYTES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_plans_the_same(encoding, plan, planner, tmp_path):
    text = EXAMPLE.replace("Frozen", "Gelé")
    expected = plan(text)
    (tmp_path / "sweep.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert planner.plan("sweep.yaml") == expected
