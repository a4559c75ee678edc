"""Which edges an erasure covers."""

from ..numeric.arrays import BoolArray, TimestampArray
from .edge_columns import EdgeColumns


def is_after_erasure(edges: EdgeColumns, erased_at: TimestampArray, *, are_links: bool = False) -> BoolArray:
    """Return whether each of `edges` is newer than `erased_at` of its source, and with `are_links`, of its target."""
    is_newer = edges.ts > erased_at[edges.source]
    if are_links:
        is_newer &= edges.ts > erased_at[edges.target]
    return is_newer
