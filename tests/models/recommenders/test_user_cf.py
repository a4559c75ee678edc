import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference_state
from tests.support.reference_state import SCALE, RatingEvent, ReferenceState, apply_events
from tests.support.synthetic_data import get_lists, get_ranked_items, train_recommender
from thawrec.models.model import Model
from thawrec.models.recommenders import user_cf
from thawrec.models.settings import ModelSettings


def compute_reference_scores(reference, user, low, support_floor):
    """Equations 5.9 and 5.10 over the whole matrix."""
    users, items = (sorted({pair[column] for pair in reference.ratings}) for column in (0, 1))
    if user not in users:
        return {}
    is_rated = np.array([[(rater, item) in reference.ratings for item in items] for rater in users])
    matrix = np.array([[reference.ratings.get((rater, item), 0) for item in items] for rater in users])
    norms = np.linalg.norm(matrix, axis=1)
    cosines = matrix @ matrix[users.index(user)] / np.maximum(norms * norms[users.index(user)], 1e-30)
    cosines[users.index(user)] = 0
    scores = {}
    for item, total, weight in zip(items, cosines @ matrix, abs(cosines) @ is_rated, strict=True):
        if weight:
            shrinkage = weight / (weight + user_cf.SUPPORT_FLOOR_FRACTION * abs(cosines).sum())
            scores[item] = low + max(total / weight - low, 0) * shrinkage if support_floor else total / weight
    return scores


def shift_rating(event, shift):
    is_rating = isinstance(event, RatingEvent) and not isinstance(event.value, str)
    return event._replace(value=event.value + shift) if is_rating else event


@given(reference_state.batches, st.booleans(), st.sampled_from([0, -1, -3]))
def test_scores_equal_the_dense_equations_on_any_scale(batches, support_floor, shift):
    model = Model(ModelSettings(support_floor=support_floor), (SCALE[0] + shift, SCALE[1] + shift))
    recommender, events = (
        user_cf.UserCFRecommender(model),
        [shift_rating(event, shift) for batch in batches for event in batch],
    )
    apply_events(model, events, recommender)
    reference = ReferenceState(events)
    for user in reference.known_users:
        expected = compute_reference_scores(reference, user, model.scale[0], support_floor)
        eligible_items = {
            item
            for item in reference.available_items & set(expected)
            if (user, item) not in {*reference.ratings, *reference.seen}
        }
        for tested_recommender in (recommender, user_cf.UserCFRecommender(model)):
            scores = {item: score for item, (score, _) in get_ranked_items(tested_recommender, user).items()}
            assert scores == pytest.approx({item: expected[item] for item in eligible_items}, abs=1e-4)
        predictions = compute_reference_scores(reference, user, model.scale[0], support_floor=False)
        scores = recommender.score_items(
            int(model.store.users.find_indices([user])[0]), model.store.items.find_indices(list(predictions))
        )
        assert scores.tolist() == pytest.approx(list(predictions.values()), abs=1e-4)


@pytest.mark.parametrize(("support_floor", "expected_first"), [(True, "well liked"), (False, "obscure")])
def test_shrinkage_ranks_fifty_ratings_of_four_above_one_of_five(support_floor, expected_first):
    events = [RatingEvent(f"fan {index}", item, 4.0) for index in range(50) for item in ("shared", "well liked")]
    events += [RatingEvent("fan 0", "obscure", 5.0), RatingEvent("ann", "shared", 4.0)]
    assert (
        get_lists(train_recommender(events, strategy="user-cf", support_floor=support_floor), "ann")[0][0]
        == expected_first
    )


def test_only_the_latest_ratings_and_raters_are_read():
    def generate_co_raters(group, user_count):
        return [
            RatingEvent(f"{group} {index}", item, 5.0)
            for index in range(user_count)
            for item in ("shared", f"liked by {group}")
        ]

    history = [RatingEvent("ann", f"old {index}", 3.0) for index in range(500)] + [
        RatingEvent("bob", "old 0", 5.0),
        RatingEvent("bob", "x", 5.0),
    ]
    events = [
        *history,
        *generate_co_raters("early", 3000),
        *generate_co_raters("late", user_cf.MAX_RATER_COUNT),
        RatingEvent("ann", "shared", 5.0),
    ]
    assert list(get_ranked_items(train_recommender(events, strategy="user-cf"), "ann")) == ["liked by late"]
