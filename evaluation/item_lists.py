"""Scores similar items, and the ranking of new items, by what users like in each time step.

An item is new in a step if it has a profile, but no feedback before the step.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..consumers.processing.engine import RecommenderEngine
from ..models.feedback.timestamps import compute_occurrence_index
from ..models.numeric.arrays import BoolArray, IndexArray
from ..models.numeric.ragged_array import RaggedView
from ..models.numeric.top_k import select_top_k
from ..models.similarity.term_index import TermIndex
from ..models.state.edge_table import EdgeColumns
from ..models.state.store import StateStore
from ..stream.queries.list_request import ListRequest
from .feedback_log import FeedbackLog
from .metrics import ConfidenceInterval, MetricArray, compute_ndcg, estimate_mean

TASK_TITLES = {
    "similar": "Similar items, by the user's next like",
    "similar_to_new": "Similar items of a new item, by the user's next like",
    "new": "New items, ranked for a user's recent likes",
}
"""By key in `evaluate --json`."""
_MAX_CASES_PER_STEP = 128
_MAX_NEW_ITEMS = 256
_MAX_SEEDS = 5


class _Case(NamedTuple):
    """A query and its targets, in the model's item indices."""

    user: int
    seeds: IndexArray
    targets: IndexArray


class ItemListEvaluator:
    """Accumulates nDCG over the steps, for one engine and for the baselines `popularity` and `tf-idf`.

    Args:
        log: All events.
        cuts_ms: The start of each step.
        seed: The random seed of the samples, and of the order of a user's simultaneous likes.
    """

    def __init__(self, log: FeedbackLog, cuts_ms: list[int], seed: int) -> None:
        self._rng, self._item_ids = np.random.default_rng(seed), list(map(str, log.store.items.ids))
        likes = log.ratings._replace(ts=log.find_first_timestamps())
        likes = likes.take(self._rng.permutation(np.flatnonzero(likes.value >= np.float64(log.positive_threshold))))
        self._likes: EdgeColumns = likes.take(np.lexsort((likes.ts, likes.source)))
        self._history_lengths = compute_occurrence_index(self._likes.source)
        self._steps = np.searchsorted(cuts_ms, self._likes.ts, "right") - 1
        self._results: dict[str, dict[str, list[tuple[MetricArray, IndexArray]]]] = {}

    def evaluate_step(self, engine: RecommenderEngine, step: int) -> None:
        """Score the lists of `engine`, which has the events before `step`."""
        baselines, k = _Baselines(engine), engine.settings.top_k
        for task, cases, candidates in self._sample_cases(engine, step):
            if not cases:
                continue
            users, target_counts = np.array([(case.user, len(case.targets)) for case in cases], np.int32).T
            rankings = {str(engine.settings.strategy): _rank_by_engine(engine, cases, candidates)}
            for name, lists in (baselines.rank_items(cases, candidates, k) | rankings).items():
                is_hit = np.zeros((len(cases), k), np.bool_)
                for row, (case, items) in enumerate(zip(cases, lists, strict=True)):
                    is_hit[row, : len(items)] = (items[:, None] == case.targets).any(axis=1)
                ndcg = compute_ndcg(is_hit, target_counts)
                self._results.setdefault(task, {}).setdefault(name, []).append((ndcg, users))

    def summarize_results(self) -> dict[str, dict[str, ConfidenceInterval]]:
        """Return nDCG by task and method, for the tasks that have any case."""
        return {
            task: {
                name: estimate_mean(*map(np.concatenate, zip(*steps, strict=True)))
                for name, steps in sorted(self._results[task].items())
            }
            for task in TASK_TITLES
            if task in self._results
        }

    def _sample_cases(
        self, engine: RecommenderEngine, step: int
    ) -> Iterator[tuple[str, list[_Case], IndexArray | None]]:
        """Yield each task with its cases, and with its candidates unless it ranks the whole catalog."""
        statistics, users, item_count = engine.model.item_statistics, self._likes.source, len(engine.store.items)
        items = engine.store.items.find_indices(self._item_ids)[self._likes.target]
        is_available = np.append(statistics.is_available[:item_count], False)[items]
        is_rated = is_available & (np.append(statistics.rating_counts[:item_count], 0)[items] > 0)
        is_new, is_target = is_available & ~is_rated, (self._steps == step) & (self._history_lengths > 0)
        for task, is_seed in ("similar", is_rated), ("similar_to_new", is_new):
            rows = self._sample_rows(is_target & is_rated & np.roll(is_seed, 1))
            yield task, [_Case(users[row], items[row - 1 : row], items[row : row + 1]) for row in rows], None

        candidates = self._rng.permutation(np.unique(items[is_new & (self._steps == step)]))[:_MAX_NEW_ITEMS]
        is_target &= np.isin(items, candidates)
        cases = []
        for row in self._sample_rows(is_target & np.roll(is_rated, 1) & (len(candidates) > engine.settings.top_k)):
            history = slice(row - self._history_lengths[row], row)
            future = slice(row, np.searchsorted(users, users[row], "right"))
            seeds = items[history][is_rated[history]][-_MAX_SEEDS:]
            cases.append(_Case(users[row], seeds, items[future][is_target[future]]))
        yield "new", cases, np.sort(candidates)

    def _sample_rows(self, is_eligible: BoolArray) -> list[int]:
        rows: list[int] = self._rng.permutation(np.flatnonzero(is_eligible))[:_MAX_CASES_PER_STEP].tolist()
        return rows


