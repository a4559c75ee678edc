"""Following a user must not disclose what that user liked, by a reason or by the list."""

import pytest

from tests.support.pipeline import get_feature_values
from tests.support.reference_state import LinkEvent, RatingEvent, apply_events
from tests.support.synthetic_data import generate_genre_events, get_ranked_items, train_recommender
from thawrec.models.retrieval.privacy import MIN_ANONYMOUS_NEIGHBORS, MIN_ANONYMOUS_SUPPORTERS

SOCIAL_FEATURES = "followee_likes", "follower_likes", "two_hop_likes"


def make_recommender(user_ids, supporter_count, links):
    """Each of `user_ids` likes an item of their own, and the first `supporter_count` also like "private"."""
    recommender = train_recommender(generate_genre_events())
    ratings = [RatingEvent(user_id, f"only {user_id}", 5.0) for user_id in user_ids]
    ratings += [RatingEvent(user_id, "private", 5.0) for user_id in user_ids[:supporter_count]]
    apply_events(recommender.model, ratings + links, recommender)
    return recommender


def get_socially_scored_items(recommender):
    return {
        item_id
        for feature_name in SOCIAL_FEATURES
        for item_id, value in get_feature_values(recommender, "stranger", feature_name).items()
        if value
    }


def link_directly(user_ids):
    return [LinkEvent("stranger", user_id, mutual=False) for user_id in user_ids]


def link_indirectly(user_ids):
    return [LinkEvent("stranger", "intermediary"), *(LinkEvent("intermediary", user_id) for user_id in user_ids)]


@pytest.mark.parametrize("make_links", [link_directly, link_indirectly])
@pytest.mark.parametrize("user_count", [1, MIN_ANONYMOUS_NEIGHBORS - 1])
def test_a_few_anonymous_neighbors_have_no_effect_even_if_they_all_agree(make_links, user_count):
    user_ids = [f"u{index}" for index in range(user_count)]
    recommender = make_recommender(user_ids, user_count, make_links(user_ids))
    listed = get_ranked_items(recommender, "stranger")
    assert not get_socially_scored_items(recommender)
    assert "private" not in listed
    assert not {reason for _, reason in listed.values()} & {"friends", "network", "cluster"}


def test_a_list_does_not_depend_on_the_ratings_of_a_single_followee():
    recommender = train_recommender(generate_genre_events())
    links = [LinkEvent(genre, f"{genre} user", mutual=False) for genre in ("sci-fi", "romance")]
    ratings = [
        RatingEvent(f"{genre} user", f"{genre} {item}", 5.0) for genre in ("sci-fi", "romance") for item in range(10)
    ]
    apply_events(recommender.model, ratings + links, recommender)
    assert get_ranked_items(recommender, "sci-fi") == get_ranked_items(recommender, "romance")


@pytest.mark.parametrize(("make_links", "reason"), [(link_directly, "friends"), (link_indirectly, "network")])
def test_anonymous_neighbors_count_only_for_items_with_enough_supporters(make_links, reason):
    user_ids = [f"u{index}" for index in range(MIN_ANONYMOUS_NEIGHBORS)]
    too_few = make_recommender(user_ids, MIN_ANONYMOUS_SUPPORTERS - 1, make_links(user_ids))
    assert not get_socially_scored_items(too_few)
    enough = make_recommender(user_ids, MIN_ANONYMOUS_SUPPORTERS, make_links(user_ids))
    assert get_socially_scored_items(enough) == {"private"}
    enough.ranker.weights[:] = [feature.name in SOCIAL_FEATURES for feature in enough.ranker.features]
    first_item_id, (_, first_reason) = next(iter(get_ranked_items(enough, "stranger").items()))
    assert (first_item_id, first_reason) == ("private", reason)


def test_a_friend_does_not_count_as_a_supporter_among_the_anonymous_followees():
    user_ids = ["friend", *(f"u{index}" for index in range(MIN_ANONYMOUS_NEIGHBORS))]
    links = [LinkEvent("stranger", "friend"), *link_directly(user_ids[1:])]
    values = get_feature_values(
        make_recommender(user_ids, MIN_ANONYMOUS_SUPPORTERS, links), "stranger", "followee_likes"
    )
    assert values["private"] == values["only friend"] > 0


@pytest.mark.parametrize("link", [LinkEvent("stranger", "u0"), LinkEvent("u0", "stranger", mutual=False)])
def test_a_neighbor_who_follows_the_user_counts_individually(link):
    assert get_socially_scored_items(make_recommender(["u0"], 1, [link])) == {"private", "only u0"}
