import gzip
import json
import shutil
import time

import pytest

from vcl.errors import InputError
from vcl.store.attempt import Attempt
from vcl.store.ledger import HEARTBEAT_EXPIRY, Ledger, read_failures, read_marker
from vcl.store.records import CodeVersion, Heartbeat, Marker
from vcl.store.store import Store


def finish(store, step_id, parent=None, generation=0, accuracy=50.0):
    """The marker, or None if another attempt had finished first."""
    attempt = Attempt.new(store, step_id)
    marker = Marker(
        step_id=step_id,
        kind="evaluate",
        attempt=attempt.name,
        generation=generation,
        parent=parent and parent.step_id,
        parent_attempt=parent and parent.attempt,
        metrics={"accuracy": accuracy},
        code=CodeVersion(),
    )
    return marker if attempt.finish(marker) else None


def fail(store, step_id, cause="Out of memory.", status="failed"):
    attempt = Attempt.new(store, step_id)
    attempt.fail(cause, status=status)


def beat(store, step_id, age=0.0):
    attempt = Attempt.new(store, step_id)
    attempt.beat(Heartbeat(step_id=step_id, attempt=attempt.name, time=time.time() - age))
    return attempt


def state(store, step_id):
    return Ledger(store).states([step_id])[step_id]


def statuses(store, *step_ids):
    return [it.status for it in Ledger(store).states(list(step_ids)).values()]


def test_a_step_fails_runs_again_and_is_done(store):
    assert statuses(store, "a-r1") == ["missing"]
    fail(store, "a-r1", "First.")
    fail(store, "a-r1", "Second.")
    assert (state(store, "a-r1").status, state(store, "a-r1").failure.cause) == (
        "failed",
        "Second.",
    )
    beat(store, "a-r1")
    assert statuses(store, "a-r1") == ["running"]
    finish(store, "a-r1")
    assert statuses(store, "a-r1", "b-r1") == ["done", "missing"]
    assert [it.cause for it in read_failures(store, "a-r1").values()] == ["First.", "Second."]


def test_a_step_whose_heartbeat_expired_or_ended_is_missing(store):
    beat(store, "lost-r1", age=HEARTBEAT_EXPIRY + 1)
    beat(store, "ended-r1").stop_beating()
    assert statuses(store, "lost-r1", "ended-r1") == ["missing", "missing"]
    ledger = Ledger(store)
    ledger.states(["lost-r1", "ended-r1"])
    assert ledger.last_heartbeat("lost-r1").step_id == "lost-r1"
    assert ledger.last_heartbeat("ended-r1") is None


def test_a_trial_that_a_search_ended_is_stopped(store):
    fail(store, "a-r1", status="stopped")
    assert statuses(store, "a-r1") == ["stopped"]


def test_the_first_attempt_to_finish_counts(store):
    first = finish(store, "a-r1")
    assert finish(store, "a-r1", accuracy=99) is None
    assert state(store, "a-r1").marker == read_marker(store, "a-r1") == first


def test_the_newest_generation_counts(store):
    for generation in range(11):
        last = finish(store, "a-r1", generation=generation)
    assert state(store, "a-r1").marker == read_marker(store, "a-r1") == last


def test_a_raised_revision_shows_the_newest_old_result_as_outdated(store):
    finish(store, "a-r9")
    newest = finish(store, "a-r10")
    assert statuses(store, "a-r9", "a-r11") == ["done", "outdated"]
    assert state(store, "a-r11").marker == newest
    assert read_marker(store, "a-r1") is None
    fail(store, "a-r11")
    assert statuses(store, "a-r11") == ["failed"]


def test_redoing_a_training_outdates_all_that_came_from_it(store):
    fail(store, "score-r1")
    second = finish(store, "second-r1", finish(store, "first-r1"))
    finish(store, "score-r1", second)
    assert statuses(store, "score-r1") == ["done"]
    redone = finish(store, "first-r1", generation=1)
    assert statuses(store, "first-r1", "second-r1", "score-r1") == ["done", "outdated", "outdated"]
    finish(store, "second-r1", redone, generation=1)
    assert statuses(store, "second-r1", "score-r1") == ["done", "outdated"]


@pytest.fixture
def bucket(s3_url):
    return Store(s3_url)


@pytest.fixture
def indexed(bucket):
    markers = {f"{n}-r1": finish(bucket, f"{n}-r1", accuracy=n) for n in range(105)}
    Ledger(bucket).write_index()
    return markers


def markers_in(store, step_ids):
    return {key: it.marker for key, it in Ledger(store).states(list(step_ids)).items()}


def test_an_index_spares_reading_each_marker(bucket, indexed, monkeypatch):
    Ledger(bucket).write_index()
    [pack] = bucket.files.names("index")
    read, paths = bucket.files.read, []
    monkeypatch.setattr(bucket.files, "read", lambda path: paths.append(path) or read(path))
    assert markers_in(bucket, indexed) == indexed
    assert paths == [f"index/{pack}"]

    # As the first release wrote it.
    old = {f"{key}.0.json": marker.to_bytes().decode() for key, marker in indexed.items()}
    bucket.files.write(f"index/{pack}", gzip.compress(json.dumps(old).encode()))
    assert markers_in(bucket, indexed) == indexed
    assert paths == [f"index/{pack}"] * 2

    bucket.files.write(f"index/{pack}", read(f"index/{pack}")[:50])
    assert markers_in(bucket, indexed) == indexed


def test_an_index_hides_no_later_change(bucket, indexed):
    indexed["3-r1"] = finish(bucket, "3-r1", generation=1)
    indexed["new-r1"] = finish(bucket, "new-r1")
    bucket.files.delete("done/4-r1.0.json")
    bucket.files.delete("done/5-r1.0.json")
    indexed["5-r1"] = finish(bucket, "5-r1", accuracy=99)
    assert markers_in(bucket, indexed) == indexed | {"4-r1": None}


def test_a_store_that_another_was_copied_over_believes_its_markers(store, tmp_path):
    other = Store(tmp_path / "other")
    ours = {f"{n}-r1": finish(store, f"{n}-r1") for n in range(105)}
    old_index = {f"{key}.0.json": marker.to_bytes().decode() for key, marker in ours.items()}
    store.files.write("index/0.json.gz", gzip.compress(json.dumps(old_index).encode()))
    training = finish(other, "0-r1")
    shutil.copytree(other.url, store.url, dirs_exist_ok=True)
    finish(store, "score-r1", training)
    assert set(statuses(store, *ours, "score-r1")) == {"done"}


def test_stray_and_empty_files_are_passed_over(store):
    finish(store, "a-r1")
    for folder in ("done", "failures", "heartbeats"):
        store.files.write(f"{folder}/.DS_Store", b"\0")
        store.files.write(f"{folder}/._a-r1.0.json", b"\0")
    for folder in ("failures", "heartbeats"):
        store.files.write(f"{folder}/b-r1.20260101T0-a.json", b"")
    assert statuses(store, "a-r1", "b-r1") == ["done", "missing"]


def test_a_damaged_marker_is_named(store):
    store.files.write("done/a-r1.0.json", b"")
    with pytest.raises(InputError, match=r"done/a-r1.0.json is damaged. Restore it, or run"):
        state(store, "a-r1")
