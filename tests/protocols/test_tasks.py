import pytest

from tests.data.datasets import grid, stored
from vcl.data.catalog import open_dataset
from vcl.data.summary import describe_tasks
from vcl.errors import InputError
from vcl.protocols.class_incremental.tasks import TaskSettings, split_tasks


def tasks(store, name, seed=0, **settings):
    return split_tasks(open_dataset(store, name), TaskSettings(**settings), seed)


@pytest.mark.parametrize(
    ("name", "settings", "outcome"),
    [
        ("ucf101-vclimb", {"order": "dataset", "count": 10}, "11 + 9×10"),
        ("ucf101-vclimb", {"order": "dataset", "count": 20}, "6 + 19×5"),
        ("hmdb51", {"order": "tcd", "base_classes": 26, "count": 5}, "26 + 5×5"),
        ("ssv2", {"order": "tcd", "base_classes": 84, "count": 9}, "84 + 9×10"),
        ("ssv2", {"order": "tcd", "base_classes": 84, "count": 18}, "84 + 18×5"),
        ("shapes", {"count": 5}, "5×8"),
        ("shapes", {"count": 1}, "40"),
    ],
)
def test_every_class_is_in_one_task(store, name, settings, outcome):
    split = tasks(store, name, **settings)
    assert describe_tasks([len(task) for task in split]) == outcome
    assert sorted(label for task in split for label in task) == open_dataset(store, name).classes


def test_tcd_order_begins_as_published(store):
    classes = open_dataset(store, "ucf101").classes
    first = tasks(store, "ucf101", order="tcd")[0]
    assert [classes.index(name) for name in first[:5]] == [37, 97, 56, 55, 33]


def test_the_seed_decides_a_seeded_order(store):
    assert tasks(store, "hmdb51", 3) == tasks(store, "hmdb51", 3) != tasks(store, "hmdb51", 4)


def test_a_data_sets_own_tasks_keep_their_uneven_sizes(store):
    own = [["d"], ["c", "a", "b"]]
    stored(store, "mine", grid("abcd", 1), tasks=own)
    assert tasks(store, "mine", order="dataset", count=2) == own
    assert tasks(store, "mine", order="dataset", count=4) == [["d"], ["c"], ["a"], ["b"]]


@pytest.mark.parametrize(
    ("settings", "key", "message"),
    [
        ({"count": 52}, "tasks.count", "hmdb51 has 51 classes. Use 51 or fewer"),
        ({"base_classes": 51}, "tasks.base_classes", "Use 50 or fewer"),
        ({"base_classes": 26, "count": 10}, "tasks.count", "the 25 classes.*one of 1, 5, 25"),
        ({"order": "dataset"}, "tasks.order", "no task lists of its own"),
        ({"order": "tcd", "seed": 3}, "tasks.order", "seeds 0, 1 and 2, but not for 3"),
    ],
)
def test_tasks_that_do_not_fit(store, settings, key, message):
    with pytest.raises(InputError, match=message) as caught:
        tasks(store, "hmdb51", **settings)
    assert caught.value.key == key
