import numpy as np
import pytest
from hypothesis import given

from tests.support import reference_state
from tests.support.pipeline import HOUR_MS, add_timestamps
from tests.support.reference_state import RatingEvent, UserEvent, apply_events, make_model
from tests.support.synthetic_data import generate_genre_events, get_ranked_items, train_recommender
from thawrec.models.numeric.arrays import NO_INDICES
from thawrec.models.popularity.decayed_counts import LIKES, RATINGS
from thawrec.models.popularity.popularity_model import PopularityModel
from thawrec.models.query import Query
from thawrec.models.recommenders.two_stage import TwoStageRecommender


def get_popularity(recommender):
    popularity = recommender.pipeline.components[PopularityModel]
    popularity.prepare_query(Query(NO_INDICES, 1))
    return popularity


@given(reference_state.batches)
def test_incremental_statistics_equal_a_recomputation_after_any_events(batches):
    model = make_model()
    recommender, store, statistics = TwoStageRecommender(model), model.store, model.item_statistics
    for batch in batches:
        apply_events(model, batch, recommender)
        actual, expected = get_popularity(recommender), get_popularity(TwoStageRecommender(model))
        item_count, ratings = len(store.items), store.ratings.columns.drop_tombstones()
        np.testing.assert_allclose(
            actual.counter.raw_counts[:item_count, [LIKES, RATINGS]],
            expected.counter.raw_counts[:item_count, [LIKES, RATINGS]],
            atol=1e-5,
        )
        np.testing.assert_allclose(actual.counter.raw_totals, actual.counter.raw_counts.sum(axis=0), atol=1e-4)

        is_available = store.is_available(np.arange(item_count, dtype=np.int32))
        rating_counts = np.bincount(ratings.target, minlength=item_count)
        like_counts = np.bincount(ratings.target[ratings.value >= 4], minlength=item_count)
        assert statistics.is_available[:item_count].tolist() == is_available.tolist()
        assert statistics.like_counts[:item_count].tolist() == like_counts.tolist()
        by_rating_count = sorted(np.flatnonzero(is_available).tolist(), key=lambda item: -rating_counts[item])
        assert statistics.get_popular_items().tolist() == by_rating_count
        assert sorted(actual.popular_items.tolist()) == sorted(by_rating_count)


@pytest.mark.parametrize("interval_ms", [0, HOUR_MS], ids=["no timestamps", "hourly"])
def test_one_account_cannot_promote_an_item_by_repeating_a_rating(interval_ms):
    events = add_timestamps([*generate_genre_events(), RatingEvent("other", "obscure", 3.0)], interval_ms)
    recommender, now_ms = train_recommender(events), (len(events) + 1) * HOUR_MS
    (item,) = recommender.model.store.items.find_indices(["obscure"])
    counts_before = get_popularity(recommender).counter.raw_counts[item].copy()

    repeats = [RatingEvent("spammer", "obscure", 5.0, now_ms + 10 * index) for index in range(100)]
    apply_events(recommender.model, repeats, recommender)
    single_rating = train_recommender(events)
    apply_events(single_rating.model, repeats[:1], single_rating)
    assert get_ranked_items(recommender, "unknown") == {
        item_id: (pytest.approx(score, abs=0.05), reason)
        for item_id, (score, reason) in get_ranked_items(single_rating, "unknown").items()
    }

    apply_events(recommender.model, [UserEvent("spammer", None, now_ms + HOUR_MS)], recommender)
    np.testing.assert_allclose(get_popularity(recommender).counter.raw_counts[item], counts_before, atol=1e-6)
