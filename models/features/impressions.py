"""What impressions tell about an item: how often the user has ignored it, and how often anyone responds to it."""

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import kernel
from ..ranking.reasons import Reason
from ..state.interaction_table import InteractionTableView, count_occasions, find_first_row
from .extractor import FeatureBatch, FeatureExtractor
from .feature import Feature, Input, Prior

_SMOOTHING_EXPOSURES = 20


class ImpressionFeatures(FeatureExtractor):
    features = (
        # The lower bound rotates a list even if the training data has no repeated impressions.
        Feature("ignored", "ignored", Reason.POPULAR, Prior(1, 1, 1), Input.IMPRESSIONS, lower_bound=0.5),
        Feature("response_rate", "response rate", Reason.POPULAR, Prior(0.3, 0.3, 0.3), Input.IMPRESSIONS),
    )

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        store, items = self.model.store, batch.candidates.items
        feedback, (ignored, response_rates) = store.feedback, values
        if not (impression_count := int(feedback.impression_counts.sum())):
            return
        ignored.fill(1)
        list_indices = np.flatnonzero(batch.query.users >= 0)
        members = feedback.aliases.get_members(feedback.aliases.get_accounts(batch.query.users[list_indices]))
        table, type_weights = feedback.interactions.view, feedback.type_weights.weights
        _count_impressions(table, type_weights, list_indices, *members, items, ignored)
        np.negative(np.log(ignored), out=ignored)

        mean_rate = (len(store.ratings) + 1) / (len(store.ratings) + 1 + impression_count)
        responses = store.ratings.by_target.degrees[items]
        exposures = responses + feedback.impression_counts[items] + _SMOOTHING_EXPOSURES
        np.log((responses / mean_rate + _SMOOTHING_EXPOSURES) / exposures, out=response_rates)

    def get_available_inputs(self) -> Input:
        return Input.IMPRESSIONS if self.model.store.feedback.impression_counts.any() else Input.NONE


@kernel
def _count_impressions(
    table: InteractionTableView,
    type_weights: Float32Array,
    list_indices: NDArray[np.int64],
    member_offsets: NDArray[np.int64],
    members: IndexArray,
    items: IndexArray,
    counts: Float32Array,
) -> None:
    """Add the number of occasions on which each of `items` was shown to the account of its list.

    The ids of the account of list `list_indices[n]` are `members[member_offsets[n] : member_offsets[n + 1]]`.
    """
    for index, list_index in enumerate(list_indices):
        users = members[member_offsets[index] : member_offsets[index + 1]]
        if len(users) == 1 and not table.first_of_user[users[0]]:
            continue
        for column in range(items.shape[1]):
            item = np.int64(items[list_index, column])
            if item >= 0 and (len(users) != 1 or find_first_row(table, users[0], item)):
                counts[list_index, column] += count_occasions(table, type_weights, users, item, 0.0)