def _rank_by_engine(
    engine: RecommenderEngine, cases: Sequence[_Case], candidates: IndexArray | None
) -> list[IndexArray]:
    if candidates is None:
        return list(engine.queries.rank_similar_items(np.concatenate([case.seeds for case in cases])).items)

    def get_ids(items: IndexArray) -> list[str]:
        return [str(engine.store.items.ids[item]) for item in items.tolist()]

    k, candidate_ids = engine.settings.top_k, get_ids(candidates)
    requests = [ListRequest("user", "", k, seed=get_ids(case.seeds), candidate=candidate_ids) for case in cases]
    lists_by_position: dict[int, IndexArray] = {}
    for pages in engine.queries.execute_requests(requests):
        lists_by_position |= dict(zip(pages.positions, pages.lists.items, strict=True))
    return [lists_by_position[position] for position in range(len(cases))]


class _Baselines:
    """`popularity` ranks by rating count, and `tf-idf` by the cosine of the items' words, categories and attributes."""

    def __init__(self, engine: RecommenderEngine) -> None:
        self._statistics, self._vectors = engine.model.item_statistics, _compute_tfidf(engine.store)

    def rank_items(self, cases: Sequence[_Case], candidates: IndexArray | None, k: int) -> dict[str, list[IndexArray]]:
        """Return the lists of each baseline that can tell the candidates apart."""
        rankings = {}
        if candidates is None:
            popular_items = self._statistics.get_popular_items()
            rankings["popularity"] = [popular_items[popular_items != case.seeds[0]][:k] for case in cases]
            candidates = np.flatnonzero(self._statistics.is_available[: self._vectors.shape[0]]).astype(np.int32)
        if self._vectors.nnz:
            seeds = RaggedView.from_lists([case.seeds.tolist() for case in cases], np.int32)
            profiles = _to_matrix(seeds, np.ones(len(seeds.values)), self._vectors.shape[0]) @ self._vectors
            rankings["tf-idf"], term_items = [], self._vectors[candidates].T.tocsr()
            for row, case in enumerate(cases):
                scores = (profiles[[row]] @ term_items).toarray()[0]
                scores[candidates == case.seeds[0]] = -np.inf
                rankings["tf-idf"].append(select_top_k(candidates, scores, k))
        return rankings


def _compute_tfidf(store: StateStore) -> csr_array:
    """Return a unit row for each item, with scikit-learn's smoothed inverse document frequency."""
    index, item_count = TermIndex(store.item_profiles), len(store.items)
    items = np.flatnonzero(store.item_profiles.present).astype(np.int32)
    index.update_items(items, item_count)
    entries, document_counts = index.vectors.entries.take(np.arange(item_count)), index.vectors.item_counts
    terms, rows = entries._replace(values=entries.values["term"].copy()), np.arange(item_count).repeat(entries.size)
    weights = 1 + np.log((1 + len(items)) / (1 + document_counts[terms.values]))
    return _to_matrix(terms, weights / np.sqrt(np.bincount(rows, weights**2))[rows], len(document_counts) + 1)


def _to_matrix(columns: RaggedView, values: np.ndarray, column_count: int) -> csr_array:
    """Convert the compact `columns`, to which `values` is parallel."""
    offsets = np.append(columns.start, len(values))
    return csr_array((values, columns.values, offsets), shape=(len(columns.size), column_count))
