"""Explains the score of each item in a user's list, and why other items are not in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count, repeat
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from ...models.features.segments import SEGMENTS
from ...models.model import Model
from ...models.numeric.arrays import IndexArray
from ...models.numeric.item_masks import create_bitset
from ...models.query import Query
from ...models.ranking.ranked_lists import UNKNOWN_USER
from ...models.recommenders.two_stage import TwoStageRecommender
from ...models.state.filter_index import Restriction
from ...stream.queries.item_filter import parse_filter
from ...stream.queries.list_request import MAX_K, ListRequest
from ..processing.engine import RecommenderEngine
from ..publishing.requests import answer_requests
from ..publishing.serialization import get_item_title

type ItemStatus = Literal["listed", "unknown", "unavailable", "seen", "filtered", "not_retrieved", "outranked"]

_DECIMAL_COUNT = 5


class Contribution(TypedDict):
    """One term of a score: `contribution` is `weight` times `value`."""

    feature: str
    label: str
    value: float
    weight: float
    contribution: float


class ItemExplanation(TypedDict):
    """Why an item is in a list, or is not.

    Attributes:
        status: "listed", or the first cause that keeps the item out, in the order of `ItemStatus`.
        detail: A sentence on `status`, for people.
        rank: The position in the final ranking, from 1. An outranked item has one if it is within `MAX_K`.
        reason: The reason code of an item that has a rank.
        because: The item to which `reason` refers, if any.
        score: The score before re-ranking. Under another strategy than `blend`, only an item with a rank has one.
        contributions: The nonzero terms of `score`, the largest first. Only the strategy `blend` has them.
    """

    item: str
    title: str | None
    status: ItemStatus
    detail: str
    rank: int | None
    reason: str | None
    because: str | None
    score: float | None
    contributions: list[Contribution]


class ListExplanation(TypedDict):
    """The listed `items` in order, and the answer for each item of `why_not`. `segment` selects the weights."""

    strategy: str
    segment: str | None
    items: list[ItemExplanation]
    why_not: list[ItemExplanation]


class _ListEntry(NamedTuple):
    rank: int
    score: float
    reason: str
    because: str | None


class _ScoreBreakdown(NamedTuple):
    score: float
    is_retrieved: bool
    contributions: list[Contribution]


def explain_list(engine: RecommenderEngine, request: ListRequest, why_not: Sequence[str] = ()) -> ListExplanation:
    """Explain the first page of a user's list, and the item ids `why_not`. Call it on the thread that owns `engine`."""
    explainer = _ListExplainer(engine, request, why_not)
    return {
        "strategy": explainer.strategy,
        "segment": explainer.segment,
        "items": list(map(explainer.explain_item, explainer.page)),
        "why_not": list(map(explainer.explain_item, why_not)),
    }


class _ListExplainer:
    """Ranks come from the answer to the request itself, so they reflect every re-ranking step."""

    def __init__(self, engine: RecommenderEngine, request: ListRequest, why_not: Sequence[str]) -> None:
        self._engine, self._request = engine, request
        self.page = self._rank_items(request)
        item_ids = list(dict.fromkeys([*self.page, *why_not]))
        items = engine.store.items.find_indices(item_ids)
        self._items = {item_id: item for item_id, item in zip(item_ids, items.tolist(), strict=True) if item >= 0}
        recommender, query = engine.queries.resolve_request(request)
        self._user, self.strategy = int(query.users[0]), recommender.model.settings.strategy
        self.segment: str | None = None
        self._breakdowns: dict[str, _ScoreBreakdown] = {}
        if isinstance(recommender, TwoStageRecommender) and self._items:
            self.segment, breakdowns = _break_down_scores(recommender, query, items[items >= 0])
            self._breakdowns = dict(zip(self._items, breakdowns, strict=True))

    def explain_item(self, item_id: str) -> ItemExplanation:
        item, breakdown = self._items.get(item_id), self._breakdowns.get(item_id)
        status: ItemStatus
        if entry := self.page.get(item_id):
            status, detail = "listed", f"it has rank {entry.rank}"
        elif item is None:
            status, detail = "unknown", "no stored event names this item"
        elif exclusion := self._find_exclusion(item_id):
            status, detail = exclusion
        elif breakdown and not breakdown.is_retrieved:
            status, detail = "not_retrieved", f"it is not among the candidates{self._compare_score(breakdown.score)}"
        else:
            entry = self._deep_page.get(item_id)
            status, detail = "outranked", self._describe_rank(entry, self._get_score(item_id, entry))
        return {
            "item": item_id,
            "title": None if item is None else get_item_title(self._engine, item),
            "status": status,
            "detail": detail,
            "rank": entry.rank if entry else None,
            "reason": entry.reason if entry else None,
            "because": entry.because if entry else None,
            "score": self._get_score(item_id, entry),
            "contributions": breakdown.contributions if breakdown else [],
        }

    @cached_property
    def _deep_page(self) -> dict[str, _ListEntry]:
        return self._rank_items(replace(self._request, k=MAX_K))

    @cached_property
    def _min_listed_score(self) -> float | None:
        scores = (self._get_score(item_id, entry) for item_id, entry in self.page.items())
        return min((score for score in scores if score is not None), default=None)

    def _rank_items(self, request: ListRequest) -> dict[str, _ListEntry]:
        (page,) = answer_requests(self._engine, [request])
        entries = map(_ListEntry, count(1), page["scores"], page["reasons"], page.get("because") or repeat(None))
        return dict(zip(page["items"], entries, strict=True))

    def _get_score(self, item_id: str, entry: _ListEntry | None) -> float | None:
        source = self._breakdowns.get(item_id) or entry
        return source.score if source else None

    def _find_exclusion(self, item_id: str) -> tuple[ItemStatus, str] | None:
        model, item = self._engine.model, self._items[item_id]
        if detail := _describe_unavailability(model, item):
            return "unavailable", detail
        if detail := _describe_feedback(model, self._user, item):
            return "seen", detail
        if detail := _describe_restriction(model, self._request, self._user, item_id, item):
            return "filtered", detail
        return None

    def _describe_rank(self, entry: _ListEntry | None, score: float | None) -> str:
        is_demoted = score is not None and self._min_listed_score is not None and score > self._min_listed_score
        cause = "re-ranking placed other items before it" if is_demoted else "other items score at least as high"
        position = f"it has rank {entry.rank}" if entry else f"it is not among the first {MAX_K:,}"
        return f"{cause}, so {position}{self._compare_score(score)}"

    def _compare_score(self, score: float | None) -> str:
        if score is None or self._min_listed_score is None:
            return ""
        return f"; its score is {score:.4g}, and the lowest in the list is {self._min_listed_score:.4g}"


