"""Synthetic events with two genres, and helpers that train and query a recommender."""

import random

from tests.support.reference_state import (
    InteractionEvent,
    ItemEvent,
    LinkEvent,
    RatingEvent,
    UserEvent,
    apply_events,
    make_model,
    rebuild_clusters,
)
from thawrec.models.ranking.ranked_lists import RankedLists
from thawrec.models.ranking.reasons import REASON_CODES
from thawrec.models.recommenders.registry import create_recommender

GENRES = ("sci-fi", "romance")
ITEMS_PER_GENRE = 25


def generate_genre_events(popular_genre=GENRES[0]):
    """Each user likes 12 items of one genre and dislikes 4 of the other. `popular_genre` has twice as many users."""
    rng, events, ratings = random.Random(0), [], []
    for genre_index, genre in enumerate(GENRES):
        user_ids = [f"{genre} fan {index}" for index in range(120 if genre == popular_genre else 60)]
        events += [
            ItemEvent(f"{genre} {index}", {"categories": [[genre, f"shelf {index % 3}"]]})
            for index in range(ITEMS_PER_GENRE)
        ]
        events += [
            UserEvent(user_id, {"attributes": {"club": genre}, "perception": [genre_index, 1 - genre_index]})
            for user_id in user_ids
        ]
        events += [
            LinkEvent(user_id, friend)
            for user_id in user_ids
            for friend in rng.sample(user_ids, 2)
            if friend != user_id
        ]
        for user_id in user_ids:
            ratings += [
                RatingEvent(user_id, f"{genre} {index}", rng.choice([4.0, 5.0]))
                for index in rng.sample(range(ITEMS_PER_GENRE), 12)
            ]
            ratings += [
                RatingEvent(user_id, f"{GENRES[1 - genre_index]} {index}", rng.choice([1.0, 2.0]))
                for index in rng.sample(range(ITEMS_PER_GENRE), 4)
            ]
    rng.shuffle(ratings)
    return events + ratings


def convert_to_interactions(events):
    """Replace each like in `events` with a click, and drop the other ratings."""
    return [
        InteractionEvent(event.user, event.item, ts=event.ts) if isinstance(event, RatingEvent) else event
        for event in events
        if not isinstance(event, RatingEvent) or event.value >= 4
    ]


def train_recommender(events, **settings):
    """Return a recommender after `events`, a rebuild and, if it is trainable, a training run."""
    model = make_model(**settings)
    recommender = create_recommender(model)
    apply_events(model, events, recommender)
    rebuild_clusters(model, recommender)
    if recommender.is_trainable:
        recommender.load_training_result(recommender.train(model.store.prepare_snapshot(for_training=True)()))
    return recommender


def get_lists(recommender, *users, k=None):
    store = recommender.model.store
    lists = recommender.recommend(store.users.find_indices(users), k)
    return [[store.items.ids[item] for item in row[:size]] for row, size in zip(lists.items, lists.size, strict=True)]


def get_ranked_items(recommender, user):
    """Return {item id: (score, reason code)} for `user`, before popular items fill the list."""
    store = recommender.model.store
    lists = RankedLists.empty(store.users.find_indices([user]), recommender.model.settings.top_k)
    recommender.rank(lists)
    columns = (column[0, : lists.size[0]].tolist() for column in (lists.items, lists.scores, lists.reasons))
    return {store.items.ids[item]: (score, REASON_CODES[reason]) for item, score, reason in zip(*columns, strict=True)}
