import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.producers.synthetic.dataset import GENRE_COUNT, SyntheticDataset, describe_item


@given(st.integers(20, 200), st.integers(GENRE_COUNT, 100), st.floats(0, 0.25), st.floats(0, 0.25), st.integers(0, 99))
def test_counts_are_exact_and_events_are_distinct_and_sorted(
    user_count, item_count, rating_density, link_density, seed
):
    rating_count = int(rating_density * user_count * item_count)
    link_count = int(link_density * user_count * (user_count - 1))
    dataset = SyntheticDataset(user_count, item_count, rating_count, link_count, seed)
    ratings, links = dataset.ratings, dataset.friendships
    assert len(set(zip(ratings.user, ratings.item, strict=True))) == len(ratings.ts) == rating_count
    assert len(set(map(frozenset, zip(links.user, links.friend, strict=True)))) == len(links.ts) == link_count // 2
    assert (links.user != links.friend).all()
    assert (ratings.item < item_count).all()
    assert set(ratings.value) <= {1, 2, 3, 4, 5}
    for columns in ratings, links:
        assert (np.diff(columns.ts) >= 0).all()
        assert (columns.ts >= dataset.joined_at[columns.user]).all()
    assert (links.ts >= dataset.joined_at[links.friend]).all()
    assert len(dataset.to_event_batch(profile_fraction=1)) == rating_count + link_count // 2 + user_count + item_count


def test_the_seed_determines_the_events():
    first, repeated, other = (SyntheticDataset(seed=seed).to_event_batch() for seed in (1, 1, 2))
    assert first.users == repeated.users
    assert list(first.links.friend) == list(repeated.links.friend)
    assert (first.ratings.value == repeated.ratings.value).all()
    assert list(first.ratings.item) == list(repeated.ratings.item) != list(other.ratings.item)


def test_events_follow_the_preferred_genre_and_are_long_tailed():
    dataset = SyntheticDataset()
    ratings, links = dataset.ratings, dataset.friendships
    is_preferred = dataset.preferred_genre[ratings.user] == ratings.item % GENRE_COUNT
    assert is_preferred.mean() > 2 / GENRE_COUNT
    assert ratings.value[is_preferred].mean() > ratings.value[~is_preferred].mean() + 1
    assert (dataset.preferred_genre[links.user] == dataset.preferred_genre[links.friend]).mean() > 0.7
    for column in (ratings.user, ratings.item, np.append(links.user, links.friend)):
        counts = np.sort(np.bincount(column))
        assert counts[-len(counts) // 10 :].sum() > 0.3 * len(column)


def test_titles_are_unique():
    assert len({describe_item(item)["title"] for item in range(5000)}) == 5000


def test_too_many_ratings_are_rejected():
    with pytest.raises(ValueError, match="rating_count must be at most 25"):
        SyntheticDataset(user_count=10, item_count=10, rating_count=100, link_count=0)
