import time

import pytest
from pydantic import ValidationError

from tests.support.factories import make_batch, make_engine
from tests.support.reference_state import InteractionEvent, RatingEvent
from thawrec.consumers.retention.settings import RetentionPolicy, RetentionSettings
from thawrec.consumers.retention.watermark import Watermark

PERIOD_MS = 1000


def make_views(user_ids, ts):
    return [InteractionEvent(user, f"item-{n}", ts=ts) for user in user_ids for n in range(5)]


def create_watermark(events, **options):
    watermark = Watermark(RetentionPolicy(PERIOD_MS, **options))
    watermark.advance(make_batch(events))
    return watermark


def test_one_device_with_a_wrong_clock_does_not_advance_the_watermark():
    assert create_watermark(make_views("abc", 5000) + make_views(["visitor", "account"], 10**12)).timestamp_ms == 4000


def test_the_local_clock_bounds_the_watermark():
    watermark = create_watermark(make_views("abcdef", int(1000 * (time.time() + 86_000))))
    assert 0 < watermark.timestamp_ms <= 1000 * time.time() - PERIOD_MS


@pytest.mark.parametrize("expires_ratings", [False, True])
def test_events_below_the_watermark_are_dropped_and_counted(expires_ratings):
    watermark = create_watermark(make_views("abc", 5000), expires_ratings=expires_ratings)
    events = [InteractionEvent("a", "x", ts=3999), InteractionEvent("a", "y", ts=4000), RatingEvent("a", "z", 5, 1)]
    batch = watermark.drop_late_events(make_batch(events))
    assert batch.interactions.item == ["y"] and bool(batch.ratings) != expires_ratings
    assert watermark.late_event_count == 1 + expires_ratings


def test_a_checkpoint_without_retention_sets_the_watermark_by_its_rows():
    snapshot = make_engine(make_views("ab", 9000) + make_views("cd", 5000)).create_snapshot()
    watermark = Watermark(RetentionPolicy(PERIOD_MS))
    watermark.load_state(snapshot.watermark_state, snapshot.store)
    assert watermark.timestamp_ms == 4000


def test_nothing_expires_by_default_and_days_may_be_a_fraction():
    assert RetentionSettings().retention_policy is None
    assert RetentionSettings(retention_days=0.5).retention_policy == (43_200_000, False)


@pytest.mark.parametrize("values", [{"retention_days": 0}, {"retention_days": "nan"}, {"expire_ratings": True}])
def test_invalid_settings_are_refused(values):
    with pytest.raises(ValidationError, match=r"retention.days"):
        RetentionSettings(**values)
