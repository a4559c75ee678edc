"""A reference method that is evaluated beside the strategies, but cannot be served."""

import numpy as np

from ..models.component import ComponentSet
from ..models.numeric.arrays import Float32Array, IndexArray
from ..models.query import Query
from ..models.ranking.ranked_lists import RankedLists, append_fallback_items
from ..models.ranking.reasons import Reason
from ..models.recommenders.base import Recommender
from ..models.retrieval.sessions import CO_VISITATION, SEQUENTIAL_RULES, SessionSource

CO_VISITATION_NAME = "co-visitation"


class CoVisitationBaseline(Recommender):
    """Ranks the items that other users had just before or after the user's recent items, and then those of `fallback`.

    It has no state, and reads the model of `fallback`.
    """

    def __init__(self, fallback: Recommender) -> None:
        super().__init__(fallback.model)
        self._fallback, self._source = fallback, SessionSource(self.model, ComponentSet(self.model, (), {}))

    def rank(self, lists: RankedLists) -> None:
        items, scores = self._retrieve_items(lists.users)
        fallback_lists, eligibility = (
            self._fallback.recommend(lists.users, lists.items.shape[1]),
            self.model.eligibility,
        )
        for row, order in enumerate(np.argsort(-scores, kind="stable")):
            ranked_items = items[row, order[: np.count_nonzero(scores[row])]]
            append_fallback_items(lists, row, eligibility, ranked_items, Reason.NEIGHBORS.value)
            fallback_items = fallback_lists.items[row, : fallback_lists.size[row]]
            append_fallback_items(lists, row, eligibility, fallback_items, Reason.POPULAR.value)

    def score_items(self, user: int, items: IndexArray) -> Float32Array:
        """Return the co-visitation score of each of `items`, which is 0 if it is not retrieved."""
        (retrieved_items,), (scores,) = self._retrieve_items(np.array([user], np.int32))
        return (items[:, None] == retrieved_items) @ scores

    def _retrieve_items(self, users: IndexArray) -> tuple[IndexArray, Float32Array]:
        items, shares, _ = self._source.retrieve(Query(users, self.model.settings.top_k))
        return items, shares[SEQUENTIAL_RULES] + shares[CO_VISITATION]
