import random

import numpy as np
import pytest

from tests.support.pipeline import HOUR_MS, add_timestamps, get_feature_values, get_prefix_fraction
from tests.support.reference_state import RatingEvent, apply_events
from tests.support.synthetic_data import generate_genre_events, get_lists, get_ranked_items, train_recommender


def test_a_dominant_item_does_not_flatten_the_forecasts_of_the_others():
    item_ids = ["dominant"] * 2880 + ["i0"] * 100 + ["i1"] * 50
    events = [
        RatingEvent(f"u{index}", item_id, 5.0, (index * 7919 % 3030 + 1) * HOUR_MS)
        for index, item_id in enumerate(item_ids)
    ]
    forecasts = get_feature_values(train_recommender(events), "unknown", "forecast", ["i0", "i1"])
    assert forecasts["i0"] - forecasts["i1"] > np.log(2) / 2


@pytest.mark.parametrize(("item_id", "expected_reason"), [("steady", "popular"), ("rising", "trending")])
def test_only_a_rising_item_has_the_reason_trending(item_id, expected_reason):
    item_ids = [f"i{index % 50}" if index % 5 else "steady" for index in range(6000)]
    item_ids[-900::7] = ["rising"] * len(item_ids[-900::7])
    events = [RatingEvent(f"u{index // 3}", rated_id, 5.0) for index, rated_id in enumerate(item_ids)]
    assert (
        get_ranked_items(train_recommender(add_timestamps(events, HOUR_MS)), "unknown")[item_id][1] == expected_reason
    )


@pytest.mark.parametrize("interval_ms", [0, 1, HOUR_MS], ids=["no timestamps", "bulk import", "hourly"])
def test_a_burst_lists_a_new_item_without_a_rebuild_or_training(interval_ms):
    events = add_timestamps(generate_genre_events(), interval_ms)
    recommender, now_ms = train_recommender(events), len(events) * interval_ms + 1
    assert recommender.model.item_statistics.like_counts.max() > 50
    for index in range(20):
        event = RatingEvent(f"romance fan {index}", "new item", 5.0, now_ms + index)
        apply_events(recommender.model, [event], recommender)
    assert get_ranked_items(recommender, "unknown")["new item"][1] == "trending"


@pytest.mark.parametrize("interval_ms", [0, HOUR_MS], ids=["no timestamps", "hourly"])
def test_the_most_rated_items_rank_first_when_nothing_is_liked(interval_ms):
    clicks = [RatingEvent(f"u{index}", f"rare {index}", 1.0) for index in range(600)]
    clicks += [RatingEvent(f"u{index}", f"popular {index % 10}", 1.0) for index in range(600)]
    random.Random(0).shuffle(clicks)
    (item_ids,) = get_lists(train_recommender(add_timestamps(clicks, interval_ms)), "unknown", k=10)
    assert get_prefix_fraction(item_ids, "popular") == 1
