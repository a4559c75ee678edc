from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reference_state import InteractionEvent, apply_events, make_model
from thawrec.models.component import ComponentSet
from thawrec.models.feedback.recent_items import get_recent_items
from thawrec.models.query import Query
from thawrec.models.retrieval.sessions import SessionSource

histories_by_user = st.dictionaries(
    st.sampled_from("abcdef"), st.lists(st.sampled_from("stuvwxyz"), min_size=1, max_size=6, unique=True), min_size=2
)


def compute_expected_shares(histories, user):
    """Return the four channels' shares by item, for histories of clicks that are within every bound."""
    weights = {item: 0.7**age for age, item in enumerate(reversed(histories[user]))}
    user_counts = {item: sum(item in history for history in histories.values()) for item in weights}
    scores = defaultdict(lambda: np.zeros(4))
    for history in (history for other, history in histories.items() if other != user):
        shared = {position: item for position, item in enumerate(history) if item in weights}
        similarity = sum(weights[item] / (user_counts[item] + 3) for item in shared.values())
        shared_weight = sum(weights[item] for item in shared.values())
        for position, item in enumerate(history):
            if shared and item not in weights:
                rules = {other: weights[history[other]] * 0.7 ** (abs(position - other) - 1) for other in shared}
                scores[item] += similarity * np.array(
                    [
                        sum(weight for other, weight in rules.items() if other < position) / shared_weight,
                        sum(weight for other, weight in rules.items() if other > position) / shared_weight,
                        1 / (len(history) + 1),
                        len(shared) ** 2 / (len(history) + 3) ** 0.5,
                    ]
                )
    totals = sum(scores.values()) + 1e-12
    return {item: channels / totals for item, channels in scores.items()}


@given(histories_by_user)
def test_shares_match_a_brute_force_computation(histories):
    model = make_model()
    events = [InteractionEvent(user, item, ts=ts) for user in histories for ts, item in enumerate(histories[user])]
    apply_events(model, events)
    source = SessionSource(model, ComponentSet(model, (), {}))
    items, shares, _ = source.retrieve(Query(model.store.users.find_indices(list(histories)), 10))
    for row, user in enumerate(histories):
        actual = {
            model.store.items.ids[item]: shares[:, row, column] for column, item in enumerate(items[row]) if item >= 0
        }
        expected = compute_expected_shares(histories, user)
        assert actual.keys() == expected.keys()
        for item, channels in expected.items():
            assert actual[item] == pytest.approx(channels, abs=1e-4)


def test_recent_items_follow_timestamps_and_omit_dislikes():
    model = make_model()
    visits = [("x", "view", 1), ("y", "view", 2), ("z", "dislike", 3), ("x", "view", 4), ("late", "view", 0)]
    apply_events(model, [InteractionEvent("a", item, type_name, ts=ts) for item, type_name, ts in visits])
    recent = get_recent_items(model.store.ratings.view, model.scale, np.zeros(1, np.int32))
    assert [model.store.items.ids[item] for item in recent.items[0] if item >= 0] == ["x", "y", "late"]
    assert recent.weights[0, :3] == pytest.approx(np.array([1, 0.7, 0.49]) / 2.19)
