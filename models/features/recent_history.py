"""The scores that the retrieval sources computed from the user's recent items."""

import numpy as np

from ..numeric.arrays import Float32Array
from ..ranking.reasons import Reason
from ..retrieval.content import CategorySource, TitleSource
from ..retrieval.sessions import SessionSource
from .extractor import FeatureBatch, FeatureExtractor, ListedItems
from .feature import Feature, Input, Prior

_SHARE_SCALE = 300
"""A feature's value is log(1 + _SHARE_SCALE × share)."""


class SessionFeatures(FeatureExtractor):
    """The channels of `SessionSource`, in order."""

    features = (
        Feature("sequential_rules", "sequential rules", Reason.SIMILAR, Prior(0, 0.15, 0.15), Input.OWN_RATINGS),
        Feature("co_visitation", "co-visitation", Reason.SIMILAR, Prior(0, 0.1, 0.1), Input.OWN_RATINGS),
        Feature("random_walk", "random walk", Reason.NEIGHBORS, Prior(0, 0.4, 0.3), Input.OWN_RATINGS),
        Feature("session_neighbors", "session neighbors", Reason.NEIGHBORS, Prior(0, 0.2, 0.2), Input.OWN_RATINGS),
    )

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        batch.candidates.copy_source_scores(SessionSource, values)
        # Each proposal was chosen by a user who also chose one of this user's items. `SIMILAR` takes two.
        batch.is_supported[Reason.NEIGHBORS] |= values.any(axis=0)
        scale_shares(values)

    def find_causes(self, batch: FeatureBatch, listed: ListedItems) -> None:
        listed.copy_source_causes(batch.candidates.get_source_result(SessionSource), Reason.NEIGHBORS)


class ContentFeatures(FeatureExtractor):
    features = (
        Feature(
            "recent_categories",
            "recent categories",
            Reason.CATEGORY,
            Prior(0, 0.3, 0.3),
            Input.OWN_RATINGS | Input.CATEGORIES,
        ),
        Feature("recent_titles", "recent titles", Reason.TITLE, Prior(0, 0.3, 0.3), Input.OWN_RATINGS),
    )

    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        batch.candidates.copy_source_scores(CategorySource, values[:1])
        batch.candidates.copy_source_scores(TitleSource, values[1:])
        scale_shares(values)

    def find_causes(self, batch: FeatureBatch, listed: ListedItems) -> None:
        listed.copy_source_causes(batch.candidates.get_source_result(TitleSource), Reason.TITLE)


def scale_shares(values: Float32Array) -> None:
    """Replace each of `values` with log(1 + _SHARE_SCALE × value)."""
    values *= _SHARE_SCALE
    values += 1
    np.log(values, out=values)  # several times faster than `log1p`
