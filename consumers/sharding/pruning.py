"""The retention rule of a shard, which a compaction applies.

A shard keeps every event of its resident users: those it owns, and the ids that aliases join to them. Of the others it
keeps the newest `shared_event_count` events, a short history of its users' friends, and each item's newest feedback.
Items, alias claims, filters and erasures are kept by every shard.
"""

import numpy as np

from ...models.feedback.timestamps import compute_occurrence_index
from ...models.numeric.arrays import BoolArray, IndexArray, TimestampArray
from ...models.popularity.decayed_counter import fit_counter
from ...models.popularity.item_statistics import PRUNED_COLUMNS
from ...models.state.edge_columns import NO_EDGES, EdgeColumns
from ...models.state.expiry import ExpiryRule, include_aliases
from ...models.state.feedback_store import FeedbackStore
from ...models.state.implied_ratings import FeedbackSettings
from ...models.state.interaction_table import TOMBSTONE_FLAG
from ...models.state.snapshot import StateSnapshot
from .ownership import find_friends, find_owned_users
from .settings import ShardPolicy

FRIEND_HISTORY_LENGTH = 16


def prune_snapshot(
    policy: ShardPolicy, feedback_settings: FeedbackSettings, rule: ExpiryRule, snapshot: StateSnapshot
) -> StateSnapshot:
    """Return `snapshot` without the rows and profiles that `policy` does not retain, or itself if there are none.

    The indices do not change. The removed feedback is added to `pruned_counts`. `rule` must be the one that the caller
    applies next: it lowers `pruned_counts` by the fraction of the resident users' feedback that expires.
    """
    is_resident = include_aliases(find_owned_users(policy.shard, snapshot.users), snapshot.aliases)
    rating_mask, seen_mask, interaction_mask, link_mask = masks = _select_rows(
        snapshot, is_resident, policy.shared_event_count, feedback_settings
    )
    pruned = snapshot._replace(
        ratings=_sort_by_time(snapshot.ratings.take(rating_mask)),
        seen=snapshot.seen.take(seen_mask),
        interactions=snapshot.interactions.take(interaction_mask),
        links=snapshot.links.take(link_mask),
    )
    has_profile = snapshot.user_profiles.present & (is_resident | _find_referenced_users(pruned))
    retained_fraction = _estimate_retained_fraction(snapshot, is_resident, rule)
    is_unchanged = all(mask.all() for mask in masks) and np.array_equal(has_profile, snapshot.user_profiles.present)
    if is_unchanged and retained_fraction == 1 and np.array_equal(pruned.ratings.ts, snapshot.ratings.ts):
        return snapshot
    removed = snapshot._replace(
        ratings=snapshot.ratings.take(
            ~rating_mask & (rule.is_retained(snapshot.ratings.ts) | (not rule.expires_ratings))
        ),
        interactions=snapshot.interactions.take(~interaction_mask & rule.is_retained(snapshot.interactions.ts)),
        seen=NO_EDGES,
        aliases=NO_EDGES,
    )
    counts = _count_removed_feedback(removed, pruned, is_resident, feedback_settings)
    if snapshot.pruned_counts is not None:
        counts[: len(snapshot.pruned_counts)] += retained_fraction * snapshot.pruned_counts
    return pruned._replace(user_profiles=snapshot.user_profiles._replace(present=has_profile), pruned_counts=counts)


