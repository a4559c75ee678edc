from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pipeline import get_feature_values
from tests.support.reference_state import RatingEvent, apply_events
from tests.support.synthetic_data import get_ranked_items, train_recommender
from thawrec.models.similarity import item_cooccurrence
from thawrec.models.similarity.item_cooccurrence import NEIGHBOR_COUNT, compute_cooccurrence

ITEM_COUNT = 6


def compute_shares(likes, item_count=ITEM_COUNT):
    """Return {neighbor: share} for each item, given (user, item) pairs."""
    users, items = np.array(likes, np.int32).reshape(-1, 2).T.copy()
    rows = zip(*compute_cooccurrence(users, items, item_count), strict=True)
    return [{neighbor: share for neighbor, share in zip(*row, strict=True) if share} for row in rows]


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, ITEM_COUNT - 1)), unique=True, max_size=40))
def test_shares_equal_brute_force_over_the_most_recent_likes(likes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(item_cooccurrence, "_MAX_USERS_PER_ITEM", 5)
        patch.setattr(item_cooccurrence, "_MAX_ITEMS_PER_USER", 4)
        actual = compute_shares(likes)
    for item in range(ITEM_COUNT):
        sums = Counter()
        for user in [user for user, liked_item in likes if liked_item == item][-5:]:
            history = [liked_item for other_user, liked_item in likes if other_user == user][-4:]
            sums.update({other: (len(history) + 5) ** -0.5 for other in history if other != item})
        excess = {other: weight - 1.001 * 7**-0.5 for other, weight in sums.items()}
        expected = {other: weight / (sums.total() + 10) for other, weight in excess.items() if weight > 0}
        assert actual[item] == pytest.approx(expected, abs=1e-6)


def test_a_single_user_creates_no_neighbors():
    assert not any(compute_shares([(0, 1), (0, 2), (1, 1), (2, 2)]))


def test_only_the_strongest_neighbors_are_kept():
    likes = [(other * 100 + user, item) for other in range(1, 40) for user in range(other + 1) for item in (0, other)]
    assert set(compute_shares(likes, 40)[0]) == set(range(40 - NEIGHBOR_COUNT, 40))


def test_cooccurrence_ranks_an_item_that_recent_co_raters_miss():
    """The last 500 raters of the original rated nothing else, so the new user has no useful co-raters."""
    pairs = [(f"early {user}", item_id) for user in range(300) for item_id in ("original", "sequel")]
    pairs += [(f"late {user}", "original") for user in range(500)]
    pairs += [(f"other {user}", f"popular {(user + offset) % 5}") for user in range(1000) for offset in range(2)]
    recommender = train_recommender([RatingEvent(user_id, item_id, 5.0) for user_id, item_id in pairs])
    apply_events(recommender.model, [RatingEvent("new", "original", 5.0)], recommender)
    values = get_feature_values(recommender, "new", "cooccurrence")
    assert [item_id for item_id, value in values.items() if value > 0] == ["sequel"]
    item_id, (_, reason) = next(iter(get_ranked_items(recommender, "new").items()))
    assert (item_id, reason) == ("sequel", "similar")
