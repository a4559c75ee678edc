from collections import Counter

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support import reference_state
from tests.support.evaluation_data import add_timestamps, get_feedback_pairs, get_test_ratings, make_log
from tests.support.reference_state import (
    AliasEvent,
    InteractionEvent,
    ItemEvent,
    LinkEvent,
    RatingEvent,
    ReferenceState,
    UserEvent,
)
from tests.support.synthetic_data import generate_genre_events
from thawrec.evaluation import time_steps
from thawrec.evaluation.time_steps import MAX_STEP_COUNT, MAX_TARGET_ITEMS, TimeSplitter, find_cuts

CATALOG_CLICKS = [InteractionEvent("old", item, ts=1) for item in "abcdefgh"]


def split_events(events, cuts_ms=None, cold_ratings=5, seed=0):
    log = make_log(events)
    return list(TimeSplitter(log, cold_ratings, seed).iter_splits(cuts_ms or find_cuts(log)))


def get_targets(test_user):
    return {item for item, is_target in zip(test_user.item_ids, test_user.is_target, strict=True) if is_target}


@given(reference_state.batches, st.sets(st.integers(1, 12), min_size=1), st.integers(0, 2))
def test_test_ratings_are_final_values_with_no_event_in_this_or_an_earlier_step(batches, cut_seconds, cold_ratings):
    events = [event for batch in batches for event in batch]
    assume(any(isinstance(event, RatingEvent) for event in events))
    final_ratings, sent_pairs = ReferenceState(events).ratings, Counter()
    for split in split_events(events, [1000 * seconds for seconds in sorted(cut_seconds)], cold_ratings):
        sent_pairs.update(get_feedback_pairs(split.training_events) + get_feedback_pairs(split.revealed_events))
        assert get_test_ratings(split).items() <= final_ratings.items()
        assert not set(get_test_ratings(split)) & set(sent_pairs)
    assert sent_pairs <= Counter(event[:2] for event in events if isinstance(event, RatingEvent))


def test_targets_are_the_next_likes_after_a_cold_moment_or_after_the_cut():
    events = add_timestamps(generate_genre_events())
    ratings = sorted((event for event in events if isinstance(event, RatingEvent)), key=lambda event: event.ts)
    cuts_ms, sent_pairs, history_lengths = find_cuts(make_log(events)), set(), set()
    assert len(cuts_ms) == MAX_STEP_COUNT
    assert sum(rating.ts >= cuts_ms[0] for rating in ratings) == pytest.approx(0.2 * len(ratings), rel=0.01)
    for split, cut_ms, end_ms in zip(split_events(events), cuts_ms, [*cuts_ms[1:], float("inf")], strict=True):
        sent_pairs.update(get_feedback_pairs(split.training_events))
        assert sent_pairs == {rating[:2] for rating in ratings if rating.ts < cut_ms}
        revealed_pairs = get_feedback_pairs(split.revealed_events)
        sent_pairs.update(revealed_pairs)
        assert {user for user, _ in revealed_pairs} <= {test_user.user_id for test_user in split.test_users}
        for test_user in split.test_users:
            history = [rating for rating in ratings if rating.user == test_user.user_id and rating.ts < end_ms]
            length = sum(rating[:2] in sent_pairs for rating in history)
            assert length <= 5 or history[length - 1].ts < cut_ms
            likes = [rating.item for rating in history[length:] if rating.value >= 4]
            assert get_targets(test_user) == set(likes[:MAX_TARGET_ITEMS])
            history_lengths.add(length)
    assert history_lengths > set(range(6))


def test_only_the_next_five_new_likes_of_known_items_are_targets():
    events = [InteractionEvent("zoe", "a", ts=2), InteractionEvent("zoe", "c", "impression", ts=3)]
    events += [InteractionEvent("zoe", "b", "dislike", ts=10)]
    events += [InteractionEvent("zoe", item, ts=11 + index) for index, item in enumerate("azcdefgh")]
    (split,) = split_events(CATALOG_CLICKS + events, [10], cold_ratings=0)
    assert get_targets(*split.test_users) == set("cdefg")


def test_an_impression_at_the_time_of_the_last_revealed_click_does_not_disclose_a_target():
    events = [InteractionEvent("zoe", item, kind, ts=10) for item in "abcd" for kind in ("impression", "click")]
    revealed_items = set()
    for seed in range(20):
        (split,) = split_events(CATALOG_CLICKS + events, [10], seed=seed)
        items = set(split.revealed_events.interactions.item if split.revealed_events.interactions else ())
        assert get_targets(*split.test_users) == set("abcd") - items
        revealed_items |= items
    assert revealed_items == set("abcd")  # ties are shuffled


def test_an_alias_counts_as_its_account():
    events = [InteractionEvent("visitor", "a", ts=2), AliasEvent("zoe", "visitor", 30)]
    events += [InteractionEvent("zoe", "a", ts=10), InteractionEvent("visitor", "b", ts=11)]
    (split,) = split_events(CATALOG_CLICKS + events, [10])
    assert [(test_user.user_id, test_user.item_ids) for test_user in split.test_users] == [("zoe", ["b"])]
    assert split.training_events.aliases.alias == ["visitor"]


def test_new_user_reveals_only_links_and_profiles_from_before_their_first_rating():
    events = [*CATALOG_CLICKS, RatingEvent("new", "a", 5.0, 40), ItemEvent("a", None, 30)]
    events += [LinkEvent("new", "old", ts=10), LinkEvent("new", "early", ts=30), LinkEvent("late", "new", ts=50)]
    events += [UserEvent("new", {"attributes": {"age": "20"}}, 30), UserEvent("new", {"interests": [["maths"]]}, 50)]
    (split,) = split_events([*events, LinkEvent("old", "early", ts=30), UserEvent("old", {}, 30)], [20])
    assert (split.training_events.links.friend, split.revealed_events.links.user) == (["old"], ["new"])
    assert split.revealed_events.links.friend == ["early"]
    assert [(user.id, user.ts) for user in split.revealed_events.users] == [("new", 30)]
    assert split.training_events.items == split.revealed_events.items == []


@pytest.mark.parametrize("timestamp_ms", [0, 1_700_000_000_000])
def test_missing_or_equal_timestamps_have_no_cuts(timestamp_ms):
    assert find_cuts(make_log([event._replace(ts=timestamp_ms) for event in generate_genre_events()])) == []


def test_each_segment_is_sampled(monkeypatch):
    monkeypatch.setattr(time_steps, "MAX_USERS_PER_STEP", 3)
    events = [InteractionEvent(f"user {index}", item, ts=10) for index in range(50) for item in "ab"]
    (split,) = split_events(CATALOG_CLICKS + events, [10])
    assert Counter(len(test_user.item_ids) for test_user in split.test_users) == {1: 3, 2: 3}
