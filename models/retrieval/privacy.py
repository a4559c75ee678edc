"""The rule that keeps a list from disclosing a user's likes to someone who merely follows that user.

A neighbor who follows the user has consented, and counts individually. Any other neighbor who is reached through links
is anonymous. The anonymous followees form one set and the anonymous two-hop neighbors another, and each set counts only
in aggregate.
"""

from ..numeric.jit import kernel
from ..state.edge_table import EdgeTableView, contains_edge

MIN_ANONYMOUS_NEIGHBORS = 5
"""A set with fewer members who have ratings is ignored."""
MIN_ANONYMOUS_SUPPORTERS = 3
"""A set's ratings of an item count only if at least this many of its members liked the item."""

NOT_ANONYMOUS, ANONYMOUS_FOLLOWEES, ANONYMOUS_TWO_HOP_NEIGHBORS = 0, 1, 2
"""The values of `Neighborhoods.anonymity_sets`."""


@kernel
def has_consented(links: EdgeTableView, neighbor: int, user: int) -> bool:
    """Return whether `neighbor` follows `user`."""
    return contains_edge(links, neighbor, user)
