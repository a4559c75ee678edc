"""Removes expired events from a snapshot, then the users and items that have nothing left.

An undated row, whose `ts` is 0, never expires, because its age is unknown. Links, filters, item profiles, availability,
withdrawals and erasures never expire either: an event that an erasure covers is accepted however old it is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from ...stream.events.batch import MISSING_TIMESTAMP
from ..numeric.arrays import NO_TIMESTAMP, BoolArray, TimestampArray
from ..numeric.index_mapping import IndexMapping
from .edge_columns import EdgeColumns
from .hashed_retractions import INTERACTIONS, RATINGS
from .snapshot import StateSnapshot
from .vocabulary import hash_id


class ExpiryRule(NamedTuple):
    """What to remove.

    Attributes:
        watermark_ms: Events that are dated before it have expired.
        expires_ratings: Whether ratings and seen flags expire, like interactions.
        expires_profiles: Whether an inactive user expires although they have a profile or an alias. Those cannot be
            recovered, so it must be false while unread events could show that the user is active.
    """

    watermark_ms: int
    expires_ratings: bool = False
    expires_profiles: bool = True

    def is_retained(self, timestamps: TimestampArray) -> BoolArray:
        """Return whether each of `timestamps` is recent or missing."""
        return (timestamps >= self.watermark_ms) | (timestamps == MISSING_TIMESTAMP)


class ExpiryResult(NamedTuple):
    snapshot: StateSnapshot
    users: IndexMapping
    items: IndexMapping
    is_expired_user: BoolArray  # by old index; an erased user expires but keeps an index


def expire_snapshot(
    snapshot: StateSnapshot, rule: ExpiryRule, prune: Callable[[StateSnapshot], StateSnapshot] | None = None
) -> ExpiryResult | None:
    """Return `snapshot` without what `rule` expires, renumbered and in the same order. Return None if nothing does.

    `prune` first removes further rows and profiles. It returns its argument if there are none.
    """
    snapshot, is_pruned = snapshot.drop_erased_rows(), False
    if prune and (pruned := prune(snapshot)) is not snapshot:
        snapshot, is_pruned = pruned, True
    event_count = _count_feedback_rows(snapshot)
    snapshot = snapshot._replace(interactions=snapshot.interactions.take(rule.is_retained(snapshot.interactions.ts)))
    if rule.expires_ratings:
        ratings, seen = (edges.take(rule.is_retained(edges.ts)) for edges in (snapshot.ratings, snapshot.seen))
        snapshot = snapshot._replace(ratings=ratings, seen=seen)
    retractions = dict(snapshot.hashed_retractions)
    for table in retractions.keys() & ({INTERACTIONS, RATINGS} if rule.expires_ratings else {INTERACTIONS}):
        retractions[table] = {digest: ts for digest, ts in retractions[table].items() if ts >= rule.watermark_ms}
    snapshot = snapshot._replace(hashed_retractions=retractions)
    is_active, is_referenced = _find_active_users(snapshot, rule), _find_referenced_items(snapshot)
    is_expired = ~is_active
    is_expired[list(snapshot.erased_id_hashes.values())] = False
    has_removed_rows = is_pruned or event_count != _count_feedback_rows(snapshot)
    if not has_removed_rows and not is_expired.any() and is_referenced.all():
        return None

    is_erased, claims = snapshot.erased_at != NO_TIMESTAMP, snapshot.aliases
    # A later erasure of a user must still reach the aliases that their earlier erasure covered.
    is_erased_claim = claims.ts <= snapshot.erased_at[claims.source]
    snapshot = snapshot._replace(aliases=claims.take(is_active[claims.source] | is_erased_claim))
    is_retained = is_active | is_erased
    snapshot = _mask_users(snapshot, is_expired & is_erased).select_users(is_retained).select_items(is_referenced)
    return ExpiryResult(
        snapshot, IndexMapping.from_mask(is_retained), IndexMapping.from_mask(is_referenced), is_expired
    )


def _count_feedback_rows(snapshot: StateSnapshot) -> int:
    return len(snapshot.interactions.ts) + len(snapshot.ratings.ts) + len(snapshot.seen.ts)


def _find_active_users(snapshot: StateSnapshot, rule: ExpiryRule) -> BoolArray:
    """Return a mask of the users who have a row or a recent event, or share an account with one who has.

    A tombstone counts as a row, since it must keep rejecting the events that it covers.
    """
    profiles, claims, links = snapshot.user_profiles, snapshot.aliases, snapshot.links
    if rule.expires_profiles:
        is_active = profiles.present & rule.is_retained(profiles.ts)
        recent_claims = claims.take(rule.is_retained(claims.ts))
    else:
        is_active, recent_claims = profiles.present.copy(), claims
    for users in (snapshot.interactions.user, snapshot.ratings.source, snapshot.seen.source, *links[:2]):
        is_active[users] = True
    is_active[recent_claims.source] = True
    is_active[[user for user, (ts, terms) in snapshot.user_filters.items() if terms or ts >= rule.watermark_ms]] = True
    return include_aliases(is_active, claims)


def include_aliases(is_active: BoolArray, claims: EdgeColumns) -> BoolArray:
    """Extend the user mask `is_active` to every id that `claims` connect to one of its users."""
    if not len(claims.ts):
        return is_active
    graph = coo_array((claims.value, (claims.source, claims.target)), shape=(len(is_active),) * 2)
    component_count, components = connected_components(graph, directed=False)
    is_active_component = np.zeros(component_count, np.bool_)
    is_active_component[components[is_active]] = True
    return is_active_component[components]


def _find_referenced_items(snapshot: StateSnapshot) -> BoolArray:
    is_referenced: BoolArray = snapshot.item_profiles.ts != NO_TIMESTAMP
    for items in (snapshot.interactions.item, snapshot.ratings.target, snapshot.seen.target):
        is_referenced[items] = True
    is_referenced[list(snapshot.out_of_stock)] = True
    return is_referenced


def _mask_users(snapshot: StateSnapshot, is_selected: BoolArray) -> StateSnapshot:
    """Reduce the users in `is_selected`, who signed up again after an erasure, to the record of that erasure."""
    if not is_selected.any():
        return snapshot
    profiles = snapshot.user_profiles
    user_ids, documents, id_hashes = list(snapshot.users), list(profiles.documents), dict(snapshot.erased_id_hashes)
    for user in np.flatnonzero(is_selected).tolist():
        id_hashes[hash_id(str(user_ids[user]))] = user
        user_ids[user] = documents[user] = None
    attributes, categories, perception = (
        column._replace(size=column.size * ~is_selected)
        for column in (profiles.attributes, profiles.categories, profiles.perception)
    )
    profiles = profiles._replace(
        present=profiles.present & ~is_selected,
        documents=documents,
        attributes=attributes,
        categories=categories,
        perception=perception,
    )
    return snapshot._replace(users=user_ids, erased_id_hashes=id_hashes, user_profiles=profiles)
