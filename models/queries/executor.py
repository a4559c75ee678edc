"""Turns list requests into batches of queries, and runs them."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from ...stream.queries.list_request import LIST_NAMES, ListRequest
from ..feedback.seeds import add_seeds
from ..numeric.arrays import NO_INDICES, IndexArray
from ..numeric.item_masks import MAX_MASKED_LISTS
from ..numeric.ragged_array import RaggedView
from ..query import Query
from ..ranking.list_merging import interleave_lists
from ..ranking.ranked_lists import NO_CAUSE, UNKNOWN_USER, RankedLists
from ..recommenders.base import Recommender
from ..state.filter_index import Restriction
from ..state.store import ChangeSet
from .named_lists import NamedLists
from .similar_items import SimilarItems

_USER_LIST, _SIMILAR_LIST = "user", "similar"


class _Plan(NamedTuple):
    """The requests of one batch agree on all of these."""

    list_type: str  # `_USER_LIST`, `_SIMILAR_LIST` or one of `LIST_NAMES`
    has_seeds: bool
    has_candidates: bool
    depth_class: int  # keeps a deep page from making the others expensive
    recommender: Recommender  # in an experiment, that of the users' variant


class _IndexedRequest(NamedTuple):
    position: int
    user: int
    seeds: IndexArray
    restriction: Restriction
    page: slice


class RankedPages(NamedTuple):
    """The answer to the request at `positions[n]` is the slice `pages[n]` of row `n` of `lists`."""

    positions: list[int]
    pages: list[slice]
    lists: RankedLists


class QueryExecutor:
    """Answers requests from `recommender` and its model. Call it only on the thread that owns them.

    A ranking does not depend on `k` or `offset`, so pages neither overlap nor skip while the model is unchanged.
    """

    def __init__(self, recommender: Recommender) -> None:
        self._recommender, self._model = recommender, recommender.model
        self._similar_items, self._named_lists = SimilarItems(recommender), NamedLists(recommender)

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the executor after `change_set` was applied to the recommender."""
        self._similar_items.apply_changes(change_set)
        self._named_lists.apply_changes(change_set)

    def execute_requests(self, requests: Sequence[ListRequest]) -> Iterator[RankedPages]:
        """Yield the answers to `requests` in batches. Unknown ids are ignored, and an unknown user has no events."""
        requests_by_plan: dict[_Plan, list[_IndexedRequest]] = {}
        for request, indexed in zip(requests, self._index_requests(requests), strict=True):
            list_type = request.key if request.kind == "named" and request.key in LIST_NAMES else _USER_LIST
            if request.kind == "similar":
                list_type = _SIMILAR_LIST if len(indexed.seeds) else "popular"
            depth_class = max(indexed.page.stop, self._model.settings.top_k).bit_length()
            recommender = self._recommender.get_user_recommender(indexed.user)
            plan = _Plan(list_type, len(indexed.seeds) > 0, bool(request.candidate), depth_class, recommender)
            requests_by_plan.setdefault(plan, []).append(indexed)
        for plan, plan_requests in requests_by_plan.items():
            for batch in batched(plan_requests, MAX_MASKED_LISTS, strict=False):
                positions, users, seeds, restrictions, pages = map(list, zip(*batch, strict=True))
                lists = RankedLists.empty(np.array(users, np.int32), max(page.stop for page in pages))
                self._fill_lists(plan, seeds, restrictions, lists)
                yield RankedPages(positions, pages, lists)

    def resolve_request(self, request: ListRequest) -> tuple[Recommender, Query]:
        """Return the recommender that answers `request` for a user's list, and the query that it gets."""
        ((_, user, seeds, restriction, _),) = self._index_requests([request])
        recommender = self._recommender.get_user_recommender(user)
        plan = _Plan(_USER_LIST, len(seeds) > 0, bool(request.candidate), depth_class=0, recommender=recommender)
        return recommender, self._create_query(plan, np.array([user], np.int32), [seeds], [restriction])

    def rank_similar_items(self, items: IndexArray) -> RankedLists:
        """Return the `top_k` most similar items for each of `items`, as a `similar` request does."""
        lists = RankedLists.empty(np.full(len(items), UNKNOWN_USER, np.int32), self._model.settings.top_k)
        plan = _Plan(_SIMILAR_LIST, has_seeds=True, has_candidates=False, depth_class=0, recommender=self._recommender)
        for start in range(0, len(items), MAX_MASKED_LISTS):
            rows = slice(start, start + MAX_MASKED_LISTS)
            seeds = list(items[rows, None])
            self._fill_lists(plan, seeds, [Restriction(excluded_items=seed) for seed in seeds], lists.take(rows))
        return lists

    def rank_named_lists(self, names: Sequence[str]) -> RankedLists:
        """Return the `top_k` items of each of the lists `names`, such as "trending" or "category:Comedy".

        Raises:
            InvalidRequestError: A name is invalid.
        """
        lists = RankedLists.empty(np.full(len(names), UNKNOWN_USER, np.int32), self._model.settings.top_k)
        for rows, _, batch in self.execute_requests([ListRequest("named", name) for name in names]):
            lists.size[rows], lists.items[rows] = batch.size, batch.items
            lists.scores[rows], lists.reasons[rows] = batch.scores, batch.reasons
        return lists

    def _index_requests(self, requests: Sequence[ListRequest]) -> Iterator[_IndexedRequest]:
        store = self._model.store
        users = store.users.find_indices([request.key for request in requests]).tolist()
        for position, request in enumerate(requests):
            seeds = self._find_items((request.key,) if request.kind == "similar" else request.seed)
            excluded_items = np.concatenate([self._find_items(request.exclude), seeds]) if request.exclude else seeds
            candidate_items = self._find_items(request.candidate) if request.candidate else None
            k = request.k or len(request.candidate) or self._model.settings.top_k
            yield _IndexedRequest(
                position,
                users[position] if request.kind == "user" else UNKNOWN_USER,
                seeds,
                Restriction(request.item_filter, excluded_items, candidate_items),
                slice(request.offset, request.offset + k),
            )

    def _find_items(self, item_ids: Sequence[str]) -> IndexArray:
        """Return the distinct known items, in order."""
        if not item_ids:
            return NO_INDICES
        items = self._model.store.items.find_indices(list(dict.fromkeys(item_ids)))
        return items[items >= 0]

    def _fill_lists(
        self, plan: _Plan, seeds: Sequence[IndexArray], restrictions: Sequence[Restriction], lists: RankedLists
    ) -> None:
        query = self._create_query(plan, lists.users, seeds, restrictions)
        lists = lists._replace(masks=query.masks)
        if plan.list_type in LIST_NAMES:
            self._named_lists.fill_lists(plan.list_type, lists)
            return
        if plan.list_type == _SIMILAR_LIST:
            self._similar_items.fill_lists(query, lists)
            lists.causes.fill(NO_CAUSE)  # each would be the requested item
        elif plan.has_seeds and not plan.recommender.supports_seeds:
            self._interleave_similar_items(plan.recommender, query, lists)
        else:
            plan.recommender.rank_query(query, lists)
        plan.recommender.complete_lists(lists)

    def _create_query(
        self, plan: _Plan, users: IndexArray, seeds: Sequence[IndexArray], restrictions: Sequence[Restriction]
    ) -> Query:
        model = self._model
        query = Query(users, model.settings.top_k, masks=model.filter_index.create_masks(users, restrictions))
        if plan.has_candidates:
            rows = [items for _, _, items in restrictions if items is not None]
            candidates = np.full((len(rows), max(map(len, rows))), -1, np.int32)
            for row, items in zip(candidates, rows, strict=True):
                row[: len(items)] = np.sort(items)
            query = query._replace(extra_items=candidates, ranks_only_extra_items=True)
        if plan.has_seeds:
            seed_rows = RaggedView.from_sizes(np.array(list(map(len, seeds)), np.int32), np.concatenate(seeds))
            query = add_seeds(query, seed_rows, model.store.ratings.by_source, model.scale[1])
        return query

    def _interleave_similar_items(self, recommender: Recommender, query: Query, lists: RankedLists) -> None:
        """Alternate the seeds' similar items with the strategy's. For a user without ratings, they all come first."""
        similar, own = (RankedLists.empty(lists.users, lists.items.shape[1], lists.masks) for _ in range(2))
        self._similar_items.fill_lists(query, similar)
        recommender.rank_query(query, own)
        interleave_lists(similar, own, self._model.has_ratings(lists.users), lists)
