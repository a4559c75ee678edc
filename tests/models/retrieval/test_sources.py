import numpy as np
import pytest

from tests.support.pipeline import MINORITY_GENRE, get_feature_values, make_positive_ratings
from tests.support.reference_state import ItemEvent, LinkEvent, RatingEvent, UserEvent, apply_events
from tests.support.synthetic_data import generate_genre_events, get_lists, get_ranked_items, train_recommender


def test_popular_items_stay_candidates_beside_many_rare_likes_of_followees():
    item_ids = [f"popular {index % 10}" if index % 97 == 0 else f"i{index}" for index in range(12_000)]
    events = [RatingEvent(f"u{index // 4}", item_id, 5.0) for index, item_id in enumerate(item_ids)]
    recommender = train_recommender(events)
    apply_events(recommender.model, [LinkEvent("new", f"u{index}") for index in range(40)], recommender)
    candidates = get_feature_values(recommender, "new", "likes")
    assert {f"popular {index}" for index in range(10)} <= candidates.keys()


def test_users_with_one_rating_do_not_displace_co_raters():
    recommender = train_recommender(make_positive_ratings())
    events = [RatingEvent(user_id, f"{MINORITY_GENRE} 0", 5.0) for user_id in [*map(str, range(100)), "new"]]
    apply_events(recommender.model, events, recommender)
    assert np.count_nonzero(list(get_feature_values(recommender, "new", "co_rater_likes").values())) >= 20


def test_a_link_of_weight_zero_has_no_effect():
    recommender = train_recommender(generate_genre_events())
    links = [LinkEvent("new", f"{MINORITY_GENRE} fan {index}", 0.0) for index in range(3)]
    apply_events(recommender.model, links, recommender)
    assert get_ranked_items(recommender, "new") == get_ranked_items(recommender, "unknown")


@pytest.mark.parametrize("weight", [1e-6, 1e9])
def test_only_the_ratios_of_link_weights_matter(weight):
    recommender = train_recommender(generate_genre_events())
    for user_id, factor in (("unscaled", 1.0), ("scaled", weight)):
        links = [
            LinkEvent(user_id, f"{MINORITY_GENRE} fan {index}", factor / (index + 1), mutual=False)
            for index in range(6)
        ]
        apply_events(recommender.model, links, recommender)
    unscaled, scaled, default = get_lists(recommender, "unscaled", "scaled", "unknown")
    assert unscaled == scaled != default


def test_interests_retrieve_an_item_without_ratings():
    events = [RatingEvent(f"u{user}", f"popular {item}", 5.0) for user in range(2) for item in range(400)]
    events += [ItemEvent("unrated", {"categories": [["math"]]}), ItemEvent("popular 0", {"categories": [["pop"]]})]
    recommender = train_recommender(events)
    apply_events(recommender.model, [UserEvent("new", {"interests": [["math"]]})], recommender)
    assert get_ranked_items(recommender, "new")["unrated"][1] == "interests"
