"""Decides whether an item may appear in a user's list."""

from typing import NamedTuple

from ..numeric.arrays import BoolArray
from ..numeric.jit import kernel
from ..state.edge_table import EdgeTableView, contains_edge


class EligibilityFilter(NamedTuple):
    """The inputs of `is_eligible`. Any change to the store invalidates it."""

    is_available: BoolArray  # (items,)
    ratings: EdgeTableView
    seen: EdgeTableView


@kernel
def is_eligible(eligibility: EligibilityFilter, user: int, item: int) -> bool:
    """Return whether `item` is available, and `user` has neither rated nor seen it."""
    return (
        eligibility.is_available[item]
        and not contains_edge(eligibility.ratings, user, item)
        and not contains_edge(eligibility.seen, user, item)
    )
