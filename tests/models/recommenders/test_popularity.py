from collections import Counter

from hypothesis import given

from tests.support import reference_state
from tests.support.reference_state import SEEN, ItemEvent, RatingEvent, ReferenceState, apply_events
from tests.support.synthetic_data import get_lists, train_recommender


@given(reference_state.batches)
def test_items_are_sorted_by_rating_count(batches):
    recommender, events = train_recommender([], strategy="popularity"), []
    for batch in batches:
        apply_events(recommender.model, batch, recommender)
        events += batch
        reference = ReferenceState(events)
        rating_counts = Counter(item for _, item in reference.ratings)
        available_items = [item for item in recommender.model.store.items.ids if item in reference.available_items]
        assert get_lists(recommender, "unknown user") == [
            sorted(available_items, key=lambda item: -rating_counts[item])
        ]


def test_a_user_who_has_seen_all_cached_popular_items_gets_the_next_ones():
    events = [ItemEvent(f"item {index}", {}) for index in range(1000)] + [RatingEvent("bob", "item 999", 3.0)]
    events += [RatingEvent("ann", f"item {index}", SEEN if index % 2 else 4.0) for index in range(900)]
    assert get_lists(train_recommender(events, strategy="popularity", top_k=3), "ann") == [
        ["item 999", "item 900", "item 901"]
    ]
