import random

import numpy as np
import pytest

from tests.support.reference_state import (
    SCALE,
    AliasEvent,
    InteractionEvent,
    ItemEvent,
    RatingEvent,
    UserEvent,
    apply_events,
)
from tests.support.synthetic_data import get_lists, get_ranked_items, train_recommender
from thawrec.models.model import Model
from thawrec.models.recommenders.registry import create_recommender
from thawrec.models.registry import INTERACTION_PIPELINE
from thawrec.models.training.next_item_examples import iter_next_item_examples
from thawrec.models.training.splits import TrainingSample

MINUTE_MS = 60_000
NOW_MS = 10_000 * MINUTE_MS
EPISODE_COUNT = 60


def generate_sessions(session_count=600):
    """Each visitor watches four consecutive episodes of a circular series."""
    rng = random.Random(0)
    starts = [rng.randrange(EPISODE_COUNT) for _ in range(session_count)]
    return [
        InteractionEvent(
            f"visitor {index}", f"episode {(start + step) % EPISODE_COUNT}", ts=(4 * index + step) * MINUTE_MS
        )
        for index, start in enumerate(starts)
        for step in range(4)
    ]


def send(recommender, *events):
    apply_events(recommender.model, events, recommender)


def test_the_next_item_of_a_sequence_ranks_first_after_each_click():
    recommender = train_recommender(generate_sessions())
    for step, episode in enumerate((7, 40)):
        send(recommender, InteractionEvent("zoe", f"episode {episode}", ts=NOW_MS + step))
        assert get_lists(recommender, "zoe")[0][0] == f"episode {episode + 1}"


def test_co_visitation_follows_events_without_training_and_ends_with_an_erasure():
    recommender = train_recommender(generate_sessions())
    send(recommender, InteractionEvent("zoe", "tent", ts=NOW_MS))
    send(recommender, *(InteractionEvent(user, item, ts=NOW_MS) for user in "abc" for item in ("tent", "stove")))
    assert get_lists(recommender, "zoe")[0][0] == "stove"
    send(recommender, *(UserEvent(user, None, NOW_MS) for user in "abc"))
    assert "stove" not in get_lists(recommender, "zoe")[0]


@pytest.mark.parametrize(
    ("fields", "reason"), [({"categories": [["Camping"]]}, "category"), ({"title": "Camping STOVE"}, "title")]
)
def test_content_reaches_an_item_without_co_visitation(fields, reason):
    events = [ItemEvent("stove", fields), ItemEvent("tent", {"categories": [["Camping"]], "title": "A camping tent"})]
    events += [InteractionEvent("a", "stove", ts=1), InteractionEvent("zoe", "tent", ts=NOW_MS)]
    recommender = train_recommender(generate_sessions() + events, top_k=EPISODE_COUNT + 1)
    assert get_ranked_items(recommender, "zoe")["stove"][1] == reason


@pytest.mark.parametrize("viewer", ["zoe", "alias of zoe"])
def test_impressions_without_a_click_rotate_a_list(viewer):
    recommender = train_recommender([*generate_sessions(), UserEvent("zoe", {}), UserEvent("fred", {})])
    (shown,) = get_lists(recommender, "zoe", k=3)
    send(recommender, *(InteractionEvent(viewer, item, "impression", ts=NOW_MS) for item in shown))
    send(recommender, AliasEvent("zoe", "alias of zoe", NOW_MS))
    rotated, other_list = get_lists(recommender, "zoe", "fred", k=3)
    assert not set(rotated) & set(shown)
    assert set(other_list) & set(shown)


def test_an_item_that_everyone_ignores_falls():
    recommender = train_recommender(generate_sessions())
    first = get_lists(recommender, "unknown")[0][0]
    send(recommender, *(InteractionEvent(f"viewer {index}", first, "impression", ts=NOW_MS) for index in range(2000)))
    assert get_lists(recommender, "unknown")[0][0] != first


def test_only_repeatable_types_are_recommended_again():
    events = [InteractionEvent("zoe", "episode 7", "view", ts=NOW_MS), InteractionEvent("zoe", "episode 8", ts=NOW_MS)]
    (items,) = get_lists(train_recommender(generate_sessions() + events, recommend_again=["view"]), "zoe")
    assert "episode 7" in items
    assert "episode 8" not in items


def test_the_first_interaction_adds_stages_that_survive_a_restart():
    recommender = train_recommender(
        [RatingEvent(event.user, event.item, 5.0, event.ts) for event in generate_sessions()]
    )
    weights = recommender.get_feature_weights()["cold"]
    send(recommender, InteractionEvent("zoe", "episode 7", ts=NOW_MS))
    assert recommender.get_feature_weights()["cold"].items() > weights.items()

    model = recommender.model
    restored_model = Model(model.settings, SCALE, model.store.create_snapshot(), model.prepare_state()())
    restored = create_recommender(restored_model, recommender.get_state())
    assert get_lists(restored, "zoe", k=5) == get_lists(recommender, "zoe", k=5)


def test_training_features_do_not_depend_on_later_events():
    model = train_recommender(generate_sessions(), strategy="popularity").model
    sample = TrainingSample.from_snapshot(model.store.prepare_snapshot(for_training=True)(), 0)
    ratings = sample.snapshot.ratings
    is_later = np.arange(len(ratings.ts)) >= 0.9 * len(ratings.ts)
    altered = ratings._replace(target=np.where(is_later, (ratings.target + 1) % EPISODE_COUNT, ratings.target))
    first_steps = [
        next(iter_next_item_examples(model.settings, SCALE, INTERACTION_PIPELINE, current))
        for current in (sample, sample._replace(snapshot=sample.snapshot._replace(ratings=altered)))
    ]
    assert first_steps[0].values.any()
    np.testing.assert_array_equal(first_steps[0].values, first_steps[1].values)
