"""The interface of every strategy, and the fallback to popular items that they share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..component import ComponentSet
from ..model import Model
from ..numeric.arrays import Float32Array, IndexArray, StateDict
from ..numeric.index_mapping import IndexMapping
from ..numeric.item_masks import MAX_MASKED_LISTS
from ..numeric.jit import kernel
from ..query import Query
from ..ranking.explanation import relabel_unrated_items
from ..ranking.ranked_lists import NO_CAUSE, RankedLists, append_fallback_items, remove_masked_items
from ..ranking.reasons import Reason
from ..ranking.reranker import order_candidates, write_lists
from ..retrieval.eligibility import EligibilityFilter
from ..retrieval.top_items import select_top_items
from ..state.store import ChangeSet, StateSnapshot


class Recommender(ABC):
    """Ranks items for the users of a model.

    Args:
        model: The live model. It may already hold events.
        state: The result of `get_state` for the same events and settings. If None, the recommender is refitted.
    """

    uses_social_graph: bool = False
    """Whether a user's ratings affect their followers' lists immediately."""
    is_trainable: bool = False
    """Whether `train` must be called as the store grows."""
    supports_seeds: ClassVar[bool] = False
    """Whether `rank_query` reads `Query.seeds`."""
    is_personalized: ClassVar[bool] = True
    """Whether `score_items` depends on the user's ratings."""

    def __init__(self, model: Model, state: StateDict | None = None) -> None:
        self.model = model

    @abstractmethod
    def rank(self, lists: RankedLists) -> None:
        """Fill the empty `lists` with eligible items. A user may be `UNKNOWN_USER`, and a list may stay short.

        Add items with the kernels of `ranked_lists`, which apply `lists.masks`. A list must be a prefix of the same
        user's longer list, since pages are slices of it.
        """

    @abstractmethod
    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return the score of each of `items` for `user`, whether or not it is a candidate. Higher is better."""

    def rank_query(self, query: Query, lists: RankedLists) -> None:
        """Like `rank`, for the users and the masks of `query`, and restricted to its extra items if it says so."""
        if not query.ranks_only_extra_items:
            self.rank(lists)
            return
        scores = np.zeros(query.extra_items.shape, np.float32)
        for user, items, row_scores in zip(query.users.tolist(), query.extra_items, scores, strict=True):
            if len(items := items[items >= 0]):
                row_scores[: len(items)] = self.score_items(user, items)
        order = order_candidates(query.extra_items, scores, self.model.eligibility, lists)
        write_lists(query.extra_items, order, lists)
        if self.is_personalized:
            lists.reasons[self.model.has_ratings(query.users)] = Reason.PREDICTED

    def get_user_recommender(self, user: int) -> Recommender:
        """Return the recommender whose `rank_query` serves `user`. It is another one only in an experiment."""
        return self

    def get_components(self) -> ComponentSet | None:
        """Return the components of the strategy's pipeline, if it has one, so that other lists can share them."""
        return None

    def apply_changes(self, change_set: ChangeSet, /) -> None:  # noqa: B027
        """Update the recommender after `change_set` was applied to the model."""

    def on_clusters_updated(self) -> None:  # noqa: B027
        """Update the recommender after the model's clusters were replaced."""

    def train(self, snapshot: StateSnapshot, /) -> Any:
        """Learn from `snapshot` on a background thread. Of `model`, read only `settings` and `scale`."""
        raise NotImplementedError

    def load_training_result(self, result: Any, /) -> None:
        """Start serving from the `result` of `train`."""
        raise NotImplementedError

    def get_feature_weights(self) -> dict[str, dict[str, float]]:
        """Return the weights that the dashboard shows, by segment label and feature label."""
        return {}

    def get_state(self) -> StateDict:
        """Return the arrays that cannot be derived from the store. They are not modified afterwards."""
        return {}

    def reindex_state(self, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        """Return `state`, a result of `get_state`, for the store after a compaction. It runs on any thread.

        By default the result is empty, so the recommender is refitted.
        """
        return {}

    def recommend(self, users: IndexArray, k: int | None = None) -> RankedLists:
        """Return the best `k` items (default: `settings.top_k`) that each user's stored filter allows."""
        all_lists = RankedLists.empty(users, k or self.model.settings.top_k)
        if not self.model.store.has_filter(users).any():
            self.rank(all_lists)
            self.complete_lists(all_lists)
            return all_lists
        for start in range(0, len(users), MAX_MASKED_LISTS):
            lists = all_lists.take(slice(start, start + MAX_MASKED_LISTS))
            lists = lists._replace(masks=self.model.filter_index.create_masks(lists.users))
            self.rank(lists)
            self.complete_lists(lists)
        return all_lists

    def complete_lists(self, lists: RankedLists) -> None:
        """Remove the causes that are unavailable, and fill each short list with the most rated items that it allows."""
        model, statistics, k = self.model, self.model.item_statistics, lists.items.shape[1]
        if not len(model.store.items):
            return
        lists.causes[~statistics.is_available.take(lists.causes)] = NO_CAUSE
        if len(rows := np.flatnonzero(lists.size < k)):
            order = statistics.rating_counts[: len(model.store.items)], statistics.get_popular_items()
            items = select_top_items(*order, model.eligibility, lists.users[rows], lists.masks.take(rows), k)
            _append_popular_items(lists, rows, model.eligibility, items)
        relabel_unrated_items(model.store.ratings.by_target, lists)

    def fill_with_popular_items(self, lists: RankedLists) -> None:
        """Patch earlier results: remove the items that a stored filter does not allow, and complete the lists."""
        for start in range(0, len(lists.users), MAX_MASKED_LISTS):
            batch = lists.take(slice(start, start + MAX_MASKED_LISTS))
            batch = batch._replace(masks=self.model.filter_index.create_masks(batch.users))
            remove_masked_items(batch)
            self.complete_lists(batch)


@kernel
def _append_popular_items(
    lists: RankedLists, rows: NDArray[np.intp], eligibility: EligibilityFilter, popular_items: IndexArray
) -> None:
    for index in range(len(rows)):
        append_fallback_items(lists, rows[index], eligibility, popular_items[index], Reason.POPULAR.value)
