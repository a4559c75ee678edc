import pytest
from hypothesis import given, settings

from tests.support import reference_state
from tests.support.pipeline import MINORITY_GENRE, get_prefix_fraction
from tests.support.reference_state import LinkEvent, RatingEvent, ReferenceState, UserEvent, apply_events, make_model
from tests.support.synthetic_data import generate_genre_events, get_lists, get_ranked_items, train_recommender
from thawrec.models.recommenders.two_stage import TwoStageRecommender

MINORITY_USERS = [f"{MINORITY_GENRE} fan {index}" for index in range(3)]


@pytest.mark.parametrize(
    ("events", "expected_reasons"),
    [
        ([LinkEvent("new", user_id) for user_id in MINORITY_USERS], {"friends", "network", "cluster"}),
        ([LinkEvent(user_id, "new", mutual=False) for user_id in MINORITY_USERS], {"network"}),
        (
            [RatingEvent("new", f"{MINORITY_GENRE} {index}", 5.0) for index in range(2)],
            {"neighbours", "similar", "cluster", "category"},
        ),
        ([UserEvent("new", {"attributes": {"club": MINORITY_GENRE}})], {"attributes", "cluster"}),
        ([UserEvent("new", {"perception": [1, 0]})], {"perception", "cluster"}),
        ([UserEvent("new", {"interests": [[MINORITY_GENRE]]})], {"interests"}),
    ],
    ids=["friends", "followers", "ratings", "attributes", "perception", "interests"],
)
def test_each_input_alone_personalizes_a_list_and_gives_its_reason(events, expected_reasons):
    recommender = train_recommender(generate_genre_events())
    assert get_prefix_fraction(get_lists(recommender, "new", k=10)[0]) == 0
    apply_events(recommender.model, events, recommender)
    top_ten = list(get_ranked_items(recommender, "new").items())[:10]
    assert get_prefix_fraction([item_id for item_id, _ in top_ten]) >= 0.8
    assert {reason for _, (_, reason) in top_ten if reason != "popular"} <= expected_reasons


def test_three_friends_personalize_a_list_before_any_training():
    recommender = TwoStageRecommender(make_model())
    events = [RatingEvent(f"other {user}", f"popular {item}", 5.0) for user in range(6) for item in range(5)]
    events += [RatingEvent(f"friend {user}", f"niche {item}", 5.0) for user in range(3) for item in range(5)]
    apply_events(recommender.model, events + [LinkEvent("new", f"friend {user}") for user in range(3)], recommender)
    top_five = list(get_ranked_items(recommender, "new").items())[:5]
    assert all(item_id.startswith("niche") and reason == "friends" for item_id, (_, reason) in top_five)


def test_a_feature_without_its_inputs_is_shown_with_weight_zero():
    ratings = [event for event in generate_genre_events() if isinstance(event, RatingEvent)]
    weights = train_recommender(ratings).get_feature_weights()
    assert list(weights) == ["new", "cold", "warm"]
    assert {label for label, weight in weights["new"].items() if weight} <= {"likes", "early likes", "like share"}
    assert weights["cold"]["own taste"] > 0
    assert not any(weights["cold"][label] for label in ("friends", "attributes", "categories", "burst", "interests"))


def test_listed_scores_equal_score_items():
    recommender = train_recommender(generate_genre_events())
    store, listed = recommender.model.store, get_ranked_items(recommender, "romance fan 3")
    (user,) = store.users.find_indices(["romance fan 3"])
    scores = recommender.score_items(user, store.items.find_indices(list(listed)))
    assert scores == pytest.approx([score for score, _ in listed.values()], abs=1e-4)


@settings(max_examples=60)
@given(reference_state.batches)
def test_reasons_are_true_after_any_events(batches):
    events = [event for batch in batches for event in batch]
    recommender, reference = train_recommender(events, cold_ratings=1, clusters=2), ReferenceState(events)
    ratings, links = reference.ratings, reference.links
    for user in reference.known_users:
        profile, rated_items = reference.users.get(user, {}), {item for rater, item in ratings if rater == user}
        for item, (_, reason) in get_ranked_items(recommender, user).items():
            supporters = {rater for (rater, rated_item), value in ratings.items() if rated_item == item and value >= 4}
            categories = reference.items.get(item, {}).get("categories")
            assert {
                "friends": any((user, supporter) in links for supporter in supporters),
                "network": supporters and any(user in link for link in links),
                "neighbours": any((supporter, rated) in ratings for supporter in supporters for rated in rated_items),
                "attributes": supporters and profile.get("attributes"),
                "perception": supporters and profile.get("perception"),
                "cluster": supporters,
                "interests": categories and profile.get("interests"),
                "category": categories and rated_items,
                "similar": any(ratings[user, rated] >= 4 for rated in rated_items),
                "predicted": rated_items,
                "trending": any(rated_item == item for _, rated_item in ratings),
                "popular": True,
            }[reason], (user, item, reason)
