from collections import Counter

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support import reference_state
from tests.support.evaluation_data import get_feedback_pairs, get_test_ratings, make_log
from tests.support.reference_state import InteractionEvent, LinkEvent, RatingEvent, ReferenceState
from tests.support.synthetic_data import convert_to_interactions, generate_genre_events
from thawrec.evaluation import splits
from thawrec.evaluation.splits import UserSplitter
from thawrec.stream.errors import ThawrecError


@given(reference_state.batches, st.booleans(), st.integers(0, 2))
def test_test_ratings_are_final_values_with_no_event_in_the_training_set(batches, has_no_timestamps, cold_ratings):
    events = [event._replace(ts=0) if has_no_timestamps else event for batch in batches for event in batch]
    assume(any(isinstance(event, RatingEvent) for event in events))
    final_ratings = ReferenceState(events).ratings
    for split in UserSplitter(make_log(events), cold_ratings).iter_splits():
        test_ratings = get_test_ratings(split)
        assert test_ratings.items() <= final_ratings.items()
        assert not set(test_ratings) & set(get_feedback_pairs(split.training_events))


def test_split_by_user_gives_each_user_one_fold_without_training_ratings():
    splitter, fold_counts = UserSplitter(make_log(generate_genre_events()), 5), Counter()
    for split in splitter.iter_splits():
        training_counts = Counter(split.training_events.ratings.user)
        assert Counter(training_counts[test_user.user_id] for test_user in split.test_users) == {
            0: 36,
            splits.FEW_SHOT_RATING_COUNT: 18,
            13: 36,
        }
        assert all(training_counts[test_user.user_id] + len(test_user.item_ids) == 16 for test_user in split.test_users)
        fold_counts.update(
            test_user.user_id for test_user in split.test_users if not training_counts[test_user.user_id]
        )
    assert list(fold_counts.values()) == [1] * 180


def test_undated_interactions_are_held_out_with_their_impressions():
    clicks = convert_to_interactions(generate_genre_events())
    impressions = [event._replace(type="impression") for event in clicks if isinstance(event, InteractionEvent)]
    split = next(UserSplitter(make_log(clicks + impressions), 5).iter_splits())
    training = split.training_events.interactions
    assert len(split.test_users) == 90
    assert all(test_user.is_target.all() for test_user in split.test_users)
    assert not set(get_test_ratings(split)) & set(zip(training.user, training.item, strict=True))


def test_many_users_need_fewer_folds_and_are_sampled(monkeypatch):
    monkeypatch.setattr(splits, "MAX_TEST_USERS", 10)
    (split,) = UserSplitter(make_log(generate_genre_events()), 5).iter_splits()
    assert len(split.test_users) == 30


def test_batch_without_feedback_is_an_error():
    with pytest.raises(ThawrecError, match="--ratings"):
        UserSplitter(make_log([LinkEvent("ann", "bob")]), 5)
