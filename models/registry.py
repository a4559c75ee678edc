"""The sources, extractors and re-ranking steps of the `blend` strategy. Register a new one here."""

from .features.categories import CategoryFeatures
from .features.cooccurrence import CooccurrenceFeatures
from .features.embeddings import EmbeddingFeatures
from .features.factors import FactorFeatures
from .features.impressions import ImpressionFeatures
from .features.neighborhood import NeighborhoodFeatures
from .features.popularity import PopularityFeatures
from .features.recent_history import ContentFeatures, SessionFeatures
from .pipeline import PipelineSpec
from .ranking.calibration import CategoryCalibration
from .ranking.cold_candidates import ColdCandidateOrder
from .ranking.exploration import Exploration
from .ranking.near_duplicates import NearDuplicateLimit
from .ranking.trust_discount import TrustDiscount
from .retrieval.co_raters import CoRaterSource
from .retrieval.content import CategorySource, TitleSource
from .retrieval.interests import InterestSource
from .retrieval.popular_items import FilteredItemSource, PopularItemSource
from .retrieval.profiles import AttributeSource, PerceptionSource
from .retrieval.sessions import SessionSource
from .retrieval.social import SocialSource
from .retrieval.target_categories import TargetCategorySource
from .state.store import StateStore

RATING_PIPELINE = PipelineSpec(
    sources=(
        SocialSource,
        CoRaterSource,
        AttributeSource,
        PerceptionSource,
        PopularItemSource,
        InterestSource,
        TargetCategorySource,
        FilteredItemSource,
    ),
    extractors=(
        NeighborhoodFeatures,
        PopularityFeatures,
        CooccurrenceFeatures,
        FactorFeatures,
        EmbeddingFeatures,
        CategoryFeatures,
    ),
    reranking_steps=(ColdCandidateOrder, TrustDiscount, NearDuplicateLimit, CategoryCalibration, Exploration),
)

INTERACTION_PIPELINE = PipelineSpec(
    sources=(*RATING_PIPELINE.sources, SessionSource, CategorySource, TitleSource),
    extractors=(*RATING_PIPELINE.extractors, SessionFeatures, ContentFeatures, ImpressionFeatures),
    predicts_next_items=True,
    reranking_steps=RATING_PIPELINE.reranking_steps,
)


def select_pipeline(store: StateStore) -> PipelineSpec:
    """Return the stages for the events in `store`. Those for interactions about double the cost of a list."""
    return INTERACTION_PIPELINE if store.feedback.has_interactions else RATING_PIPELINE
