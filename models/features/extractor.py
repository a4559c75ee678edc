"""The feature extraction stage: the interface of an extractor, and the batch that extractors fill."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..component import Stage
from ..numeric.arrays import BoolArray, Float32Array, IndexArray
from ..numeric.jit import kernel
from ..query import Query
from ..ranking.reasons import REASONS_REQUIRING_SUPPORT, Reason
from ..retrieval.retriever import Candidates
from ..retrieval.source import SourceResult
from .feature import Feature, Input

_IS_UNCONDITIONAL = np.array([reason not in REASONS_REQUIRING_SUPPORT for reason in Reason])[:, None, None]
IS_COLLABORATIVE = np.isin(list(Reason), [Reason.SIMILAR, Reason.NEIGHBORS, Reason.CLUSTER, Reason.PREDICTED])
"""By reason, whether it follows from comparing the user's own ratings with those of other users."""


class FeatureBatch(NamedTuple):
    """The candidates of a batch of lists, and their features."""

    query: Query
    candidates: Candidates
    segments: IndexArray  # (lists,): indices into `SEGMENTS`
    features: Sequence[Feature]
    values: Float32Array  # (features, lists, candidates)
    is_supported: BoolArray  # (reasons, lists, candidates): whether the reason is true of the candidate

    @classmethod
    def empty(
        cls, query: Query, candidates: Candidates, segments: IndexArray, features: Sequence[Feature]
    ) -> FeatureBatch:
        values = np.zeros((len(features), *candidates.items.shape), np.float32)
        is_supported = np.empty((len(Reason), *candidates.items.shape), np.bool_)
        is_supported[:] = _IS_UNCONDITIONAL
        return cls(query, candidates, segments, features, values, is_supported)


class ListedItems(NamedTuple):
    """The arrays of finished lists, each with the shape (lists, k)."""

    items: IndexArray  # padded with -1
    reasons: NDArray[np.uint8]
    causes: IndexArray  # -1 until an extractor finds one

    def copy_source_causes(self, result: SourceResult, reason: Reason) -> None:
        """Take the missing causes of the items with `reason` from the source that proposed them."""
        _copy_causes(result.items, result.causes, reason.value, self)


class FeatureExtractor(Stage, ABC):
    """Computes one or more related features."""

    features: ClassVar[tuple[Feature, ...]]

    @abstractmethod
    def extract(self, batch: FeatureBatch, values: Float32Array) -> None:
        """Write the values of `features`, and set `batch.is_supported` where one of their reasons is true.

        Args:
            batch: The candidates. An item of -1 is padding, whose values are ignored but must be finite.
            values: The output, with the shape (len(features), lists, candidates). It is contiguous and zeroed.
        """

    def find_causes(self, batch: FeatureBatch, listed: ListedItems) -> None:
        """Set the missing `listed.causes` of the items whose reason refers to a liked item or a seed of their user."""

    def get_available_inputs(self) -> Input:
        """Return those of the `required_inputs` of `features` that the data currently has."""
        return Input.NONE


@kernel
def _copy_causes(proposed_items: IndexArray, causes: IndexArray, reason: int, listed: ListedItems) -> None:
    for row in range(len(listed.items)):
        for index in range(listed.items.shape[1]):
            if listed.reasons[row, index] == reason and listed.causes[row, index] < 0:
                for column in range(proposed_items.shape[1]):
                    if proposed_items[row, column] == listed.items[row, index]:
                        listed.causes[row, index] = causes[row, column]
                        break
