"""The features of a list of similar items. Their priors are the weights, since that ranker is not trained."""

import numpy as np

from ..component import ComponentSet
from ..feedback.seeds import get_seed_items
from ..model import Model
from ..numeric.arrays import Float32Array
from ..popularity.popularity_model import PopularityModel
from ..popularity.trend_scores import compute_trend_scores
from ..ranking.reasons import Reason
from ..retrieval.co_visitation import CoVisitationSource
from ..similarity.item_content import ContentComparator, ItemContent
from ..similarity.item_embeddings import ItemEmbeddings
from .extractor import FeatureBatch, FeatureExtractor, ListedItems
from .feature import Feature, Prior
from .recent_history import scale_shares

_TREND_SCALE = 1000
_COLD_SEED_BOOST, _HALF_BOOST_RATING_COUNT = 3, 8
_MIN_CONTENT_SIMILARITY = 0.05
"""Less than this is no reason: common words alone reach it."""


def _declare_feature(name: str, reason: Reason, weight: float) -> Feature:
    return Feature(name, name.replace("_", " "), reason, Prior(weight, weight, weight))


class CoVisitationFeatures(FeatureExtractor):
    """The channels of `CoVisitationSource`, in order, then the rating count, which breaks near ties."""

    features = (
        _declare_feature("following_items", Reason.SIMILAR, 0.2),
        _declare_feature("nearby_items", Reason.SIMILAR, 1.2),
        _declare_feature("rating_count", Reason.POPULAR, 0.02),
    )

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        batch.candidates.copy_source_scores(CoVisitationSource, values[:2])
        batch.is_supported[Reason.SIMILAR] |= values[1] > 0
        scale_shares(values[:2])
        if len(self.model.store.items):
            np.log1p(self.model.item_statistics.rating_counts[batch.candidates.items], out=values[2])

    def find_causes(self, batch: FeatureBatch, listed: ListedItems) -> None:
        listed.copy_source_causes(batch.candidates.get_source_result(CoVisitationSource), Reason.SIMILAR)


class SeedContentFeatures(FeatureExtractor):
    """The channels of `ItemContent`, in order: the mean similarity of an item's content to that of the seeds.

    The less feedback the seeds have, the more it counts.
    """

    required_components = (ItemContent,)
    features = (
        _declare_feature("seed_labels", Reason.CONTENT, 0.9),
        _declare_feature("seed_words", Reason.CONTENT, 1.1),
        _declare_feature("seed_content_embedding", Reason.CONTENT, 2.0),
    )

    def __init__(self, model: Model, components: ComponentSet) -> None:
        super().__init__(model, components)
        self._comparator = ContentComparator()

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        seeds, content = get_seed_items(batch.query, self.model.store.ratings.view), self.components[ItemContent]
        values[:] = self._comparator.compute_similarities(content, *seeds, batch.candidates.items)
        batch.is_supported[Reason.CONTENT] |= values.max(axis=0) >= _MIN_CONTENT_SIMILARITY
        rating_counts = (self.model.item_statistics.rating_counts[seeds.items] * seeds.weights).sum(axis=1)
        values *= 1 + _COLD_SEED_BOOST / (1 + rating_counts[:, None] / _HALF_BOOST_RATING_COUNT)

    def find_causes(self, batch: FeatureBatch, listed: ListedItems) -> None:
        if not (is_missing := (listed.reasons == Reason.CONTENT) & (listed.causes < 0)).any():
            return
        seeds, content = get_seed_items(batch.query, self.model.store.ratings.view).items, self.components[ItemContent]
        weights = np.ones((len(seeds), 1), np.float32)
        similarities = [
            self._comparator.compute_similarities(content, seeds[:, [index]], weights, listed.items).sum(axis=0)
            for index in np.flatnonzero((seeds >= 0).any(axis=0))
        ]
        listed.causes[is_missing] = np.take_along_axis(seeds, np.argmax(similarities, axis=0), 1)[is_missing]


class TrendFeatures(FeatureExtractor):
    """Of two equally similar items, users choose the one that is more popular now. It must be the last extractor."""

    required_components = (PopularityModel,)
    features = (_declare_feature("trend", Reason.POPULAR, 0.5),)

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        popularity, items = self.components[PopularityModel], batch.candidates.items
        is_informative = len(popularity.forecast_parameters) > 0
        shares = compute_trend_scores(popularity.counter, items.ravel(), has_informative_timestamps=is_informative)
        np.log1p(_TREND_SCALE * np.abs(shares.reshape(items.shape)), out=values[0])
        values[0] *= batch.is_supported[Reason.SIMILAR] | batch.is_supported[Reason.CONTENT]


class SeedEmbeddingFeatures(FeatureExtractor):
    """The mean cosine of an item's embedding with those of the seeds."""

    required_components = (ItemEmbeddings,)
    features = (_declare_feature("seed_embedding", Reason.SIMILAR, 0.7),)

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        view, seeds = self.components[ItemEmbeddings].view, batch.query.seeds.compact()
        seed_sums = np.add.reduceat(view.vectors[view.item_rows[seeds.values]], seeds.start)
        candidate_vectors = view.vectors.take(view.item_rows[batch.candidates.items], axis=0)
        values[0] = np.einsum("lce,le->lc", candidate_vectors, seed_sums) / seeds.size[:, None]
