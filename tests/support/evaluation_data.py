"""Builds the inputs of an evaluation from test events, and reads its splits."""

from tests.support import factories
from tests.support.reference_state import SCALE, RatingEvent
from thawrec.evaluation.feedback_log import FeedbackLog
from thawrec.models.settings import ModelSettings


def make_sorted_batch(events):
    return factories.make_batch(sorted(events, key=lambda event: event.ts))


def make_log(events):
    return FeedbackLog(make_sorted_batch(events), SCALE, ModelSettings())


def get_feedback_pairs(batch):
    """Return the (user, item) of each rating and of each interaction that is not an impression."""
    pairs = list(zip(batch.ratings.user, batch.ratings.item, strict=True)) if batch.ratings else []
    if events := batch.interactions:
        pairs += [row[:2] for row in zip(events.user, events.item, events.type, strict=True) if row[2] != "impression"]
    return pairs


def add_timestamps(events):
    """Users arrive one after another, four minutes apart, and each rates an item every ten minutes."""
    arrival_minutes, rating_counts, timestamped_events = {}, {}, []
    for event in events:
        if isinstance(event, RatingEvent):
            rating_counts[event.user] = rating_counts.get(event.user, 0) + 1
            minute = arrival_minutes.setdefault(event.user, 4 * len(arrival_minutes)) + 10 * rating_counts[event.user]
            event = event._replace(ts=1_700_000_000_000 + 60_000 * minute)
        timestamped_events.append(event)
    return timestamped_events


def get_test_ratings(split):
    return {
        (test_user.user_id, item): float(value)
        for test_user in split.test_users
        for item, value in zip(test_user.item_ids, test_user.values, strict=True)
    }
