import hashlib
import json

import pytest

from tests.data.datasets import grid, stored
from vcl.data.catalog import open_dataset
from vcl.data.pools import few_shot_pool, incremental_pool
from vcl.errors import InputError

SPLIT = {"train": ["b", "a"], "val": [], "test": ["c"]}
VIDEOS = grid("abc", 20, per_group=2) + grid("abc", 3, "test") + grid("abc", 1, "unused")


def paths(pool):
    return {video.path for video in pool.videos}


def test_a_few_shot_pool_has_all_videos_of_its_classes_by_class_then_content(store):
    pool = few_shot_pool(stored(store, "mine", VIDEOS, class_split=SPLIT), "train")
    assert (pool.classes, pool.counts.tolist()) == (("a", "b"), [24, 24])
    order = [(video.path[0], video.content_hash) for video in pool.videos]
    assert order == sorted(order)
    assert [pool.classes[label] for label in pool.labels] == [label for label, _ in order]


def test_the_digest_is_pinned(store):
    """Step ids rest on it, so a change would orphan every finished result."""
    dataset = stored(store, "mine", [("x", "brush_hair", "train", None)])
    content = json.dumps([["brush_hair", "brush hair", 1]]) + hashlib.sha256(b"x").hexdigest()
    assert incremental_pool(dataset, "train").digest == hashlib.sha256(content.encode()).hexdigest()


@pytest.mark.parametrize("fraction", [0, 0.2])
def test_paths_names_and_row_order_change_no_digest(store, fraction):
    moved = [(f"{n}.avi", *video[1:], video[0]) for n, video in enumerate(reversed(VIDEOS))]
    first, second = stored(store, "one", VIDEOS), stored(store, "two", moved, root="s3://b/v")
    for subset in ("train", "val", "test"):
        pools = [incremental_pool(dataset, subset, fraction) for dataset in (first, second)]
        assert pools[0].digest == pools[1].digest


@pytest.mark.parametrize(
    "last",
    [("z", "b", "train", None, "other bytes"), ("z", "a", "train", None), ("z", "b", "test", None)],
)
def test_content_class_and_subset_change_the_digest(store, last):
    before = stored(store, "mine", [*VIDEOS, ("z", "b", "train", None)])
    after = stored(store, "mine", [*VIDEOS, last])
    assert incremental_pool(before, "train").digest != incremental_pool(after, "train").digest


def test_added_test_videos_change_no_training_digest(store):
    before = stored(store, "mine", VIDEOS, class_split=SPLIT)
    after = stored(store, "mine", [*VIDEOS, ("new", "c", "test", None)], class_split=SPLIT)
    for pool in (few_shot_pool, incremental_pool, lambda *args: incremental_pool(*args, 0.2)):
        assert pool(before, "train").digest == pool(after, "train").digest
        assert pool(before, "test").digest != pool(after, "test").digest


@pytest.mark.parametrize(("fraction", "held_out"), [(0.2, 4), (0.01, 2), (0.99, 18)])
def test_validation_takes_whole_groups_from_each_class(store, fraction, held_out):
    dataset = stored(store, "mine", VIDEOS)
    train, val = (incremental_pool(dataset, subset, fraction) for subset in ("train", "val"))
    assert val.counts.tolist() == [held_out] * 3
    assert paths(train) | paths(val) == paths(incremental_pool(dataset, "train"))
    assert set(train.rows["group"]).isdisjoint(val.rows["group"])


def test_a_group_that_spans_classes_stays_on_one_side(store):
    videos = [(f"{label}{n}", label, "train", f"actor{n}") for label in "abc" for n in range(10)]
    dataset = stored(store, "mine", videos)
    train, val = (incremental_pool(dataset, subset, 0.3) for subset in ("train", "val"))
    assert val.counts.tolist() == [3, 3, 3]
    assert set(train.rows["group"]).isdisjoint(val.rows["group"])


def test_an_empty_subset_is_a_pool_with_every_class(store):
    pool = incremental_pool(stored(store, "mine", VIDEOS), "val")
    assert (pool.classes, pool.counts.tolist(), pool.videos) == (("a", "b", "c"), [0, 0, 0], [])


def test_benchmarks_that_are_not_added_have_distinct_placeholders(store):
    pools = [
        pool(open_dataset(store, name), part)
        for pool in (few_shot_pool, incremental_pool)
        for name in ("hmdb51", "ucf101")
        for part in ("train", "test")
    ]
    assert len({pool.digest for pool in pools}) == 8
    assert all(pool.counts is None for pool in pools)


def test_few_shot_needs_a_class_split(store):
    with pytest.raises(InputError, match=r"mine has no few-shot class split.*--class-split"):
        few_shot_pool(stored(store, "mine", VIDEOS), "test")
