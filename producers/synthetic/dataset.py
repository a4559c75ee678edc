"""A seeded synthetic data set for the demo and the benchmarks.

Each user has a preferred genre and a weaker second preference, which determine most of what they rate, what they like
and whom they befriend. Popularity, activity and friend counts are long-tailed. Users join over half a year, and are
most active at first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...stream.events.batch import EventBatch, InteractionColumns, LinkColumns, ProfileEvent, RatingColumns
from ...stream.events.id_columns import DictionaryIdColumn
from .catalog import GENRES

type IndexArray = NDArray[np.int32]
type Int64Array = NDArray[np.int64]

SCALE = (1.0, 5.0)
GENRE_COUNT = len(GENRES)
START_MS = 1_704_067_200_000  # 2024-01-01
SPAN_MS = 180 * 86_400_000

_PREFERRED_GENRE_FRACTION = 0.55  # of a user's ratings
_SECOND_GENRE_FRACTION = 0.15  # the remaining ratings are of a random genre
_SAME_GENRE_FRIEND_FRACTION = 0.8
_ZIPF_OFFSET = 4  # the probability of a genre's nth item is proportional to 1 / (n + _ZIPF_OFFSET)
_AGE_GROUPS = ("18-24", "25-34", "35-44", "45-54", "55-64", "65+")
_PERCEPTIONS_PER_GENRE = 16
_FUNNEL = {"view": (1.0, 0.0), "cart": (0.4, 4.0), "purchase": (0.2, 4.0)}
"""The fraction of the rated pairs that may reach each interaction type, and the rating that they need."""
_FUNNEL_STEP_MS = 60_000


class SyntheticRatings(NamedTuple):
    user: IndexArray
    item: IndexArray
    value: NDArray[np.float32]
    ts: Int64Array


class FriendshipColumns(NamedTuple):
    user: IndexArray
    friend: IndexArray
    ts: Int64Array


class SyntheticDataset:
    """Integer columns in timestamp order, without duplicate pairs. User n has the id `u<n>`, and item n `i<n>`.

    Item n is of genre `n % GENRE_COUNT`, and lower indices are more popular.

    Args:
        user_count: The number of users.
        item_count: The number of items, at least `GENRE_COUNT`.
        rating_count: The number of ratings, at most 25% of the user-item pairs.
        link_count: The number of one-way links, at most 25% of the user pairs. A friendship is two links.
        seed: The random seed.

    Raises:
        ValueError: A count is outside its limit.
    """

    def __init__(
        self,
        user_count: int = 3000,
        item_count: int = 900,
        rating_count: int = 60_000,
        link_count: int = 24_000,
        seed: int = 0,
    ) -> None:
        if item_count < GENRE_COUNT:
            raise ValueError(f"item_count must be at least {GENRE_COUNT}, got {item_count}")
        for name, count, pair_count in (
            ("rating_count", rating_count, user_count * item_count),
            ("link_count", link_count, user_count * (user_count - 1)),
        ):
            if 4 * count > pair_count:
                raise ValueError(f"{name} must be at most {pair_count // 4} (25% of all pairs), got {count}")
        self.user_count, self.item_count, self._seed = user_count, item_count, seed
        self._rng = rng = np.random.default_rng(seed)
        self.preferred_genre = rng.integers(GENRE_COUNT, size=user_count, dtype=np.int8)
        self._second_genre = rng.integers(GENRE_COUNT, size=user_count, dtype=np.int8)
        self.joined_at = START_MS + np.sort(rng.integers(SPAN_MS, size=user_count))
        self._rating_probabilities = _sample_lognormal_probabilities(rng, user_count, sigma=1.3)
        self._link_probabilities = _sample_lognormal_probabilities(rng, user_count, sigma=1.0)
        self.ratings = self._generate_ratings(*_sample_distinct_pairs(self._sample_rating_pairs, rating_count, rng))
        users, friends = _sample_distinct_pairs(self._sample_friend_pairs, link_count // 2, rng)
        order, ts = self._sample_timestamps(users, time_skew=6)
        self.friendships = FriendshipColumns(users[order], friends[order], ts)

    def to_event_batch(self, profile_fraction: float = 0.6) -> EventBatch:
        """Return all events, with string ids. `profile_fraction` is the fraction of users who have a profile."""
        user_ids, item_ids = _generate_ids("u", self.user_count), _generate_ids("i", self.item_count)
        catalog = [ProfileEvent(item_id, START_MS, describe_item(item)) for item, item_id in enumerate(item_ids)]
        users, items, values, ts = self.ratings
        is_deleted = np.zeros(len(ts), np.bool_)
        ratings = RatingColumns(
            DictionaryIdColumn(user_ids, users), DictionaryIdColumn(item_ids, items), values, ts, is_deleted
        )
        users, friends, ts = self.friendships
        weights, is_mutual = np.ones(len(ts), np.float32), np.ones(len(ts), np.bool_)
        links = LinkColumns(
            DictionaryIdColumn(user_ids, users), DictionaryIdColumn(user_ids, friends), weights, ts, is_mutual
        )
        return EventBatch(ratings or None, links or None, self._generate_profiles(user_ids, profile_fraction), catalog)

    def generate_interactions(self) -> InteractionColumns:
        """Return the events before the ratings: a view of each item, and for some likes a cart and a purchase."""
        users, items, values, ts = self.ratings
        uniform = np.random.default_rng([self._seed, 2]).random(len(ts), np.float32)
        masks = [(uniform < fraction) & (values >= min_rating) for fraction, min_rating in _FUNNEL.values()]
        type_codes, rows = np.argwhere(masks).T
        ts = ts[rows] - (len(_FUNNEL) - type_codes) * _FUNNEL_STEP_MS
        return InteractionColumns(
            DictionaryIdColumn(_generate_ids("u", self.user_count), users[rows]),
            DictionaryIdColumn(_generate_ids("i", self.item_count), items[rows]),
            DictionaryIdColumn(np.array(list(_FUNNEL), object), type_codes.astype(np.int32)),
            ts,
            np.zeros(len(ts), np.bool_),
        ).take(np.argsort(ts, kind="stable"))

    def _sample_rating_pairs(self, count: int) -> tuple[IndexArray, IndexArray]:
        rng, users = self._rng, _sample_indices(self._rng, self._rating_probabilities, count)
        uniform, genres = rng.random(count, np.float32), rng.integers(GENRE_COUNT, size=count, dtype=np.int8)
        genres = np.where(
            uniform < _PREFERRED_GENRE_FRACTION + _SECOND_GENRE_FRACTION, self._second_genre[users], genres
        )
        genres = np.where(uniform < _PREFERRED_GENRE_FRACTION, self.preferred_genre[users], genres)
        items_per_genre = np.float32(-(-self.item_count // GENRE_COUNT))
        ranks = _ZIPF_OFFSET * ((1 + items_per_genre / _ZIPF_OFFSET) ** rng.random(count, np.float32) - 1)
        items = ranks.astype(np.int32) * GENRE_COUNT + genres
        return users[items < self.item_count], items[items < self.item_count]

    def _sample_friend_pairs(self, count: int) -> tuple[IndexArray, IndexArray]:
        """Return pairs whose first user joined later. Sorting both sides mostly by genre pairs similar users."""
        rng, sides = self._rng, []
        for _ in range(2):
            users = rng.permutation(_sample_indices(rng, self._link_probabilities, count))
            is_by_genre = rng.random(count, np.float32) < _SAME_GENRE_FRIEND_FRACTION
            sort_keys = np.where(is_by_genre, self.preferred_genre[users], np.int8(GENRE_COUNT))
            sides.append(users[np.argsort(sort_keys, kind="stable")])
        later, earlier = np.maximum(*sides), np.minimum(*sides)
        return later[later != earlier], earlier[later != earlier]

    def _generate_ratings(self, users: IndexArray, items: IndexArray) -> SyntheticRatings:
        rng, genres = self._rng, items % GENRE_COUNT
        values = 2.6 + 0.6 * rng.standard_normal(len(users), np.float32)
        values += 0.35 * rng.standard_normal(self.user_count, np.float32)[users]  # user bias
        values += 0.35 * rng.standard_normal(self.item_count, np.float32)[items]  # item bias
        is_preferred, is_second = genres == self.preferred_genre[users], genres == self._second_genre[users]
        values += np.maximum(np.float32(1.7) * is_preferred, is_second)
        order, ts = self._sample_timestamps(users, time_skew=2)
        values = np.clip(values.round(), *SCALE, dtype=np.float32)
        return SyntheticRatings(users[order], items[order], values[order], ts)

    def _sample_timestamps(self, users: IndexArray, time_skew: int) -> tuple[Int64Array, Int64Array]:
        """Sample a time after each of `users` joined, and return the sort order and the sorted times.

        A higher `time_skew` moves the times closer to `joined_at`.
        """
        ts = self.joined_at[users]
        ts += ((START_MS + SPAN_MS - ts) * self._rng.random(len(ts)) ** time_skew).astype(np.int64)
        order = np.argsort(ts)
        return order, ts[order]

    def _generate_profiles(self, user_ids: NDArray[np.object_], profile_fraction: float) -> list[ProfileEvent]:
        """Age and perception correlate with the preferred genre, and some users state it as an interest.

        Equal profiles share one dict.
        """
        rng = np.random.default_rng([self._seed, 1])
        users = np.flatnonzero(rng.random(self.user_count) < profile_fraction)
        genres, count, age_group_count = self.preferred_genre[users], len(users), len(_AGE_GROUPS)
        ages = np.where(rng.random(count) < 0.4, genres % age_group_count, rng.integers(age_group_count, size=count))
        genre_means = rng.standard_normal((GENRE_COUNT, 1, 4))
        perceptions = genre_means + rng.standard_normal((GENRE_COUNT, _PERCEPTIONS_PER_GENRE, 4))
        profiles = np.empty((GENRE_COUNT, age_group_count, _PERCEPTIONS_PER_GENRE, 2), object)
        for index in np.ndindex(profiles.shape):
            genre, age, perception, has_interests = index
            profiles[index] = {
                "attributes": {"age": _AGE_GROUPS[age]},
                "perception": perceptions[genre, perception].round(2).tolist(),
            }
            if has_interests:
                profiles[index]["interests"] = [GENRES[genre].get_category_path(0)[:2]]
        fields = profiles[genres, ages, rng.integers(_PERCEPTIONS_PER_GENRE, size=count), rng.binomial(1, 0.25, count)]
        return list(map(ProfileEvent, user_ids[users], self.joined_at[users].tolist(), fields, strict=False))


def describe_item(item: int) -> dict[str, Any]:
    """Return the title and the categories of the item with index `item`."""
    rank, genre = divmod(item, GENRE_COUNT)
    return {"title": GENRES[genre].generate_title(rank), "categories": [GENRES[genre].get_category_path(rank)]}


def _generate_ids(prefix: str, count: int) -> NDArray[np.object_]:
    return np.fromiter((f"{prefix}{index}" for index in range(count)), object, count)


def _sample_lognormal_probabilities(rng: np.random.Generator, count: int, sigma: float) -> NDArray[np.float64]:
    weights = rng.lognormal(0, sigma, count)
    return weights / weights.sum()


def _sample_indices(rng: np.random.Generator, probabilities: NDArray[np.float64], count: int) -> IndexArray:
    """Return `count` samples from the distribution `probabilities`, in ascending order."""
    return np.repeat(np.arange(len(probabilities), dtype=np.int32), rng.multinomial(count, probabilities))


def _sample_distinct_pairs(
    sample_pairs: Callable[[int], tuple[IndexArray, IndexArray]], count: int, rng: np.random.Generator
) -> tuple[IndexArray, IndexArray]:
    """Return exactly `count` distinct pairs: sample until there are enough, then drop the surplus at random."""
    keys, new_fraction = np.zeros(0, np.int64), 1.0
    while (missing_count := count - len(keys)) > 0:
        first, second = sample_pairs(sample_size := int(1.15 * missing_count / new_fraction) + 16)
        keys = np.concatenate([keys, first.astype(np.int64) << 32 | second])
        keys.sort()
        keys = np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))
        new_fraction = max(0.8 * (len(keys) - count + missing_count) / sample_size, 0.05)
    keys = np.delete(keys, rng.choice(len(keys), len(keys) - count, replace=False))
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)
