import re

import polars as pl
import pytest

from vcl.errors import InputError
from vcl.store.attempt import Attempt, attempts_at, find_step
from vcl.store.ledger import Ledger
from vcl.store.store import Store
from vcl.store.uploads import uploaded


def test_opening_writes_nothing_and_initialising_writes_the_format(tmp_path):
    store = Store(tmp_path / "new")
    assert not store.exists
    assert not (tmp_path / "new").exists()
    store.initialise()
    assert (tmp_path / "new" / "vcl-store.json").read_text() == '{"format": 1}'
    assert Store(tmp_path / "new").exists


def test_the_store_is_the_option_else_the_variable_else_a_folder_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Store().url == str(tmp_path / "vcl-store")
    monkeypatch.setenv("VCL_STORE", "from-variable")
    assert Store().url == str(tmp_path / "from-variable")
    assert Store("from-option").url == str(tmp_path / "from-option")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 2}', "has format 2, and this vcl reads format 1. Upgrade vcl."),
        ("", "vcl-store.json is damaged"),
        ("[]", "vcl-store.json is damaged"),
    ],
)
def test_another_format_is_refused(content, message, tmp_path):
    (tmp_path / "vcl-store.json").write_text(content)
    with pytest.raises(InputError, match=re.escape(message)):
        Store(tmp_path)


def test_a_marker_of_format_1_opens_even_with_fields_from_a_later_release(store):
    marker = (
        b'{"step_id": "0123456789abcdef-r1", "kind": "evaluate", "attempt": "20260101T0-a",'
        b' "metrics": {"accuracy": 61.5}, "from_the_future": true}'
    )
    store.files.write("done/0123456789abcdef-r1.0.json", marker)
    [state] = Ledger(store).states(["0123456789abcdef-r1"]).values()
    assert (state.status, state.marker.metrics) == ("done", {"accuracy": 61.5})


def test_each_attempt_has_a_folder_of_its_own(store):
    first, second = Attempt.new(store, "a-r1"), Attempt.new(store, "a-r1")
    second.write_log("second")
    first.write_table("episodes", pl.DataFrame({"correct": [3, 5]}))
    assert [it.name for it in attempts_at(store, "a-r1")] == [first.name, second.name]
    assert (first.read_logs(), second.read_logs()) == ({}, {"log.txt": "second"})
    assert first.read_table("episodes")["correct"].to_list() == [3, 5]
    assert not second.has_table("episodes")


def test_a_step_is_found_by_the_start_of_its_id(store):
    for step_id in ("abc1-r1", "abc1-r10", "abd2-r1"):
        Attempt.new(store, step_id).write_log("")
    assert (find_step(store, "abd"), find_step(store, "abc1-r1")) == ("abd2-r1", "abc1-r1")
    with pytest.raises(InputError, match="3 step ids start with 'ab'"):
        find_step(store, "ab")
    with pytest.raises(InputError, match="No step f has started"):
        find_step(store, "f")


def test_only_files_of_this_machine_are_uploaded(store, tmp_path):
    (tmp_path / "w.pt").write_bytes(b"weights")
    url = uploaded(store, str(tmp_path / "w.pt"))
    assert store.files.read(url.removeprefix(f"{store.url}/")) == b"weights"
    assert [uploaded(store, it) for it in ("openai", None, 3)] == ["openai", None, 3]
