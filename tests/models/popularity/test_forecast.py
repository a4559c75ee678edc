import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pipeline import HOUR_MS, RANDOM_ITEM_COUNT, fit_counts, make_random_ratings
from tests.support.reference_state import SCALE
from thawrec.models.popularity.decayed_counter import fit_counter
from thawrec.models.popularity.decayed_counts import (
    LIKES,
    LONG_TERM_LIKES,
    MEDIUM_TERM_LIKES,
    RATINGS,
    SHORT_TERM_LIKES,
    compute_totals,
)
from thawrec.models.popularity.forecast import MIXTURE_SIZE, compute_forecasts
from thawrec.models.popularity.forecast_tuning import COLD_PARAMETERS, PARAMETER_GRID, WARM_PARAMETERS, tune_forecast
from thawrec.models.state.edge_table import EdgeColumns

RATING_COUNT, ITEM_COUNT = 30_000, 400


def make_likes(items, users=None):
    """By default, each user has three consecutive likes."""
    indices = np.arange(len(items))
    users = indices // 3 if users is None else users
    return EdgeColumns(np.int32(users), np.int32(items), np.full(len(items), 5, np.float32), (indices + 1) * HOUR_MS)


def get_top_ten(ratings, parameter_row=COLD_PARAMETERS):
    state, ordered = fit_counter(ratings, ITEM_COUNT, SCALE)
    parameters = tune_forecast(ordered, ITEM_COUNT, cold_ratings=5)
    forecasts = compute_forecasts(state["counts"], state["totals"], np.arange(ITEM_COUNT, dtype=np.int32), parameters)
    return np.argsort(-forecasts[parameter_row])[:10]


def draw_zipf_items(count):
    """Draw from 100 items, whose probability falls with their index."""
    weights = 1 / np.arange(5, 105)
    return np.random.default_rng(0).choice(100, count, p=weights / weights.sum())


@given(st.integers(5, 400), st.integers(0, 99), st.sampled_from(list(PARAMETER_GRID)))
def test_forecast_equals_its_formula(rating_count, seed, parameters):
    fitted = fit_counts(make_random_ratings(rating_count, seed), RANDOM_ITEM_COUNT)
    counts, totals = fitted.astype(np.float64), fitted.sum(axis=0, dtype=np.float64)
    age = -np.log2(np.clip((counts[:, LONG_TERM_LIKES] + 1e-6) / (counts[:, LIKES] + 1e-6), 0.25, 1)) / 2
    lift = (counts[:, LIKES] / (totals[LIKES] / totals[RATINGS]) + 3) / (counts[:, RATINGS] + 3)
    expected_short_term = counts[:, MEDIUM_TERM_LIKES] * totals[SHORT_TERM_LIKES] / (totals[MEDIUM_TERM_LIKES] + 1e-3)
    momentum = (counts[:, SHORT_TERM_LIKES] + 2) / (expected_short_term + 2)
    factors = np.stack([1 / (age + 0.01), lift, momentum], axis=1) ** parameters[MIXTURE_SIZE:]
    expected = counts[:, :MIXTURE_SIZE] / (totals[:MIXTURE_SIZE] + 1) @ parameters[:MIXTURE_SIZE] * factors.prod(axis=1)
    items = np.arange(RANDOM_ITEM_COUNT, dtype=np.int32)
    (actual,) = compute_forecasts(fitted, compute_totals(fitted), items, parameters[None])
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)


def test_forecast_ranks_recent_items_first_when_popularity_shifts():
    newest_items = np.arange(RATING_COUNT) // 100
    items = np.maximum(newest_items - np.random.default_rng(0).geometric(0.04, RATING_COUNT), 0)
    assert get_top_ten(make_likes(items)).min() > newest_items[-1] - 25


def test_forecast_ignores_a_short_burst_when_popularity_is_stable():
    items = draw_zipf_items(RATING_COUNT)
    items[-150::6] = 399
    top_items = get_top_ten(make_likes(items))
    assert top_items[:3].tolist() == [0, 1, 2]
    assert 399 not in top_items


def test_row_order_within_one_timestamp_is_not_a_trend():
    months = np.arange(RATING_COUNT) // 6000
    items = draw_zipf_items(RATING_COUNT) + 100 * (months % 2)
    ratings = make_likes(items).take(np.lexsort((items, months)))._replace(ts=(months + 1) * 720 * HOUR_MS)
    counts = fit_counts(ratings, ITEM_COUNT)
    assert counts[:10, SHORT_TERM_LIKES].sum() > 5 * counts[90:100, SHORT_TERM_LIKES].sum()
    assert np.mean(get_top_ten(ratings) % 100 < 15) >= 0.9


def test_cold_and_warm_users_get_separate_forecasts():
    indices = np.arange(RATING_COUNT)
    is_warm = indices % 3 > 0
    ratings = make_likes(draw_zipf_items(RATING_COUNT) + 100 * is_warm, np.where(is_warm, indices % 30, 30 + indices))
    assert np.mean(get_top_ten(ratings, COLD_PARAMETERS) < 100) >= 0.9
    assert np.mean(get_top_ten(ratings, WARM_PARAMETERS) >= 100) >= 0.5


@pytest.mark.parametrize("interval_ms", [0, 1], ids=["no timestamps", "bulk import"])
def test_ratings_after_a_backfill_set_the_trend(interval_ms):
    backfilled_items = np.sort(draw_zipf_items(RATING_COUNT))[::-1]
    ratings = make_likes(np.append(backfilled_items, 100 + draw_zipf_items(RATING_COUNT // 4)))
    ratings.ts[:RATING_COUNT] = np.arange(1, RATING_COUNT + 1) * interval_ms
    assert not fit_counts(ratings, ITEM_COUNT)[:100, LONG_TERM_LIKES].any()
    assert get_top_ten(ratings).min() >= 100
