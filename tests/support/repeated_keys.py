"""A Hypothesis strategy for batches in which the same user, item or pair occurs many times."""

from hypothesis import strategies as st

from tests.support.reference_state import DELETED, SEEN, ItemEvent, RatingEvent, UserEvent, category_paths

_user_ids, _item_ids, _timestamps = st.sampled_from("ab"), st.sampled_from(["i0", "i1"]), st.integers(0, 30)
_ratings = st.builds(RatingEvent, _user_ids, _item_ids, st.sampled_from([1.0, 4.0, 5.0, SEEN, DELETED]), _timestamps)
_users = st.builds(UserEvent, _user_ids, st.sampled_from([{}, None]), _timestamps)
_items = st.builds(ItemEvent, _item_ids, st.fixed_dictionaries({"categories": category_paths}) | st.none(), _timestamps)

repeated_key_batches = st.lists(
    st.sampled_from([_ratings, _ratings, _users, _items]).flatmap(
        lambda events: st.lists(events, min_size=3, max_size=12)
    ),
    min_size=1,
    max_size=6,
)
