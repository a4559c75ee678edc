"""Helpers for the tests of the `blend` pipeline."""

import numpy as np

from tests.support.reference_state import SCALE, RatingEvent
from tests.support.synthetic_data import generate_genre_events
from thawrec.models.popularity.decayed_counter import fit_counter
from thawrec.models.query import Query
from thawrec.models.state.edge_table import EdgeColumns

HOUR_MS = 3_600_000
MINORITY_GENRE = "romance"
RANDOM_ITEM_COUNT = 6


def add_timestamps(events, interval_ms):
    """Return `events` with the ratings `interval_ms` apart."""
    return [
        event._replace(ts=(index + 1) * interval_ms) if isinstance(event, RatingEvent) else event
        for index, event in enumerate(events)
    ]


def make_positive_ratings():
    """Return the likes of the synthetic data set, without its other events."""
    return [event for event in generate_genre_events() if isinstance(event, RatingEvent) and event.value >= 4]


def make_random_ratings(rating_count, seed=0, interval_ms=HOUR_MS):
    rng = np.random.default_rng(seed)
    return EdgeColumns(
        rng.integers(rating_count // 4 + 1, size=rating_count, dtype=np.int32),
        rng.integers(RANDOM_ITEM_COUNT, size=rating_count, dtype=np.int32),
        rng.integers(1, 6, rating_count).astype(np.float32),
        np.arange(1, rating_count + 1) * interval_ms,
    )


def fit_counts(ratings, item_count):
    return fit_counter(ratings, item_count, SCALE)[0]["counts"]


def get_prefix_fraction(item_ids, prefix=MINORITY_GENRE):
    return np.mean([item_id.startswith(prefix) for item_id in item_ids])


def get_feature_values(recommender, user_id, feature_name, extra_item_ids=()):
    """Return {item id: value} for the candidates of `user_id`."""
    store = recommender.model.store
    query = Query(store.users.find_indices([user_id]), 10, store.items.find_indices(list(extra_item_ids)))
    (batch,) = recommender.pipeline.iter_feature_batches(query)
    values = batch.values[[feature.name for feature in batch.features].index(feature_name), 0]
    pairs = zip(batch.candidates.items[0].tolist(), values.tolist(), strict=True)
    return {store.items.ids[item]: value for item, value in pairs if item >= 0}
