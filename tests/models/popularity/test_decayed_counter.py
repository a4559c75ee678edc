from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pipeline import HOUR_MS, RANDOM_ITEM_COUNT, fit_counts, make_random_ratings
from tests.support.reference_state import SCALE
from thawrec.models.popularity.counted_ratings import has_same_ratings
from thawrec.models.popularity.decayed_counter import DecayedCounter, fit_counter
from thawrec.models.popularity.decayed_counts import (
    BURST_LIKES,
    EARLY_LIKES,
    LIKES,
    NEW_ACCOUNT_LIKES,
    RATINGS,
    RAW_COLUMN_COUNT,
)
from thawrec.models.state.edge_table import EdgeColumns, EdgeTable
from thawrec.models.training.trainer import find_missed_changes

USER_COUNT, ITEM_COUNT = 6000, RANDOM_ITEM_COUNT + 1
UNRATED_ITEM = RANDOM_ITEM_COUNT
UNDECAYED_COLUMNS = [LIKES, EARLY_LIKES, RATINGS, NEW_ACCOUNT_LIKES]
DECAY_INTERVAL = 20  # half of the shortest half-life, 20,000 / 512


def compute_contribution(rating, history_length, age):
    like = max(np.clip(((rating - 1) / 4 - 0.35) / 0.45, 0, 1) ** 2, 0.001)
    decay = np.array([1, *(0.5 ** (age / (20_000 / divisor)) for divisor in (2, 8, 32, 128, 512))])
    is_new, burst_like = history_length <= 4, like * 0.5 ** (age / 20_000**0.5)
    early_like = like * (0.8 if is_new else 10 / (10 + history_length))
    return np.array([*like * decay, *early_like * decay, burst_like, 1, *like * is_new * decay, is_new * burst_like])


def make_distinct_ratings(rating_count):
    """Each user rates three distinct items."""
    indices = np.arange(rating_count, dtype=np.int32)
    return make_random_ratings(rating_count)._replace(source=indices // 3, target=indices % RANDOM_ITEM_COUNT)


def make_edges(rows):
    users, items, values, timestamps_ms = zip(*rows, strict=True)
    return EdgeColumns(np.int32(users), np.int32(items), np.float32(values), np.int64(timestamps_ms))


def create_counter(ratings):
    table = EdgeTable(USER_COUNT, ITEM_COUNT, ratings)
    return table, DecayedCounter(table, SCALE, fit_counter(table.columns, ITEM_COUNT, SCALE)[0])


def apply_in_batches(table, counter, events, batch_size):
    for start in range(0, len(events.ts), batch_size):
        changes = table.apply(events.take(slice(start, start + batch_size)))
        if len(changes.row):
            counter.apply_changes(changes)


@st.composite
def event_streams(draw, start_hour):
    """Ratings, repeats and deletions in time order. Few users and items make many events hit the same pair."""
    rng, count = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(1, 500))
    users = rng.integers(draw(st.sampled_from([1, 3, 80])), size=count, dtype=np.int32)
    values = np.float32(rng.choice([1, 3, 4, 5, 5, np.nan], count))
    items = rng.integers(ITEM_COUNT, size=count, dtype=np.int32)
    return EdgeColumns(users, items, values, (start_hour + np.arange(count)) * HOUR_MS)


@given(st.integers(5, 400), st.integers(0, 99))
def test_fit_equals_brute_force_in_any_arrival_order(rating_count, seed):
    ratings, history_lengths = make_random_ratings(rating_count, seed), Counter()
    expected = np.zeros((ITEM_COUNT, RAW_COLUMN_COUNT))
    for index, (user, item, value, _) in enumerate(zip(*ratings, strict=True)):
        history_lengths[user] += 1
        expected[item] += compute_contribution(value, history_lengths[user], rating_count - 1 - index)
    shuffled = ratings.take(np.random.default_rng(seed).permutation(rating_count))
    np.testing.assert_allclose(fit_counts(shuffled, ITEM_COUNT), expected, rtol=1e-3, atol=1e-5)


