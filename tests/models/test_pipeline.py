"""A source or a feature is added by one class and one registration, without a change of the checkpoint format."""

import random

import numpy as np
import pytest

from tests.support.pipeline import get_feature_values
from tests.support.reference_state import ItemEvent, RatingEvent, apply_events, make_model
from tests.support.synthetic_data import generate_genre_events, get_lists, get_ranked_items, train_recommender
from thawrec.models.component import Component
from thawrec.models.features.extractor import FeatureExtractor
from thawrec.models.features.feature import Feature, Prior
from thawrec.models.numeric.sparse_accumulator import SparseAccumulator, get_or_insert
from thawrec.models.pipeline import PipelineSpec
from thawrec.models.query import Query
from thawrec.models.ranking.reasons import Reason
from thawrec.models.ranking.reranker import RerankingStep
from thawrec.models.recommenders.two_stage import TwoStageRecommender
from thawrec.models.registry import RATING_PIPELINE
from thawrec.models.retrieval.neighborhoods import NeighborGroup, add_group
from thawrec.models.retrieval.source import ItemSource, NeighborSource


class ItemCount(Component):
    name = "item_count"
    trained_keys = ("count",)

    def __init__(self, model, state):
        super().__init__(model, state)
        self.count = int(state["count"])

    @classmethod
    def fit(cls, data):
        return {"count": np.array(data.item_count)}

    def get_state(self):
        return {"count": np.array(self.count)}


class NewestItemSource(ItemSource):
    name = "newest"
    quota = reserved_count = 2
    required_components = (ItemCount,)

    def retrieve(self, query):
        return np.arange(self.components[ItemCount].count, dtype=np.int32)[None, ::-1], 0.01


class NewnessFeatures(FeatureExtractor):
    features = (Feature("is_new", "is new", Reason.POPULAR, Prior(9, 8, 7)),)
    required_components = (ItemCount,)

    def extract(self, batch, values):
        values[0] = batch.candidates.items >= self.components[ItemCount].count - 3


class ParityFeatures(FeatureExtractor):
    features = (Feature("same_parity", "same parity", Reason.PREDICTED, Prior(0, 0, 0)),)

    def extract(self, batch, values):
        values[0] = batch.candidates.items % 2 == batch.query.users[:, None] % 2


class ModuloSource(NeighborSource):
    """Group `n` has the users whose index is `n` modulo 40."""

    name = "modulo"
    quota = 4000
    groups = tuple(NeighborGroup(f"modulo_{remainder}", 1) for remainder in range(40))

    def find_neighbors(self, query, writer):
        members = SparseAccumulator.empty(self.quota)
        for row in range(len(query.users)):
            for group in range(len(self.groups)):
                for user in range(group, len(self.model.store.users), len(self.groups)):
                    members.sums[0, get_or_insert(members, user)] = 1
                add_group(writer, row, group, members)


class ReversalStep(RerankingStep):
    def reorder_candidates(self, batch, order):
        for columns, size in zip(order.columns, order.sizes, strict=True):
            columns[:size] = columns[:size][::-1]


def extend_pipeline(sources=(), extractors=(), reranking_steps=()):
    return PipelineSpec(
        (*RATING_PIPELINE.sources, *sources),
        (*RATING_PIPELINE.extractors, *extractors),
        reranking_steps=reranking_steps,
    )


def test_a_reranking_step_changes_the_order_and_scores_stay_descending():
    events = [RatingEvent(f"u{user}", f"item {item}", 5.0) for item in range(3) for user in range(3 - item)]
    model = train_recommender(events).model
    ranked = get_ranked_items(TwoStageRecommender(model, spec=extend_pipeline(reranking_steps=[ReversalStep])), "new")
    scores = [score for score, _ in ranked.values()]
    assert list(ranked) == ["item 2", "item 1", "item 0"]
    assert scores == sorted(scores, reverse=True)