def _break_down_scores(
    recommender: TwoStageRecommender, query: Query, items: IndexArray
) -> tuple[str, list[_ScoreBreakdown]]:
    """Return the label of the user's segment, and the score of each of `items` for the one list of `query`."""
    ranker = recommender.ranker
    (batch,) = recommender.pipeline.iter_feature_batches(query._replace(extra_items=items))
    retrieved_count, segment = batch.candidates.retrieved_count, batch.segments[0]
    retrieved_items = set(batch.candidates.items[0, :retrieved_count].tolist())
    scores, values = ranker.score_candidates(batch)[0, retrieved_count:], batch.values[:, 0, retrieved_count:].T
    weights = ranker.weights[segment].tolist()
    breakdowns = []
    for item, score, item_values in zip(items.tolist(), scores.tolist(), values.tolist(), strict=True):
        contributions = [
            Contribution(
                feature=feature.name,
                label=feature.label,
                value=round(value, _DECIMAL_COUNT),
                weight=round(weight, _DECIMAL_COUNT),
                contribution=contribution,
            )
            for feature, weight, value in zip(ranker.features, weights, item_values, strict=True)
            if (contribution := round(weight * value, _DECIMAL_COUNT))
        ]
        contributions.sort(key=lambda term: -abs(term["contribution"]))
        is_retrieved = query.ranks_only_extra_items or item in retrieved_items
        breakdowns.append(_ScoreBreakdown(round(score, _DECIMAL_COUNT), is_retrieved, contributions))
    return SEGMENTS[segment].label, breakdowns


def _describe_unavailability(model: Model, item: int) -> str | None:
    store = model.store
    if model.item_statistics.is_available[item]:
        return None
    if store.out_of_stock.has_value[item]:
        return "its newest 'available' is false"
    if store.item_profiles.ts[item] >= 0:
        return "it was withdrawn"
    return "it has no description, and no feedback that counts as a rating"


def _describe_feedback(model: Model, user: int, item: int) -> str | None:
    if user == UNKNOWN_USER:
        return None
    feedback = model.store.feedback
    if not any(item in table.by_source.get_entries(user)["neighbor"] for table in feedback.exclusion_tables):
        return None
    if item in feedback.ratings.by_source.get_entries(user)["neighbor"]:
        return "the user has rated it or interacted with it"
    return "the user has seen it"


def _describe_restriction(model: Model, request: ListRequest, user: int, item_id: str, item: int) -> str | None:
    if item_id in request.exclude:
        return "the request excludes it"
    if item_id in request.seed:
        return "it is a seed of the request"
    if request.candidate and item_id not in request.candidate:
        return "it is not a candidate of the request"
    stored_filters = model.store.get_filters(user) if user != UNKNOWN_USER else ()
    filters = [("the user's stored", terms) for terms in stored_filters] + [("the request's", tuple(request.filter))]
    for owner, terms in filters:
        if terms and not _matches_filter(model, terms, item):
            return f"it does not match {owner} filter: {', '.join(terms)}"
    return None


def _matches_filter(model: Model, terms: Sequence[str], item: int) -> bool:
    users = np.array([UNKNOWN_USER], np.int32)
    (bitset,) = model.filter_index.create_masks(users, [Restriction(parse_filter(terms))]).bitsets
    return bool((bitset & create_bitset(np.array([item], np.int32), len(bitset))).any())