def _select_rows(
    snapshot: StateSnapshot, is_resident: BoolArray, shared_event_count: int, feedback_settings: FeedbackSettings
) -> list[BoolArray]:
    """Return masks of the retained ratings, seen flags, interactions and links."""
    ratings, seen, interactions, links = snapshot.ratings, snapshot.seen, snapshot.interactions, snapshot.links
    tables = ratings, seen, interactions, links
    masks = [is_resident[table[0]] for table in tables]
    masks[-1] |= is_resident[links.target]  # the privacy rule reads both directions
    rows_by_table = [np.flatnonzero(~mask) for mask in masks]

    def gather(*columns: np.ndarray) -> np.ndarray:
        return np.concatenate([column[rows] for column, rows in zip(columns, rows_by_table, strict=True)])

    weights = feedback_settings.encode(snapshot.interaction_types).weights
    has_weight = np.abs(weights[interactions.type & np.uint8(TOMBSTONE_FLAG - 1)]) > 0
    no_seen, no_links = np.zeros(len(seen.ts), np.bool_), np.zeros(len(links.ts), np.bool_)
    is_feedback = gather(np.ones(len(ratings.ts), np.bool_), no_seen, has_weight, no_links)
    is_live = gather(~np.isnan(ratings.value), no_seen, has_weight & (interactions.type < TOMBSTONE_FLAG), no_links)
    users, items = gather(*(table[0] for table in tables)), gather(*(table[1] for table in tables))
    order = _order_newest_first(gather(*(table.ts for table in tables)))

    history_lengths = find_friends(links, is_resident) * np.int32(FRIEND_HISTORY_LENGTH)
    # Retention expires the claims of an account without feedback, and an erasure must still find its aliases.
    for members in snapshot.aliases[:2]:
        history_lengths[members] = np.maximum(history_lengths[members], 1)
    is_retained = np.zeros(len(order), np.bool_)
    is_retained[order[:shared_event_count]] = True
    rows = order[is_feedback[order]]
    is_retained[rows[compute_occurrence_index(users[rows]) < history_lengths[users[rows]]]] = True
    rows = order[is_live[order]]  # an item without a profile is available only while it has feedback
    is_retained[rows[compute_occurrence_index(items[rows]) == 0]] = True

    boundaries = np.cumsum([len(rows) for rows in rows_by_table])[:-1]
    for mask, rows, values in zip(masks, rows_by_table, np.split(is_retained, boundaries), strict=True):
        mask[rows] = values
    return masks


def _order_newest_first(timestamps: TimestampArray) -> IndexArray:
    return np.argsort(timestamps, kind="stable")[::-1].astype(np.int32)


def _sort_by_time(edges: EdgeColumns) -> EdgeColumns:
    """Kernels read the last entries of an adjacency list as the newest, but summaries and backfills arrive late."""
    return edges.take(np.argsort(edges.ts, kind="stable")) if (edges.ts[1:] < edges.ts[:-1]).any() else edges


def _find_referenced_users(snapshot: StateSnapshot) -> BoolArray:
    is_referenced = np.zeros(len(snapshot.users), np.bool_)
    feedback_users = snapshot.ratings.source, snapshot.seen.source, snapshot.interactions.user
    for users in (*feedback_users, *snapshot.links[:2], *snapshot.aliases[:2]):
        is_referenced[users] = True
    is_referenced[list(snapshot.user_filters)] = True
    return is_referenced


def _estimate_retained_fraction(snapshot: StateSnapshot, is_resident: BoolArray, rule: ExpiryRule) -> float:
    """The resident users are a uniform sample, so their feedback expires at the rate of the pruned feedback."""
    if not rule.watermark_ms:
        return 1
    interaction_ts = snapshot.interactions.ts[is_resident[snapshot.interactions.user]]
    rating_ts = snapshot.ratings.ts[is_resident[snapshot.ratings.source]]
    expired_count = np.count_nonzero(~rule.is_retained(interaction_ts))
    expired_count += np.count_nonzero(~rule.is_retained(rating_ts)) if rule.expires_ratings else 0
    return 1 - int(expired_count) / max(len(interaction_ts) + len(rating_ts), 1)


def _count_removed_feedback(
    removed: StateSnapshot, retained: StateSnapshot, is_resident: BoolArray, settings: FeedbackSettings
) -> np.ndarray:
    """Return `PRUNED_COLUMNS` by item, over the user-item pairs that are in `removed` and not in `retained`."""
    item_count = len(removed.items)
    ratings = FeedbackStore(len(removed.users), item_count, settings, removed).ratings.columns
    weights = settings.encode(retained.interaction_types).weights
    interactions = retained.interactions.take(np.abs(weights[retained.interactions.type]) > 0)
    retained_pairs = [
        (users.astype(np.int64) * item_count + items)[~is_resident[users]]
        for users, items, *_ in (retained.ratings, interactions)
    ]
    pairs = ratings.source.astype(np.int64) * item_count + ratings.target
    ratings = ratings.take(~np.isin(pairs, np.concatenate(retained_pairs)))
    counts: np.ndarray = fit_counter(ratings, item_count, settings.scale)[0]["counts"]
    return counts[:, PRUNED_COLUMNS].astype(np.float64)
