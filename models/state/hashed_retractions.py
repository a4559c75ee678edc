"""The retractions of an erased user that are dated after the erasure, in a form that names no item or friend.

They must outlive a restart, because the event that one retracts can still arrive. Each is stored as a digest of a
retraction key, which is derived from the user's id and never stored, so only someone who knows the id can test for it.
"""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from ..numeric.arrays import BoolArray, TimestampArray

type HashedRetractions = dict[str, dict[str, int]]
"""By table and `hash_retraction`, the timestamp of the newest retraction. The tables are checkpoint keys."""

RATINGS, INTERACTIONS, LINKS = "ratings", "interactions", "links"


def derive_retraction_key(user_id: str) -> str:
    """Return a digest of `user_id` that cannot be computed from its `hash_id`."""
    return blake2b(user_id.encode(), digest_size=16, person=b"retraction").hexdigest()


def hash_retraction(retraction_key: str, *targets: str) -> str:
    """Return the digest of an item id; of an item id and an interaction type; or of a friend's retraction key."""
    return blake2b("\0".join([retraction_key, *targets]).encode(), digest_size=16).hexdigest()


def find_retracted(
    retractions: HashedRetractions,
    table: str,
    has_erasure: BoolArray,
    timestamps: TimestampArray,
    user_ids: Sequence[str],
    *target_columns: Sequence[str],
) -> BoolArray:
    """Return a mask of the events that `retractions` cover. Only the events in the mask `has_erasure` can be.

    `target_columns` are the item ids; the item ids and the interaction types; or the friends' ids.
    """
    is_retracted = np.zeros(len(timestamps), np.bool_)
    if retracted_at := retractions.get(table):
        for row in np.flatnonzero(has_erasure).tolist():
            targets = [derive_retraction_key(ids[row]) if table == LINKS else ids[row] for ids in target_columns]
            digest = hash_retraction(derive_retraction_key(user_ids[row]), *targets)
            is_retracted[row] = timestamps[row] <= retracted_at.get(digest, -1)
    return is_retracted
