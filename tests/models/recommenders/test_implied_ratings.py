"""The strategies and the shared models on clicks alone, where every implied rating has the same value."""

import random
from collections import Counter

import numpy as np
import pytest

from tests.support.factories import make_batch
from tests.support.reference_state import SCALE, InteractionEvent, ItemEvent, RatingEvent, apply_events, make_model
from tests.support.synthetic_data import generate_genre_events, get_lists
from thawrec.consumers.processing.offline import run_offline
from thawrec.models.model import Model
from thawrec.models.settings import ModelSettings
from thawrec.models.state.interaction_table import OCCASION_MS

GENRE_COUNT, ITEMS_PER_GENRE, USER_COUNT = 4, 40, 600


def generate_clicks():
    """Ids start with their genre. Each user clicks 12 items, of which about one in ten is of a random genre."""
    rng, weights = random.Random(0), [1 / (5 + rank) for rank in range(ITEMS_PER_GENRE)]
    clicks = [
        (
            f"{user % GENRE_COUNT} user {user}",
            f"{(user if rng.random() < 0.9 else rng.getrandbits(8)) % GENRE_COUNT} {item}",
        )
        for user in range(USER_COUNT)
        for item in rng.choices(range(ITEMS_PER_GENRE), weights, k=12)
    ]
    rng.shuffle(clicks)
    items = [ItemEvent(item, {"categories": [[item[0]]]}) for item in sorted({item for _, item in clicks})]
    return items + [InteractionEvent(*click, ts=60_000 * (1 + index)) for index, click in enumerate(clicks)]


def train_engine(**settings):
    return run_offline(ModelSettings(clusters=GENRE_COUNT, **settings), SCALE, make_batch(generate_clicks()))


def compute_genre_precision(recommender, users):
    lists = get_lists(recommender, *users, k=10)
    return np.mean([item[0] == user[0] for user, items in zip(users, lists, strict=True) for item in items])


@pytest.mark.parametrize("recommend_again", [[], ["click"]])
@pytest.mark.parametrize("strategy", ["blend", "tosocial", "mf", "user-cf", "taxonomy"])
def test_lists_are_within_the_genre_of_the_clicks(strategy, recommend_again):
    """An unpersonalized list has a precision of about 1 / GENRE_COUNT."""
    engine = train_engine(strategy=strategy, recommend_again=recommend_again)
    warm_users, cold_users = list(engine.store.users.ids), [f"{genre} new user" for genre in range(GENRE_COUNT)]
    clicks = [InteractionEvent(user, f"{user[0]} {item}", ts=10**9) for user in cold_users for item in (3, 8, 13)]
    engine.process_batch(make_batch(clicks))
    assert compute_genre_precision(engine.recommender, warm_users) > 0.8
    assert compute_genre_precision(engine.recommender, cold_users) > 0.7


@pytest.mark.parametrize("strategy", ["blend", "tosocial"])
def test_clusters_recover_the_genres_and_the_consensus_prefers_them(strategy):
    engine = train_engine(strategy=strategy)
    store, clusters = engine.store, engine.model.clustering.clusters
    user_genres = np.array([user[0] for user in store.users.ids])
    assert len(clusters.sizes) == GENRE_COUNT
    for cluster, size in enumerate(clusters.sizes):
        ((genre, member_count),) = Counter(user_genres[clusters.labels[: len(user_genres)] == cluster]).most_common(1)
        assert member_count > 0.9 * size
        assert {store.items.ids[item][0] for item in np.argsort(-clusters.get_consensus(cluster))[:10]} == {genre}


def test_no_item_factor_diverges_on_the_first_equal_clicks():
    model = make_model()
    apply_events(model, generate_clicks())
    assert np.abs(model.factors.current.item).max() < 3


def test_diff_grows_with_clicks_and_triggers_rebuilds():
    rebuilds = [
        rebuild for rebuild in train_engine(strategy="tosocial").history.rebuilds if rebuild.cause == "threshold"
    ]
    assert len(rebuilds) > 5
    assert rebuilds[-1].diff_before > 10 * rebuilds[0].diff_before


def test_a_model_of_a_training_snapshot_samples_the_same_negatives():
    model = make_model()
    apply_events(model, generate_clicks())
    refitted = Model(model.settings, SCALE, model.store.prepare_snapshot(for_training=True)())
    np.testing.assert_array_equal(refitted.factors.current.user[:USER_COUNT], model.factors.current.user[:USER_COUNT])


def test_explicit_ratings_beside_interactions_have_no_negatives():
    ratings = [event for event in generate_genre_events() if isinstance(event, RatingEvent)]
    plain_model, mixed_model = make_model(), make_model()
    apply_events(plain_model, ratings)
    apply_events(mixed_model, [InteractionEvent(*ratings[0][:2], deleted=True), *ratings])
    assert len(mixed_model.store.feedback.implied_values)
    user_count = len(plain_model.store.users)
    np.testing.assert_array_equal(*(model.factors.current.user[:user_count] for model in (plain_model, mixed_model)))


@pytest.mark.parametrize("scale", [(0, 1), (0, 5), (0.5, 5), (1, 5), (0, 10), (1, 10), (-10, 10), (0, 100), (1, 100)])
def test_no_rating_with_two_decimals_is_taken_for_an_implied_one(scale):
    model = Model(ModelSettings(), scale)
    apply_events(
        model, [InteractionEvent("zoe", "tent", type_name) for type_name in model.settings.interaction_weights]
    )
    ratings = (np.arange(100 * scale[0], 100 * scale[1] + 1) / 100).astype(np.float32)
    assert not np.isin(ratings, model.store.feedback.implied_values).any()


def test_implied_values_include_every_type_and_number_of_occasions():
    model = make_model(interaction_type=["scroll=0.3"])
    events = [
        InteractionEvent(type_name, f"item {occasion_count}", type_name, ts=occasion * OCCASION_MS)
        for type_name in ("scroll", "view", "click", "play", "like", "purchase")
        for occasion_count in range(1, 12)
        for occasion in range(occasion_count)
    ]
    apply_events(model, events)
    assert np.isin(model.store.ratings.columns.value, model.store.feedback.implied_values).all()
