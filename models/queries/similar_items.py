"""Ranks the items that are similar to a query's seeds, through a pipeline with fixed weights."""

from ..component import ComponentSet
from ..features.categories import CategoryFeatures
from ..features.seed_similarity import CoVisitationFeatures, SeedContentFeatures, SeedEmbeddingFeatures, TrendFeatures
from ..pipeline import Pipeline, PipelineSpec
from ..query import Query
from ..ranking.linear_ranker import LinearRanker, get_prior_weights
from ..ranking.ranked_lists import RankedLists
from ..recommenders.base import Recommender
from ..retrieval.co_visitation import CoVisitationSource
from ..retrieval.popular_items import MostRatedItemSource, PopularItemSource
from ..retrieval.similar_content import SimilarEmbeddingSource, SimilarTermSource
from ..state.store import ChangeSet


class _TrendingItemSource(PopularItemSource):
    reserved_count = 12


_STAGES = (
    PipelineSpec(
        (CoVisitationSource, SimilarTermSource, SimilarEmbeddingSource, MostRatedItemSource),
        (CoVisitationFeatures, CategoryFeatures, SeedContentFeatures),
    ),
    PipelineSpec((_TrendingItemSource,), (SeedEmbeddingFeatures, TrendFeatures)),
)
"""The first needs no training. Each of the others is used if the strategy trains its components."""

_WEIGHT_OVERRIDES = {"category_match": 0.5, "interest_match": 0.0}


class SimilarItems:
    """Creates its pipeline on first use, and shares the components of `recommender`."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender, self._model = recommender, recommender.model
        self._own_components: ComponentSet | None = None
        self._stages: tuple[Pipeline, LinearRanker] | None = None

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the components that the recommender lacks, after `change_set` was applied to the model."""
        if self._own_components:
            self._own_components.apply_changes(change_set)

    def fill_lists(self, query: Query, lists: RankedLists) -> None:
        """Write the results of `query`, in which every list has a seed, to the empty `lists`."""
        components, required_types = self._recommender.get_components(), _STAGES[0].component_types
        if not components or not set(map(type, components)).issuperset(required_types):
            components = self._own_components = self._own_components or ComponentSet(self._model, required_types, {})
        if not self._stages or self._stages[0].components is not components:
            self._stages = self._create_stages(components)
        pipeline, ranker = self._stages
        pipeline.fill_lists(query, ranker, lists)

    def _create_stages(self, components: ComponentSet) -> tuple[Pipeline, LinearRanker]:
        available_types = set(map(type, components))
        parts = [part for part in _STAGES if available_types.issuperset(part.component_types)]
        spec = PipelineSpec(
            tuple(source for part in parts for source in part.sources),
            tuple(extractor for part in parts for extractor in part.extractors),
        )
        weights = get_prior_weights(spec.features)
        for column, feature in enumerate(spec.features):
            weights[:, column] = _WEIGHT_OVERRIDES.get(feature.name, feature.prior.cold)
        return Pipeline(self._model, spec, components), LinearRanker(spec.features, weights)
