"""The two kinds of retrieval source: one proposes items, and the other users whose liked items are retrieved."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from ..component import Stage
from ..numeric.arrays import Float32Array, IndexArray
from ..query import Query
from .neighborhoods import NeighborGroup, NeighborWriter


class SourceResult(NamedTuple):
    """The proposals of an `ItemSource` that derives them from the user's own items."""

    items: IndexArray  # (lists, proposals), padded with -1
    scores: Float32Array  # (channels, lists, proposals)
    causes: IndexArray  # (lists, proposals): the user's item or the seed that contributed most


def create_source_result(list_count: int, proposal_count: int, channel_count: int) -> SourceResult:
    """Return a result without any items."""
    items, causes = np.full((2, list_count, proposal_count), -1, np.int32)
    return SourceResult(items, np.zeros((channel_count, *items.shape), np.float32), causes)


class RetrievalSource(Stage):
    name: ClassVar[str]
    quota: int
    """The maximum number of items or neighbors that the source contributes to one list. Any more are ignored."""


class ItemSource(RetrievalSource, ABC):
    """Proposes items directly."""

    reserved_count: ClassVar[int] = 0
    """This many of the first proposals take precedence over all unreserved ones, whatever their scores."""

    @abstractmethod
    def retrieve(self, query: Query) -> tuple[IndexArray, Float32Array | float] | SourceResult:
        """Return items and their retrieval scores.

        The items have the shape (lists, proposals), or (1, proposals) if all lists share them, and are padded with -1.
        The scores are positive and are broadcast to that shape. An item's scores from all sources are added, so each
        should be on the scale of a share of the user's next likes. The retriever removes ineligible items, and those
        that `query.masks` do not allow. A source that truncates its proposals should apply the masks first.
        Scores with the shape (channels, lists, proposals) are summed over their channels, and an extractor can read
        each channel with `Candidates.copy_source_scores`.
        """


class NeighborSource(RetrievalSource, ABC):
    """Proposes users. The retriever scores each item by its share of the likes of each of `groups`."""

    groups: ClassVar[tuple[NeighborGroup, ...]]

    @abstractmethod
    def find_neighbors(self, query: Query, writer: NeighborWriter) -> None:
        """Call `add_group` with `writer` for each row of `query`. A group is identified by its index in `groups`."""
