"""Items without feedback: their similar items, their exploration, and their order among a caller's candidates."""

import numpy as np
import pytest

from tests.support.factories import make_batch, make_engine
from tests.support.reference_state import SCALE, InteractionEvent, ItemEvent, RatingEvent, UserEvent
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.publishing.requests import answer_requests
from thawrec.models.popularity.new_item_pool import MAX_AGE_MS
from thawrec.models.similarity import embedding_index
from thawrec.stream.queries.list_request import ListRequest

NOW_MS = 100 * MAX_AGE_MS
CONTENT_BY_FIELD = {
    "title": ("Haunted Mansión", "haunted mansion", "Tax Law"),
    "description": ("幽霊屋敷の物語", "古い幽霊屋敷", "税法入門"),
    "categories": ([["Horror"]], [["horror"]], [["Law"]]),
    "attributes": ({"author": "King"}, {"author": ["King", "Straub"]}, {"author": "Grisham"}),
    "embedding": ([1.0, 0.1, 0], [2.0, 0, 0], [0, 0, 1.0]),
}
"""The values of a rated item, of a new item that resembles it, and of a new item that does not."""
HORROR = {"categories": [["Horror"]]}


def create_engine(events, **settings):
    ratings = [RatingEvent(f"u{u}", f"i{i}", 5.0, NOW_MS) for u in range(40) for i in range(60) if (u + i) % 3 == 0]
    return make_engine(
        [*ratings, RatingEvent("fan", "liked", 5.0, NOW_MS), *events], **{"strategy": "blend"} | settings
    )


def create_content_events(field):
    item_ids = "liked", "match", "other"
    events = [
        ItemEvent(item, {field: value}, NOW_MS) for item, value in zip(item_ids, CONTENT_BY_FIELD[field], strict=True)
    ]
    return events[::-1]


def get_list(engine, kind, key, **options):
    return answer_requests(engine, [ListRequest(kind, key, **options)])[0]


def get_explored_items(engine, user, **options):
    result = get_list(engine, "user", user, **options)
    return [item for item, reason in zip(result["items"], result["reasons"], strict=True) if reason == "explore"]


@pytest.mark.parametrize("strategy", ["blend", "popularity"])
@pytest.mark.parametrize("field", CONTENT_BY_FIELD)
def test_new_item_has_similar_items_at_once(field, strategy):
    engine = create_engine([], strategy=strategy)
    get_list(engine, "similar", "liked")
    engine.process_batch(make_batch(create_content_events(field)))
    result = get_list(engine, "similar", "match")
    assert result["items"][0] == "liked"
    assert result["reasons"][0] in ("content", "category")
    engine.process_batch(make_batch([ItemEvent("liked", {"title": "Replaced"}, NOW_MS + 1)]))
    assert "content" not in get_list(engine, "similar", "match")["reasons"]


@pytest.mark.parametrize("field", CONTENT_BY_FIELD)
def test_new_item_reaches_the_user_whom_it_suits(field):
    engine = create_engine(create_content_events(field))
    assert "match" in get_list(engine, "user", "fan")["items"]
    assert get_list(engine, "user", "fan", candidate=["other", "match"])["items"] == ["match", "other"]
    assert get_explored_items(engine, "unknown") == []


def test_quantized_search_follows_updates(monkeypatch):
    monkeypatch.setattr(embedding_index, "MAX_EXACT_COMPONENTS", 0)
    vectors = np.random.default_rng(0).standard_normal((600, 101))
    engine = create_engine([ItemEvent(f"e{n}", {"embedding": row.tolist()}, 1) for n, row in enumerate(vectors)])
    get_list(engine, "similar", "e0")
    engine.process_batch(make_batch([ItemEvent("e1", {"embedding": (vectors[7] + 0.1).tolist()}, 2)]))
    assert get_list(engine, "similar", "e1")["items"][0] == "e7"
    assert get_list(engine, "similar", "e7")["items"][0] == "e1"


def create_horror_events(item_count, ts=NOW_MS):
    events = [ItemEvent(f"new{n}", {"title": "haunted", **HORROR}, ts) for n in range(item_count)]
    return [*events, ItemEvent("liked", {"title": "haunted"}, NOW_MS)]


def test_exploration_is_bounded_and_independent_of_event_order():
    events = create_horror_events(20)
    engine = create_engine(events)
    explored_items = get_explored_items(engine, "fan")
    assert len(explored_items) == 2
    assert get_explored_items(create_engine(events[::-1]), "fan") == explored_items
    assert (
        get_explored_items(RecommenderEngine(engine.settings, SCALE, engine.create_snapshot()), "fan") == explored_items
    )
    assert get_explored_items(create_engine(events, exploration=0), "fan") == []
    items = get_list(engine, "user", "fan", k=30)["items"]
    assert [
        item for offset in (0, 10, 20) for item in get_list(engine, "user", "fan", k=10, offset=offset)["items"]
    ] == items


def test_stated_interest_puts_a_new_item_in_the_top_ten():
    engine = create_engine([*create_horror_events(1), UserEvent("reader", {"interests": [["horror"]]}, NOW_MS)])
    assert "new0" in get_list(engine, "user", "reader", k=10)["items"]


def test_exploration_obeys_filters_and_availability():
    engine = create_engine(create_horror_events(1))
    assert get_explored_items(engine, "fan") == ["new0"]
    assert get_explored_items(engine, "fan", filter=["-category:Horror"]) == []
    assert get_explored_items(engine, "fan", exclude=["new0"]) == []
    engine.process_batch(make_batch([ItemEvent("new0", None, NOW_MS + 1)]))
    assert get_explored_items(engine, "fan") == []


@pytest.mark.parametrize(
    ("item_ts", "later_events"),
    [
        (NOW_MS, [InteractionEvent(f"v{n}", "new0", "impression", ts=NOW_MS + 1) for n in range(100)]),
        (NOW_MS, [InteractionEvent("fan", "new0", "impression", ts=NOW_MS + n * 86_400_000) for n in range(3)]),
        (NOW_MS, [RatingEvent("u0", "i1", 5.0, NOW_MS + MAX_AGE_MS)]),
        (0, [RatingEvent(f"v{n // 10}", f"i{n % 10}", 5.0, NOW_MS + 1) for n in range(10_000)]),  # 2 new items
    ],
    ids=["impressions", "own impressions", "age", "no impressions"],
)
def test_item_without_response_stops_being_explored(item_ts, later_events):
    engine = create_engine(create_horror_events(1, item_ts))
    assert get_explored_items(engine, "fan") == ["new0"]
    engine = RecommenderEngine(engine.settings, SCALE, engine.create_snapshot())
    engine.process_batch(make_batch(later_events))
    assert get_explored_items(engine, "fan") == []
