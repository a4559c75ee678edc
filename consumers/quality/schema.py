"""The quality figures in the status. Each key is a released JSON field. A rate is None while its denominator is 0."""

from typing import TypedDict


class RankingFigures(TypedDict):
    events: int
    hits: int
    dcg: float
    trending_hits: int
    trending_dcg: float
    hit_rate: float | None
    ndcg: float | None
    trending_hit_rate: float | None
    trending_ndcg: float | None


class Figures(RankingFigures):
    impressions: int
    clicks: int
    conversions: int
    click_through_rate: float | None
    conversion_rate: float | None


class QualityStatus(Figures):
    since: float
    k: int
    coverage: float | None
    fallback_rate: float | None
    segments: dict[str, RankingFigures]


class Difference(TypedDict):
    estimate: float
    interval: tuple[float, float]


class VariantStatus(Figures):
    """`intervals` and `differences` are by figure, and lack one that too few users have contributed to."""

    strategy: str
    fraction: float
    users: int
    intervals: dict[str, tuple[float, float]]
    differences: dict[str, Difference]  # this variant minus the control


class ExperimentStatus(TypedDict):
    split: str
    control: str
    winner: str | None
    confidence: float