@given(event_streams(start_hour=1000), st.integers(1, 500))
def test_counts_equal_a_sum_over_the_live_ratings_for_any_batch_size(events, batch_size):
    initial = make_distinct_ratings(90)
    live = {
        (user, item): (value, index % 3 + 1, index + 1)
        for index, (user, item, value, _) in enumerate(zip(*initial, strict=True))
    }
    clock, recent_pairs = 90, {(29, 5)}  # the last rating is on the last knot
    for user, item, value, _ in zip(*events, strict=True):
        clock += (user, item) not in recent_pairs and not np.isnan(value)
        recent_pairs.add((user, item))
        live.pop((user, item), None)
        if not np.isnan(value):
            history_length = 1 + sum(other_user == user for other_user, _ in live)
            live[user, item] = value, history_length, clock - (clock - 90) % DECAY_INTERVAL
    expected, decay_position = np.zeros((ITEM_COUNT, RAW_COLUMN_COUNT)), clock - (clock - 90) % DECAY_INTERVAL
    for (_, item), (value, history_length, position) in live.items():
        expected[item] += compute_contribution(value, history_length, decay_position - position)

    table, counter = create_counter(initial)
    apply_in_batches(table, counter, events, batch_size)
    np.testing.assert_allclose(counter.raw_counts, expected, rtol=1e-3, atol=1e-4)
    recomputed = fit_counts(table.columns, ITEM_COUNT)
    np.testing.assert_allclose(counter.raw_counts[:, [LIKES, RATINGS]], recomputed[:, [LIKES, RATINGS]], atol=1e-3)


