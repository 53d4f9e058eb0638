import hashlib
import io
from collections import Counter

import av
import numpy as np
import pytest

from vcl.data.shapes import actions
from vcl.data.shapes.actions import ACTIONS, CLASS_SPLIT, FRAMES, REVERSED_PAIRS, is_shapes, listing
from vcl.data.shapes.generate import film, video_bytes
from vcl.seeds import derive_seed


def decode(content):
    with av.open(io.BytesIO(content)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def centres(frames):
    """Where the figure is in each frame, as (x, y) from 0 to 1."""
    return np.array([np.argwhere(f.max(-1) > 130).mean(0)[::-1] / len(f) for f in frames])


@pytest.mark.parametrize("name", ["shapes", "shapes-2", "shapes-10"])
def test_siblings_are_shapes(name):
    assert is_shapes(name)


@pytest.mark.parametrize("name", ["shapes-1", "shapes-0", "shapes-02", "shapes-", "my-shapes", ""])
def test_other_names_are_not(name):
    assert not is_shapes(name)


def test_forty_actions_are_split_with_each_pair_on_one_side():
    assert {split: len(names) for split, names in CLASS_SPLIT.items()} == {
        "train": 20,
        "val": 10,
        "test": 10,
    }
    split_of = {name: split for split, names in CLASS_SPLIT.items() for name in names}
    assert len(split_of) == 40
    assert all(split_of[first] == split_of[second] for first, second in REVERSED_PAIRS)
    pairs = Counter(split_of[first] for first, _ in REVERSED_PAIRS)
    assert pairs == {"train": 8, "val": 4, "test": 4}


def test_every_class_has_videos_in_every_subset():
    counts = Counter((action, subset) for _, action, subset in listing("shapes"))
    for action in ACTIONS:
        assert [counts[action, subset] for subset in ("train", "val", "test")] == [12, 3, 5]


def test_hashes_tell_videos_siblings_and_versions_apart(monkeypatch):
    rows = listing("shapes") + listing("shapes-2")
    monkeypatch.setattr(actions, "VERSION", actions.VERSION + 1)
    assert len({video.content_hash for video, _, _ in rows + listing("shapes")}) == 3 * 800


def test_a_file_decodes_to_exactly_what_was_drawn():
    video, action, _ = listing("shapes")[0]
    frames = decode(video_bytes("shapes", video.path))
    assert len(frames) == video.frames
    seed = derive_seed(actions.VERSION, "shapes", video.path)
    np.testing.assert_array_equal(frames, film("shapes", ACTIONS[action], seed))


def test_pixels_do_not_change_without_a_new_version():
    digest = hashlib.sha256()
    for name in ("shapes", "shapes-2"):
        for action in sorted(ACTIONS):
            digest.update(decode(video_bytes(name, f"train/{action}/00.avi")).tobytes())
    assert (actions.VERSION, digest.hexdigest()[:16]) == (1, "8af8e485317d7b97")


@pytest.mark.parametrize(("first", "second"), REVERSED_PAIRS)
def test_a_pair_differs_only_in_the_direction_of_time(first, second):
    forwards, backwards = film("shapes", ACTIONS[first], 0), film("shapes", ACTIONS[second], 0)
    assert not np.array_equal(forwards, backwards)
    for count in (1, 2, 4, 8, 9, 16, 25):
        sampled = (2 * np.arange(count) + 1) * FRAMES // (2 * count)
        np.testing.assert_array_equal(forwards[sampled], backwards[sampled][::-1])


@pytest.mark.parametrize(
    ("action", "direction"),
    [
        ("ball_rolling_right", (1, 0)),
        ("ball_rolling_left", (-1, 0)),
        ("box_rising", (0, -1)),
        ("box_falling", (0, 1)),
        ("ring_drifting_left", (-1, 0)),
        ("box_sliding_right", (1, 0)),
        ("arrow_climbing_a_slope", (1, -1)),
    ],
)
def test_figures_move_as_their_names_say(action, direction):
    path = centres(film("shapes", ACTIONS[action], 1))
    assert tuple(np.round((path[-1] - path[0]) / 0.5)) == direction


def test_videos_of_a_class_differ_in_colour_and_place():
    takes = [film("shapes", ACTIONS["box_rising"], seed) for seed in range(12)]
    assert np.std([take.max(axis=(0, 1, 2)) for take in takes], axis=0).min() > 30
    assert np.std([centres(take).mean(0) for take in takes], axis=0).min() > 0.02


def test_siblings_have_another_look():
    def corner(name):
        return np.mean(
            [film(name, ACTIONS["box_rising"], s)[0, :8, :8] for s in range(6)], (0, 1, 2)
        )

    first, second, third = map(corner, ["shapes", "shapes-2", "shapes-3"])
    for a, b in [(first, second), (first, third), (second, third)]:
        assert np.abs(a - b).max() > 25
