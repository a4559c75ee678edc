import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.pipeline import HOUR_MS, make_random_ratings
from tests.support.reference_state import SCALE, InteractionEvent, RatingEvent, apply_events
from tests.support.synthetic_data import get_lists, train_recommender
from thawrec.models.popularity.decayed_counter import DecayedCounter, fit_counter
from thawrec.models.popularity.decayed_counts import COLUMN_COUNT
from thawrec.models.popularity.trusted_counts import TrustedCounts
from thawrec.models.queries.executor import QueryExecutor
from thawrec.models.state.edge_table import EdgeColumns, EdgeTable

ITEM_IDS = [f"item {index}" for index in range(300)]
USER_IDS = [f"user {index}" for index in range(200)]
TARGET_ID, ACCOUNT_COUNT = ITEM_IDS[-1], 50


def generate_pairs():
    """Each user likes about 20 items, with a long tail. Of all items, `TARGET_ID` is the least likely."""
    rng, weights = random.Random(0), [1 / (index + 10) for index in range(len(ITEM_IDS))]
    pairs = [(user, item) for user in USER_IDS for item in dict.fromkeys(rng.choices(ITEM_IDS, weights, k=22))]
    rng.shuffle(pairs)
    return pairs


def make_events(pairs, event_type, interval_ms, first_index=1):
    value = 5.0 if event_type is RatingEvent else "purchase"
    return [event_type(*pair, value, ts=index * interval_ms) for index, pair in enumerate(pairs, first_index)]


def get_target_exposure(recommender):
    """Return whether the target is in the default and the trending top ten, and its fraction of users' top tens."""
    default_list, *lists = get_lists(recommender, "unknown", *USER_IDS, k=10)
    trending = QueryExecutor(recommender).rank_named_lists(["trending"]).items[0, :10]
    (target,) = recommender.model.store.items.find_indices([TARGET_ID])
    return TARGET_ID in default_list, target in trending, np.mean([TARGET_ID in items for items in lists])


@pytest.mark.parametrize("filler_count", [0, 3])
@pytest.mark.parametrize(
    ("event_type", "interval_ms"), [(RatingEvent, 0), (RatingEvent, HOUR_MS), (InteractionEvent, HOUR_MS)]
)
def test_new_accounts_do_not_promote_an_item(event_type, interval_ms, filler_count):
    pairs = generate_pairs()
    recommender = train_recommender(make_events(pairs, event_type, interval_ms))
    attack = [
        (f"new {index}", item) for index in range(ACCOUNT_COUNT) for item in (*ITEM_IDS[:filler_count], TARGET_ID)
    ]
    apply_events(recommender.model, make_events(attack, event_type, interval_ms, len(pairs) + 1), recommender)
    for candidate in (recommender, train_recommender(make_events(pairs + attack, event_type, interval_ms))):
        is_in_default_list, is_trending, user_fraction = get_target_exposure(candidate)
        assert not is_in_default_list
        assert not is_trending
        assert user_fraction <= 0.05


def test_a_burst_among_established_users_promotes_an_item():
    pairs = generate_pairs()
    recommender = train_recommender(make_events(pairs, RatingEvent, HOUR_MS))
    burst = make_events([(user, TARGET_ID) for user in USER_IDS[:ACCOUNT_COUNT]], RatingEvent, HOUR_MS, len(pairs) + 1)
    apply_events(recommender.model, burst, recommender)
    is_in_default_list, is_trending, user_fraction = get_target_exposure(recommender)
    assert is_in_default_list
    assert is_trending
    assert user_fraction > 0.5


def test_nothing_is_withheld_while_every_account_is_new():
    users = np.arange(500, dtype=np.int32)
    ratings = EdgeColumns(users, np.minimum(users // 20, 20), np.full(500, 5, np.float32), users * np.int64(HOUR_MS))
    state = fit_counter(ratings, 21, SCALE)[0]
    trusted = TrustedCounts.from_raw_counts(state["counts"], state["totals"])
    np.testing.assert_array_equal(trusted.counts, state["counts"][:, :COLUMN_COUNT])


@settings(max_examples=30)
@given(st.integers(0, 99), st.integers(1, 40), st.integers(0, 60))
def test_incremental_trusted_counts_equal_a_recomputation(seed, batch_size, account_count):
    organic = make_random_ratings(600, seed)
    organic = organic._replace(source=organic.source % 20, target=np.arange(600, dtype=np.int32) % 97)
    attack = organic.take(slice(account_count))._replace(
        source=np.arange(20, 20 + account_count, dtype=np.int32), target=np.zeros(account_count, np.int32)
    )
    attack = attack._replace(ts=attack.ts + 600 * HOUR_MS)
    table = EdgeTable(80, 97, organic)
    counter = DecayedCounter(table, SCALE, fit_counter(table.columns, 97, SCALE)[0])
    for start in range(0, account_count, batch_size):
        counter.apply_changes(table.apply(attack.take(slice(start, start + batch_size))))
        expected = TrustedCounts.from_raw_counts(counter.raw_counts, counter.raw_totals)
        np.testing.assert_array_equal(counter.counts, expected.counts)
        np.testing.assert_array_equal(counter.trust, expected.trust)
        assert (counter.counts >= 0).all()
        assert (counter.counts <= counter.raw_counts[:, :COLUMN_COUNT]).all()
