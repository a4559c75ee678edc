import random

import numpy as np
import pytest

from tests.support.pipeline import MINORITY_GENRE, get_prefix_fraction, make_positive_ratings
from tests.support.reference_state import RatingEvent, UserEvent, apply_events
from tests.support.synthetic_data import generate_genre_events, get_lists, get_ranked_items, train_recommender


def test_low_ratings_demote_similar_items():
    recommender = train_recommender(generate_genre_events())
    apply_events(recommender.model, [RatingEvent("new", f"sci-fi {index}", 1.0) for index in range(2)], recommender)
    default_items, personal_items = get_lists(recommender, "unknown", "new", k=10)
    assert get_prefix_fraction(default_items, "sci-fi") == 1
    assert get_prefix_fraction(personal_items, "sci-fi") <= 0.2


@pytest.mark.parametrize("rating", [1.0, 2.0, 2.6])
def test_a_low_rating_demotes_similar_items_when_the_training_data_has_none(rating):
    recommender = train_recommender(make_positive_ratings())
    apply_events(recommender.model, [RatingEvent("new", f"{MINORITY_GENRE} 0", rating)], recommender)
    store = recommender.model.store
    similar_items, other_items = (
        store.items.find_indices([f"{genre} {index}" for index in range(1, 25)]) for genre in (MINORITY_GENRE, "sci-fi")
    )
    default_margin, personal_margin = (
        recommender.score_items(user, similar_items).mean() - recommender.score_items(user, other_items).mean()
        for user in store.users.find_indices(["unknown", "new"])
    )
    assert personal_margin < default_margin


def test_a_medium_rating_does_not_support_the_reason_similar():
    recommender = train_recommender(make_positive_ratings())
    events = [RatingEvent("new", f"{MINORITY_GENRE} 0", 3.0), RatingEvent("new", "obscure", 5.0)]
    apply_events(recommender.model, events, recommender)
    recommender.ranker.weights *= [feature.name == "history_similarity" for feature in recommender.ranker.features]
    listed = get_ranked_items(recommender, "new")
    assert get_prefix_fraction(listed) == 1
    assert "similar" not in {reason for _, reason in listed.values()}


def test_old_ratings_in_a_long_history_still_count():
    recommender = train_recommender(make_positive_ratings())
    events = [RatingEvent("new", f"{MINORITY_GENRE} {index}", 5.0) for index in range(15)]
    events += [RatingEvent("new", f"obscure {index}", 5.0) for index in range(70)]
    apply_events(recommender.model, events, recommender)
    top_ten = list(get_ranked_items(recommender, "new").items())[:10]
    assert {(item_id.split()[0], reason) for item_id, (_, reason) in top_ten} == {(MINORITY_GENRE, "predicted")}


def test_random_attributes_do_not_mask_a_predictive_one():
    rng, towns = random.Random(0), range(60)

    def make_user(user_id, town):
        random_attributes = {f"random {index}": rng.choice("abc") for index in range(30)}
        return UserEvent(user_id, {"attributes": {"town": str(town)} | random_attributes})

    events = [make_user(f"u{user}", user % 60) for user in range(1200)]
    events += [
        RatingEvent(f"u{user}", f"{user % 60}: {item}", 5.0)
        for user in range(1200)
        for item in rng.sample(range(20), 7)
    ]
    recommender = train_recommender(events)
    apply_events(recommender.model, [make_user(f"new {town}", town) for town in towns], recommender)
    lists = get_lists(recommender, *(f"new {town}" for town in towns), k=10)
    assert np.mean([get_prefix_fraction(lists[town], f"{town}:") for town in towns]) > 0.9