@given(event_streams(start_hour=0), st.integers(1, 500), st.sampled_from([0, HOUR_MS // 10]))
def test_deleting_all_ratings_of_some_users_subtracts_exactly_what_they_added(events, batch_size, interval_ms):
    """The events include late ones, and one without a timestamp."""
    initial = make_distinct_ratings(300)._replace(ts=np.arange(1, 301) * interval_ms)
    table, counter = create_counter(initial)
    events = events._replace(source=events.source + 1000)
    apply_in_batches(table, counter, events, batch_size)
    deletions = events._replace(value=np.full_like(events.value, np.nan), ts=events.ts + 10_000 * HOUR_MS)
    apply_in_batches(table, counter, deletions, batch_size)

    elapsed = (counter.clock - (300 if interval_ms else 0)) // DECAY_INTERVAL * DECAY_INTERVAL
    decay = compute_contribution(5, 1, elapsed) / compute_contribution(5, 1, 0)
    np.testing.assert_allclose(counter.raw_counts, fit_counts(initial, ITEM_COUNT) * decay, rtol=1e-3, atol=1e-4)


@given(event_streams(start_hour=1000), st.integers(0, 500))
def test_changes_during_a_fit_are_applied_to_its_result(events, snapshot_index):
    table = EdgeTable(USER_COUNT, ITEM_COUNT, make_distinct_ratings(90))
    table.apply(events.take(slice(snapshot_index)))
    snapshot = table.prepare_snapshot()()
    table.apply(events.take(slice(snapshot_index, None)))
    counter = DecayedCounter(table, SCALE, fit_counter(snapshot, ITEM_COUNT, SCALE)[0])
    if len((changes := find_missed_changes(snapshot, table.columns).ratings).row):
        counter.apply_changes(changes)
    expected = fit_counts(table.columns, ITEM_COUNT)
    np.testing.assert_allclose(counter.raw_counts[:, [LIKES, RATINGS]], expected[:, [LIKES, RATINGS]], atol=1e-3)


@given(event_streams(start_hour=1000), event_streams(start_hour=2000))
def test_a_restored_counter_continues_identically_without_the_tombstones(earlier, later):
    table, counter = create_counter(make_distinct_ratings(90))
    apply_in_batches(table, counter, earlier, 7)
    state, live_rows = counter.get_state(), table.prepare_snapshot()().drop_tombstones()
    # A dropped tombstone belongs to an erased user, so the later events omit those pairs.
    pair_keys = table.columns.source * ITEM_COUNT + table.columns.target
    later = later.take(~np.isin(later.source * ITEM_COUNT + later.target, pair_keys[np.isnan(table.columns.value)]))
    apply_in_batches(table, counter, later, 7)  # must not modify `state`

    restored_table = EdgeTable(USER_COUNT, ITEM_COUNT, live_rows)
    assert has_same_ratings(state, restored_table.columns)
    restored = DecayedCounter(restored_table, SCALE, state)
    apply_in_batches(restored_table, restored, later, 7)
    np.testing.assert_array_equal(restored.raw_counts, counter.raw_counts)


def test_a_state_is_not_restored_for_reordered_or_different_ratings():
    table, counter = create_counter(make_distinct_ratings(90))
    state, rows = counter.get_state(), table.columns
    assert has_same_ratings(state, rows)
    assert not has_same_ratings(state, rows.take(np.arange(90)[::-1].copy()))
    assert not has_same_ratings(state, rows._replace(value=rows.value / 2))
    assert not has_same_ratings(state, rows.take(slice(89)))
    assert not has_same_ratings(state, make_distinct_ratings(91))


@pytest.mark.parametrize("batch_size", [1, 10, 1000])
def test_a_repeated_rating_counts_once_and_ages_no_other_item(batch_size):
    (table, counter), (other_table, expected) = (create_counter(make_distinct_ratings(300)) for _ in range(2))
    repeats = make_edges([(5000, UNRATED_ITEM, 5, 400 * HOUR_MS + 10 * index) for index in range(1000)])
    apply_in_batches(table, counter, repeats, batch_size)
    apply_in_batches(other_table, expected, repeats.take(slice(1)), 1)
    np.testing.assert_array_equal(counter.raw_counts, expected.raw_counts)


def test_incremental_counts_approximate_a_fit():
    ratings = make_distinct_ratings(1200)
    table, counter = create_counter(ratings.take(slice(400)))
    apply_in_batches(table, counter, ratings.take(slice(400, None)), 1)
    expected = fit_counts(ratings, ITEM_COUNT)
    np.testing.assert_allclose(counter.raw_counts[:, UNDECAYED_COLUMNS], expected[:, UNDECAYED_COLUMNS], rtol=1e-4)
    np.testing.assert_allclose(counter.raw_counts, expected, rtol=0.3)  # decay is applied in steps


def test_a_late_rating_is_not_a_burst():
    table, counter = create_counter(make_distinct_ratings(5000))
    apply_in_batches(table, counter, make_edges([(0, UNRATED_ITEM, 5, 100 * HOUR_MS)]), 1)
    assert counter.raw_counts[UNRATED_ITEM, LIKES] == 1
    assert counter.raw_counts[UNRATED_ITEM, BURST_LIKES] < 1e-6


def test_a_timestamp_outlier_ages_no_other_rating():
    ratings = make_distinct_ratings(5100)
    initial, results = ratings.take(slice(5000)), []
    for rows in (initial, initial._replace(ts=np.append(initial.ts[:-1], 10**15))):
        table, counter = create_counter(rows)
        apply_in_batches(table, counter, ratings.take(slice(5000, None)), 10)
        results.append(counter.raw_counts)
    np.testing.assert_array_equal(*results)


def test_an_item_without_live_ratings_has_only_zeros():
    ratings = make_distinct_ratings(300)
    table, counter = create_counter(ratings)
    deleted = ratings.take(ratings.target == 2)
    apply_in_batches(table, counter, deleted._replace(value=np.full_like(deleted.value, np.nan)), 100)
    assert not counter.raw_counts[2].any()
    assert counter.raw_counts[3].all()


def test_ratings_without_timestamps_count_only_in_undecayed_columns():
    counts = fit_counts(make_random_ratings(300, interval_ms=0), RANDOM_ITEM_COUNT)
    assert counts[:, LIKES].all()
    assert not np.delete(counts, UNDECAYED_COLUMNS, axis=1).any()
