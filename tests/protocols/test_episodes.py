import numpy as np
import pytest
from scipy.stats import chisquare

from tests.data.datasets import grid, stored
from tests.methods.harness import train_and_evaluate
from vcl.data.pools import few_shot_pool
from vcl.errors import InputError
from vcl.protocols.few_shot import episodes
from vcl.protocols.few_shot.episodes import _branch, sample_episodes

SIZES = {"a": 4, "b": 9, "c": 5, "d": 30}


@pytest.fixture
def pool(store):
    videos = [video for label, count in SIZES.items() for video in grid(label, count)]
    return few_shot_pool(stored(store, "mine", videos, class_split={"test": list(SIZES)}), "test")


def sample(pool, **changes):
    settings = {"ways": 3, "shots": 1, "queries": 3, "seed": 0, "purpose": "test"}
    return sample_episodes(pool, **settings | {"indices": range(200)} | changes)


def test_an_episode_has_distinct_classes_and_distinct_videos_of_each(pool):
    classes, videos = sample(pool)
    assert (classes.shape, videos.shape) == ((200, 3), (200, 3, 4))
    assert (pool.labels[videos] == classes[..., None]).all()
    assert all(len(set(episode.flat)) == 12 for episode in videos)


def test_an_episode_depends_on_its_index_and_not_on_the_range(pool):
    _, videos = sample(pool)
    assert (sample(pool, indices=range(150, 200, 7))[1] == videos[150::7]).all()
    assert sample(pool, indices=range(0))[1].shape == (0, 3, 4)


@pytest.mark.parametrize("change", [{"seed": 1}, {"purpose": "train"}])
def test_seeds_and_purposes_give_other_episodes(pool, change):
    first, second = ({e.tobytes() for e in sample(pool, **c)[1]} for c in ({}, change))
    assert first.isdisjoint(second)


def test_every_ordered_choice_is_as_likely(pool):
    classes, videos = sample(pool, indices=range(20_000))
    for choices, kinds in [(classes, 4 * 3 * 2), (videos[classes == 2], 5 * 4 * 3 * 2)]:
        _, counts = np.unique(choices, axis=0, return_counts=True)
        assert len(counts) == kinds
        assert chisquare(counts).pvalue > 0.001


def test_the_generator_is_splitmix64():
    state, position = np.array([1234567], dtype=np.uint64), np.arange(2, dtype=np.uint64)
    assert _branch(state, position).tolist() == [6457827717110365317, 3203168211198807973]


def test_episodes_are_pinned(pool):
    """Results in users' stores were scored on these."""
    _, [videos] = sample(pool, indices=range(7, 8))
    assert videos.tolist() == [[9, 11, 4, 8], [15, 17, 13, 14], [1, 0, 2, 3]]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"ways": 5}, "needs 5 classes, but there are 4"), ({"shots": 2}, "5 videos.*but a has 4")],
)
def test_an_episode_that_does_not_fit(pool, change, message):
    with pytest.raises(InputError, match=message):
        sample(pool, **change)


def test_an_evaluation_draws_its_episodes_in_parts(store, monkeypatch):
    drawn = []

    def record(pool, **options):
        drawn.append(options["indices"])
        return sample_episodes(pool, **options)

    monkeypatch.setattr(episodes, "sample_episodes", record)
    cell = {"method.name": "prototype", "data.frames": 2, "eval.episodes": 1201}
    assert len(train_and_evaluate(store, cell).tables["episodes"]) == 1201
    assert set().union(*drawn) == set(range(1201))
    assert max(map(len, drawn)) <= 500
