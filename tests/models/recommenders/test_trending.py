import pytest

from tests.support.reference_state import InteractionEvent, RatingEvent, UserEvent, apply_events
from tests.support.synthetic_data import get_lists, get_ranked_items, train_recommender

MINUTE_MS = 60_000


def generate_ratings(interval_ms=MINUTE_MS):
    """`classic` is liked throughout and `former hit` at first. At the end, `new hit` is liked and `flop` disliked."""
    ratings = [("classic", 5.0), ("former hit", 5.0), ("former hit", 5.0)] * 3000
    ratings += [("classic", 5.0), ("new hit", 5.0), ("new hit", 5.0), *[("flop", 1.0)] * 3] * 500
    return [RatingEvent(f"user {index}", *rating, (1 + index) * interval_ms) for index, rating in enumerate(ratings)]


def get_reasons(recommender):
    return [(item, reason) for item, (_, reason) in get_ranked_items(recommender, "unknown user").items()]


def test_recent_likes_rank_first_and_only_a_rising_item_is_called_trending():
    assert get_reasons(train_recommender(generate_ratings(), strategy="trending")) == [
        ("new hit", "trending"),
        ("classic", "popular"),
        ("former hit", "popular"),
        ("flop", "popular"),
    ]


@pytest.mark.parametrize("interval_ms", [0, 1], ids=["undated", "bulk import"])
def test_without_informative_timestamps_items_rank_by_all_likes(interval_ms):
    assert get_reasons(train_recommender(generate_ratings(interval_ms), strategy="trending")) == [
        (item, "popular") for item in ("former hit", "classic", "new hit", "flop")
    ]


def test_clicks_and_erasures_change_the_order_without_training():
    recommender, users = train_recommender(generate_ratings(), strategy="trending"), [f"fan {n}" for n in range(600)]
    now_ms = 20_000 * MINUTE_MS
    apply_events(recommender.model, [InteractionEvent(user, "news", ts=now_ms) for user in users], recommender)
    assert get_reasons(recommender)[0] == ("news", "trending")
    apply_events(recommender.model, [UserEvent(user, None, now_ms) for user in users], recommender)
    assert "news" not in get_lists(recommender, "unknown user")[0]


def test_events_that_arrive_during_training_are_counted():
    recommender = train_recommender(generate_ratings(), strategy="trending")
    result = recommender.train(recommender.model.store.prepare_snapshot(for_training=True)())
    clicks = [InteractionEvent(f"fan {index}", "news", ts=20_000 * MINUTE_MS) for index in range(600)]
    apply_events(recommender.model, clicks, recommender)
    recommender.load_training_result(result)
    assert get_reasons(recommender)[0] == ("news", "trending")
