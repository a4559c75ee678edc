"""The output of `replay`: a model summary, and either all lists or a sample."""

from typing import BinaryIO

import numpy as np

from ...consumers.processing.engine import RecommenderEngine
from ...consumers.publishing.export import export_lists
from ...consumers.publishing.serialization import serialize_lists
from ...consumers.sharding.ownership import find_owned_users
from ...models.numeric.arrays import IndexArray
from .console import create_progress, print_diagnostic, print_line, print_table

_SAMPLE_USER_COUNT = 8
_SAMPLE_ITEM_COUNT = 3


def print_model_summary(engine: RecommenderEngine) -> None:
    store = engine.model.store
    item_count = np.count_nonzero(engine.model.item_statistics.is_available)
    interactions = f"{len(store.feedback.interactions):,} interactions, " if store.feedback.has_interactions else ""
    print_diagnostic(
        f"model: {len(store.feedback.explicit_ratings):,} ratings, {interactions}{len(store.links):,} one-way links, "
        f"{store.users.active_count:,} users, {item_count:,} items; {engine.counters.rebuild_count} rebuilds"
    )


def write_lists(engine: RecommenderEngine, output: BinaryIO, *, cold_only: bool) -> int:
    """Write the list of every user, or of every cold user, to `output` as JSON Lines. Return the user count."""
    users = _get_active_users(engine)
    if cold_only:
        users = users[engine.model.is_cold(users)]
    with export_lists(engine, users) as chunks, create_progress() as progress:
        task = progress.add_task("ranking", total=len(users))
        for chunk in chunks:
            output.write(chunk)
            progress.advance(task, chunk.count(b"\n"))
    return len(users)


def print_sample_lists(engine: RecommenderEngine) -> None:
    """Print the top items of the users with the fewest ratings."""
    store, users = engine.model.store, _get_active_users(engine)
    rating_counts, link_counts = store.ratings.by_source.degrees, store.links.by_source.degrees
    coldest_users = users[np.argsort(rating_counts[users], kind="stable")[:_SAMPLE_USER_COUNT]]
    lists = serialize_lists(engine, engine.recommender.recommend(coldest_users, _SAMPLE_ITEM_COUNT))
    rows = []
    for user, recommendations in zip(coldest_users, lists, strict=True):
        entries = zip(recommendations["items"], recommendations["reasons"], strict=True)
        top_items = ", ".join(f"{item_id} ({reason})" for item_id, reason in entries)
        rows.append((store.users.ids[user], rating_counts[user], link_counts[user], top_items))
    count_label = "items" if store.feedback.has_interactions else "ratings"
    print_table(["user", count_label, "links", "top items"], rows, "The coldest users")
    print_line("Write every list with --lists FILE, or a checkpoint with --state-dir DIR.")


def _get_active_users(engine: RecommenderEngine) -> IndexArray:
    if policy := engine.shard_policy:
        return np.flatnonzero(find_owned_users(policy.shard, engine.store.users.ids)).astype(np.int32)
    return np.flatnonzero([user_id is not None for user_id in engine.model.store.users.ids]).astype(np.int32)