def test_a_new_source_and_feature_work_with_an_older_state():
    events = [RatingEvent(f"u{user}", f"popular {item}", 5.0) for user in range(2) for item in range(400)]
    original = train_recommender(events + [ItemEvent(f"unrated {index}", {}) for index in range(3)])
    assert not any(item_id.startswith("unrated") for item_id in get_feature_values(original, "unknown", "likes"))

    spec = extend_pipeline([NewestItemSource], [NewnessFeatures])
    extended = TwoStageRecommender(original.model, original.get_state(), spec)

    expected_weights = original.get_feature_weights()
    for label, prior in {"new": 9, "cold": 8, "warm": 7}.items():
        expected_weights[label]["is new"] = prior
    assert extended.get_feature_weights() == expected_weights
    assert get_lists(extended, "unknown", k=3) == [["unrated 1", "unrated 2", "popular 0"]]  # the quota is 2


def test_a_stored_component_is_restored_and_training_replaces_it():
    model, spec = make_model(), extend_pipeline([NewestItemSource])
    apply_events(model, [ItemEvent("first", {})])
    state = TwoStageRecommender(model, spec=spec).get_state()
    apply_events(model, [ItemEvent("second", {})])
    restored = TwoStageRecommender(model, state, spec)
    assert restored.pipeline.components[ItemCount].count == 1
    restored.load_training_result(restored.train(model.store.create_snapshot()))
    assert restored.pipeline.components[ItemCount].count == 2


def test_the_state_of_removed_stages_is_dropped_and_weights_are_matched_by_name():
    original = train_recommender(generate_genre_events())
    reordered = PipelineSpec(RATING_PIPELINE.sources, (NewnessFeatures, *RATING_PIPELINE.extractors[::-1]))
    extended_state = TwoStageRecommender(original.model, original.get_state(), reordered).get_state()
    restored = TwoStageRecommender(original.model, extended_state)
    np.testing.assert_equal(restored.get_state(), original.get_state())
    assert get_ranked_items(restored, "romance fan 0") == get_ranked_items(original, "romance fan 0")


def test_training_learns_the_weight_of_a_new_feature():
    rng, model = random.Random(0), make_model()
    recommender = TwoStageRecommender(model, spec=extend_pipeline(extractors=[ParityFeatures]))
    events = [
        RatingEvent(f"u{user}", str(item), 5.0) for user in range(400) for item in rng.sample(range(user % 2, 60, 2), 4)
    ]
    apply_events(model, [ItemEvent(str(item), {}) for item in range(60)] + events, recommender)
    recommender.load_training_result(recommender.train(model.store.create_snapshot()))
    assert recommender.get_feature_weights()["new"]["same parity"] > 1


def test_retrieval_handles_many_groups_neighbors_and_ratings():
    """There are 49 groups, 4,000 neighbors and 80,000 ratings: more than a SIMD vector, uint8 and uint16 can index."""
    model = make_model()
    events = [RatingEvent(f"u{user}", f"{user % 40}-{item}", 5.0) for user in range(4000) for item in range(20)]
    apply_events(model, events)
    recommender = TwoStageRecommender(model, spec=extend_pipeline([ModuloSource]))
    (batch,) = recommender.pipeline.iter_feature_batches(Query(model.store.users.find_indices(["unknown"]), k=400))
    candidates = batch.candidates
    assert candidates.neighborhoods.counts.tolist() == [4000]
    item_groups = np.array([int(model.store.items.ids[item].split("-")[0]) for item in candidates.items[0]])
    expected_share = (100 / 5) / (100 * 20 / 5 + 10)  # each like has the weight 1 / √(20 + 5)
    for remainder, group in enumerate(ModuloSource.groups):
        is_in_group, index = item_groups == remainder, candidates.group_indices[group]
        assert is_in_group.sum() == 20
        assert candidates.group_shares[index, 0] == pytest.approx(is_in_group * expected_share, rel=1e-4)
        assert candidates.is_liked_in_group[index, 0].tolist() == is_in_group.tolist()


def test_a_duplicate_name_is_refused():
    with pytest.raises(ValueError, match="feature names must be unique, got 'is_new' more than once"):
        extend_pipeline(extractors=[NewnessFeatures, NewnessFeatures])
