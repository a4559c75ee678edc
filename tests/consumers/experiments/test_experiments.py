import zlib
from hashlib import sha256

import numpy as np
import pytest

from tests.support.factories import make_batch, make_rating_grid
from tests.support.reference_state import SCALE, UserEvent
from thawrec.consumers.experiments.assignment import BUCKET_COUNT, hash_to_units
from thawrec.consumers.experiments.settings import ExperimentSettings, parse_experiment
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.consumers.processing.offline import run_idle_jobs
from thawrec.consumers.publishing.requests import answer_requests
from thawrec.consumers.publishing.serialization import serialize_lists
from thawrec.models.settings import ModelSettings
from thawrec.stream.queries.list_request import ListRequest


def create_engine(split=None, strategy="blend", snapshot=None):
    engine = RecommenderEngine(
        ModelSettings(strategy=strategy), SCALE, snapshot, None, split and parse_experiment(split)
    )
    if not snapshot:
        engine.process_batch(make_batch(make_rating_grid()))
        run_idle_jobs(engine)
    return engine


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("blend=100", "2 to 8 variants"),
        ("blend=90,popularity=5", "add up to 100, got 95"),
        ("blend=100,popularity=0", "above 0"),
        ("blend=110,popularity=-10", "STRATEGY=PERCENT"),
        ("blend=nan,popularity=10", "STRATEGY=PERCENT"),
        ("blend=90,best=10", "one of the strategies"),
    ],
)
def test_a_malformed_split_is_rejected(split, message):
    with pytest.raises(ValueError, match=message):
        ExperimentSettings(experiment=split)


def test_the_control_is_the_strategy_or_else_the_first_variant():
    assert parse_experiment("popularity=10, blend=90.0") == parse_experiment("blend=90,popularity=10")
    assert parse_experiment("trending=50,mf=50").control.name == "trending"
    assert parse_experiment("trending=50,mf=50", "mf").control.name == "mf"
    assert parse_experiment("blend=50,blend=50").split == "blend=50,blend-2=50"


def test_assignment_follows_the_documented_hash_and_is_independent_of_replicas_and_other_experiments():
    user_ids = [f"u{index}" for index in range(20_000)]
    variants, other_variants = (
        hash_to_units(parse_experiment(split), user_ids) // BUCKET_COUNT
        for split in ("popularity=10,blend=90", "blend=90,mf=10")
    )
    digests = (sha256(f"blend=90,popularity=10:{user_id}".encode()).hexdigest() for user_id in user_ids)
    assert variants.tolist() == [int(digest[:8], 16) / 2**32 >= 0.9 for digest in digests]
    replicas = np.array([zlib.crc32(user_id.encode()) % 2 for user_id in user_ids])
    for subset in (replicas == 0, replicas == 1, other_variants == 1):
        assert variants[subset].mean() == pytest.approx(0.1, abs=0.02)


def test_lists_and_queries_are_those_of_each_users_strategy():
    engine = create_engine("blend=50,popularity=50")
    references = {strategy: create_engine(strategy=strategy) for strategy in ("blend", "popularity")}
    user_ids = list(engine.store.users.ids)
    stored_lists = list(serialize_lists(engine, engine.recommender.recommend(np.arange(len(user_ids), dtype=np.int32))))
    assert {each["variant"] for each in stored_lists} == set(references)
    for options in {}, {"offset": 3, "k": 4}, {"candidate": ("i1", "i2", "i3", "i4")}:
        requests = [ListRequest("user", user_id, **options) for user_id in user_ids]
        for request, answer, stored in zip(requests, answer_requests(engine, requests), stored_lists, strict=True):
            assert answer["variant"] == stored["variant"]
            assert answer["items"] == answer_requests(references[answer["variant"]], [request])[0]["items"]
            assert options or answer["items"] == stored["items"]
    requests = [ListRequest("user", "stranger"), ListRequest("similar", "i1"), ListRequest("named", "trending")]
    for answer, expected in zip(
        *(answer_requests(each, requests) for each in (engine, references["blend"])), strict=True
    ):
        assert ("variant" in answer, answer["items"]) == (False, expected["items"])


def test_checkpoints_keep_each_trained_strategy_and_a_new_one_is_trained():
    engine = create_engine("blend=50,trending=50")
    snapshot, trained_count = engine.create_snapshot(), engine.counters.change_count_at_training
    assert trained_count
    for split in "blend=50,trending=50", "blend=80,trending=20", None:
        assert create_engine(split, snapshot=snapshot).counters.change_count_at_training == trained_count
    plain_snapshot = create_engine(snapshot=snapshot).create_snapshot()
    assert create_engine("blend=50,trending=50", snapshot=plain_snapshot).counters.change_count_at_training == 0


def test_an_erased_user_is_in_no_variant():
    engine = create_engine("tosocial=50,popularity=50")
    assert sum(engine.variant_assigner.count_users()) == 30
    engine.process_batch(make_batch([UserEvent("u1", None, 10**9)]))
    assert sum(engine.variant_assigner.count_users()) == 29
