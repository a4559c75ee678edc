import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference_state
from tests.support.reference_state import RatingEvent, ReferenceState, UserEvent, apply_events, make_model
from thawrec.models.model import Model
from thawrec.models.recommenders import mf
from thawrec.models.recommenders.mf import MFRecommender
from thawrec.models.settings import ModelSettings


class ReferenceImplementation:
    """The update equations on dense matrices, with the same initial factors and order of steps."""

    def __init__(self, model):
        untrained_model = Model(model.settings, model.scale)
        apply_events(
            untrained_model, [RatingEvent(f"u{index}", f"i{index}", reference_state.SEEN) for index in range(8)]
        )
        initial_state = MFRecommender(untrained_model).get_state()
        self.model, self.initial_user_factors = model, initial_state["user"].astype(float)
        self.p, self.q = self.initial_user_factors.copy(), initial_state["item"].astype(float)
        self.replay_end = self.cursor = 0

    def apply_step(self, row):
        user, item, rating, _ = (column[row] for column in self.model.store.ratings.columns)
        if not np.isnan(rating):
            p, q = self.p[user].copy(), self.q[item].copy()
            self.p[user] += 2 * mf.LEARNING_RATE * (rating - p @ q) * q
            self.q[item] += 2 * mf.LEARNING_RATE * (rating - p @ q) * p

    def apply_changes(self, change_set):
        changes = change_set.ratings
        for row in sorted(set(changes.row[changes.new != changes.old])):
            self.replay_end = max(self.replay_end, row + 1)
            self.apply_step(row)
            for _ in range(mf.MAX_REPLAY_COUNT):
                self.cursor = self.cursor + 1 if self.cursor + 1 < self.replay_end else 0
                self.apply_step(self.cursor)
        ratings = self.model.store.ratings
        for user in sorted(set(changes.source[changes.new != changes.old])):
            for row in np.resize(
                user_rows := ratings.find_rows(np.array([user])), mf.USER_REFIT_STEP_COUNT * bool(len(user_rows))
            ):
                self.apply_step(row)
        self.p[change_set.erased_users] = self.initial_user_factors[change_set.erased_users]


@given(reference_state.batches, st.sampled_from([1, 15, 20]))
def test_scores_and_lists_equal_the_dense_equations(batches, factors):
    model = make_model(support_floor=False, factors=factors, top_k=3)
    recommender, implementation = MFRecommender(model), ReferenceImplementation(model)
    for batch in batches:
        apply_events(model, batch, recommender, implementation)
    reference, items = ReferenceState([event for batch in batches for event in batch]), model.store.items.ids
    for user_id in {user for user, _ in reference.ratings}:
        user = model.store.users.ids.index(user_id)
        row = implementation.q[: len(items)] @ implementation.p[user]
        assert recommender.score_items(user, np.arange(len(items), dtype=np.int32)) == pytest.approx(row, abs=1e-3)
        eligible_scores = [
            row[items.index(item)]
            for item in reference.available_items
            if (user_id, item) not in reference.ratings | reference.seen
        ]
        lists = recommender.recommend(np.array([user], np.int32))
        assert row[lists.items[0, : lists.size[0]]] == pytest.approx(
            sorted(eligible_scores, reverse=True)[:3], abs=1e-3
        )


def generate_two_group_ratings(low, high):
    rng = np.random.default_rng(0)
    pairs = rng.permutation([(user, item) for user in range(100) for item in range(40)])[:1500]
    return [RatingEvent(f"u{user}", f"i{item}", high if user % 2 == item % 2 else low) for user, item in pairs]


def get_top_item_ids(recommender, user):
    store = recommender.model.store
    lists = recommender.recommend(np.array([store.users.ids.index(user)], np.int32))
    return [store.items.ids[item] for item in lists.items[0]]


@pytest.mark.parametrize("scale", [(1.0, 5.0), (0.0, 1.0), (-10.0, 10.0), (0.0, 1e9)])
def test_a_new_user_gets_the_items_of_their_group_on_any_scale(scale):
    model = Model(ModelSettings(top_k=5), scale)
    recommender = MFRecommender(model)
    apply_events(
        model,
        generate_two_group_ratings(*scale) + [RatingEvent("zoe", f"i{item}", scale[1]) for item in (1, 3, 5)],
        recommender,
    )
    assert all(int(item[1:]) % 2 for item in get_top_item_ids(recommender, "zoe"))


@pytest.mark.parametrize("support_floor", [True, False])
def test_rarely_rated_item_ranks_first_only_without_shrinkage(support_floor):
    model = make_model(support_floor=support_floor)
    recommender = MFRecommender(model)
    apply_events(
        model,
        [RatingEvent("u0", "obscure", 5.0), RatingEvent("u2", "obscure", 5.0), *generate_two_group_ratings(2.0, 3.0)],
        recommender,
    )
    assert (get_top_item_ids(recommender, "u4")[0] == "obscure") is not support_floor


def test_state_resumes_training_and_resets_an_erased_user():
    model, events = make_model(), generate_two_group_ratings(1.0, 5.0)
    recommender = MFRecommender(model)
    apply_events(model, events[:700], recommender)
    restored = MFRecommender(model, recommender.get_state())
    apply_events(
        model,
        [*events[700:], RatingEvent("new", "i0", reference_state.SEEN), UserEvent(events[0].user, None, 1)],
        recommender,
        restored,
    )
    np.testing.assert_equal(restored.get_state(), recommender.get_state())
    np.testing.assert_equal(recommender.get_state()["user"][0], recommender.get_state()["user"][-1])


def test_error_is_measured_before_learning():
    model, noise = make_model(), np.random.default_rng(0).choice([1.0, 5.0], 900)
    recommender = MFRecommender(model)
    for ts, values in enumerate((noise, 6 - noise)):
        apply_events(
            model,
            [RatingEvent(f"u{index // 30}", f"i{index % 30}", value, ts) for index, value in enumerate(values)],
            recommender,
        )
        assert recommender.prequential_error.rmse > 2  # the standard deviation of the noise, which is unpredictable
