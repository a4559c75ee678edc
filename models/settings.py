"""The model settings. This module imports no numerical library, so that commands can list them without delay."""

from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from ..stream.events.interaction_types import InteractionSettings

StrategyName = Literal["blend", "tosocial", "popularity", "trending", "mf", "user-cf", "taxonomy"]
PreferenceScore = Literal["friendship", "mutual-friends", "similarity", "centrality", "vp-similarity", "vp-friendship"]


class StrategySpec(NamedTuple):
    """The recommender class of a strategy, and what it requires of the shared models."""

    module_name: str  # in `models.recommenders`
    class_name: str
    uses_weighted_cluster_metric: bool = False  # whether `compute_row_metric` receives the items' rating counts


_STRATEGY_SPECS: dict[StrategyName, StrategySpec] = {
    "blend": StrategySpec("two_stage", "TwoStageRecommender", uses_weighted_cluster_metric=True),
    "tosocial": StrategySpec("tosocial", "ToSocialRecommender"),
    "popularity": StrategySpec("popularity", "PopularityRecommender"),
    "trending": StrategySpec("trending", "TrendingRecommender"),
    "mf": StrategySpec("mf", "MFRecommender"),
    "user-cf": StrategySpec("user_cf", "UserCFRecommender"),
    "taxonomy": StrategySpec("taxonomy", "TaxonomyRecommender"),
}


class ModelSettings(InteractionSettings):
    """The settings of the models and recommenders. The field names are flags and checkpoint keys, so they are fixed."""

    model_config = ConfigDict(title="model", defer_build=True, allow_inf_nan=False)

    strategy: StrategyName = Field("blend", description="the ranking strategy")
    top_k: int = Field(20, ge=1, le=1000, description="the number of items in a list")
    cold_ratings: int = Field(5, ge=0, description="a user with feedback on at most this many items is cold")
    exploration: float = Field(0.1, ge=0, le=0.5, description="blend: the maximum fraction of a list for new items")
    personalization: float = Field(
        1, ge=0, le=2, description="blend: 0 ranks by popularity alone, and 2 doubles the weight of the user's taste"
    )
    factors: int = Field(15, ge=1, le=256, description="the number of latent factors per user and item")
    clusters: int = Field(8, ge=1, le=256, description="the number of clusters of warm users")
    rebuild_growth: float = Field(
        0.25, gt=0, description="rebuild when diff(t) has grown by this fraction of its value at the last rebuild"
    )
    rebuild_rise: float | None = Field(
        None, gt=0, description="rebuild when diff(t) has grown by this many rating points; overrides the fraction"
    )
    support_floor: bool = Field(
        True, description="shrink the scores of items with few ratings; off gives the methods as published"
    )
    score: PreferenceScore = Field("friendship", description="tosocial: the user similarity (preference-like score)")
    selection: Literal["threshold", "average", "bandit"] = Field(
        "threshold", description="how neighbors vote for a cluster; with bandit, tosocial follows the user's ratings"
    )
    epsilon: float = Field(0.1, ge=0, le=1, description="the minimum similarity of a neighbor who votes by threshold")
    seed: int = Field(0, ge=0, lt=2**32, description="the random seed of the factors and the clustering")

    @property
    def strategy_spec(self) -> StrategySpec:
        return _STRATEGY_SPECS[self.strategy]

    def extract_model_settings(self, **overrides: object) -> ModelSettings:
        """Return a plain `ModelSettings`, without the fields of a subclass and with `overrides` applied."""
        return ModelSettings.model_validate(self.model_dump(include=set(ModelSettings.model_fields)) | overrides)
