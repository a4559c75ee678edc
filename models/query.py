"""The input of the recommendation pipeline."""

from typing import NamedTuple

import numpy as np

from .numeric.arrays import NO_INDICES, IndexArray
from .numeric.item_masks import NO_MASKS, ItemMasks
from .numeric.ragged_array import RaggedView
from .state.adjacency import Adjacency

NO_SEEDS = RaggedView(np.zeros(0, np.int64), NO_INDICES, NO_INDICES)


class Histories(NamedTuple):
    """The ratings that describe the user of each list: those of list `n` are the entries of `keys[n]`, oldest first."""

    ratings: Adjacency
    keys: IndexArray


class Query(NamedTuple):
    """A request for a batch of lists, one for each of `users`.

    Attributes:
        users: User indices. `UNKNOWN_USER` requests the default list.
        k: The list length for which candidates are retrieved. Pages of one ranking must share it.
        extra_items: Items that are appended to the retrieved candidates. The shape is (n,) if all lists share them, or
            else (lists, n), padded with -1.
        ranks_only_extra_items: Whether the lists consist of `extra_items`, which must then be distinct.
        masks: The items that each list may contain.
        seeds: By list, the items to treat as just liked, oldest first. `masks` must exclude them.
        seeded_histories: Each user's ratings followed by `seeds`, or None without seeds. See `add_seeds`.
    """

    users: IndexArray
    k: int
    extra_items: IndexArray = NO_INDICES
    ranks_only_extra_items: bool = False
    masks: ItemMasks = NO_MASKS
    seeds: RaggedView = NO_SEEDS
    seeded_histories: Histories | None = None

    def get_histories(self, user_ratings: Adjacency) -> Histories:
        """Return the users' ratings, including the seeds. Stages read these in place of `user_ratings[users]`."""
        return self.seeded_histories or Histories(user_ratings, self.users)

    def take(self, rows: slice | IndexArray) -> Query:
        """Return the query for `users[rows]`."""
        extra_items = self.extra_items[rows] if self.extra_items.ndim == 2 else self.extra_items
        seeds, histories = self.seeds, self.seeded_histories
        if histories:
            seeds = RaggedView(seeds.start[rows], seeds.size[rows], seeds.values)
            histories = Histories(histories.ratings, histories.keys[rows])
        masks = self.masks.take(rows)
        return Query(self.users[rows], self.k, extra_items, self.ranks_only_extra_items, masks, seeds, histories)
