"""Builds the checkpoints of M shards from those of N, holding one source and one target in memory at a time.

Each user's events come from their owner's checkpoint. What all shards store comes from the least advanced one. The
result resumes at the lowest offset of each partition, so it reads again whatever only some sources had applied.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import orjson

from ...models.state.edge_columns import NO_EDGES, EdgeColumns
from ...models.state.interaction_table import NO_INTERACTIONS, TOMBSTONE_FLAG
from ...models.state.snapshot import StateSnapshot
from ...stream.errors import ThawrecError
from ...stream.events.batch import (
    EventBatch,
    InteractionColumns,
    LinkColumns,
    ProfileEvent,
    RatingColumns,
    RejectedEvent,
)
from ...stream.events.id_columns import DictionaryIdColumn
from ...stream.kafka.offsets import Position, merge_positions, to_offsets
from ...stream.shard import Shard
from ..checkpointing.file_format import Checkpoint
from ..checkpointing.store import list_state_directories, read_newest_checkpoint
from ..processing.engine import RecommenderEngine
from ..processing.offline import apply_backfill_parts, run_idle_jobs
from .ownership import find_owned_users
from .settings import ShardPolicy

_ONLY_SHARD = Shard(0, 1)


class Resharder:
    """Reads and checks the checkpoints in `directories`, which must be those of every shard, in any order.

    Raises:
        ThawrecError: A checkpoint or a shard is missing or repeated, or the shards read different topics.
    """

    def __init__(self, directories: Sequence[Path]) -> None:
        self._directories: dict[Shard, Path] = {}
        positions: dict[Path, Position | None] = {}
        self._dead_letters: list[RejectedEvent] = []
        backfilled_counts = set()
        for directory in directories:
            checkpoint = _read_checkpoint(directory)
            shard = policy.shard if (policy := checkpoint.snapshot.shard_policy) else _ONLY_SHARD
            if shard in self._directories:
                raise ThawrecError(f"{self._directories[shard]} and {directory} both contain shard {shard}")
            self._directories[shard], positions[directory] = directory, checkpoint.position
            self._dead_letters += checkpoint.pending_dead_letters
            backfilled_counts.add(checkpoint.snapshot.counters.backfilled_count)
            del checkpoint
        if self._directories.keys() != {Shard(index, len(directories)) for index in range(len(directories))}:
            found = ", ".join(map(str, sorted(self._directories)))
            raise ThawrecError(f"give one --source for every shard; the given ones contain {found}")
        if len(backfilled_counts) > 1:
            raise ThawrecError("the shards have different backfills; run the same 'thawrec replay' for each of them")
        self._position = merge_positions(list(positions.values()))
        self._base_directory = min(positions, key=lambda path: sum(to_offsets(positions[path] or {}).values()))

    def create_checkpoint(self, policy: ShardPolicy) -> Checkpoint:
        """Return the checkpoint of `policy.shard`. With a shard count of 1, it is unsharded."""
        snapshot = _read_checkpoint(self._base_directory).snapshot
        edges = {"ratings": NO_EDGES, "seen": NO_EDGES, "links": NO_EDGES}
        store = snapshot.store._replace(**edges, interactions=NO_INTERACTIONS, pruned_counts=None)  # type: ignore[arg-type]
        snapshot = snapshot._replace(store=store)
        engine = RecommenderEngine(snapshot.settings, snapshot.rating_scale, snapshot, shard_policy=policy)
        counters = deepcopy(engine.counters)
        del snapshot, store
        apply_backfill_parts(engine, self._iter_batches())
        run_idle_jobs(engine)
        engine.counters.event_count, engine.counters.backfilled_count = counters.event_count, counters.backfilled_count
        engine.shard_policy = policy if policy.shard.shard_count > 1 else None
        dead_letters = self._dead_letters if policy.shard.shard_index == 0 else ()
        return Checkpoint(engine.create_snapshot(), self._position, dead_letters)

    def _iter_batches(self) -> Iterator[EventBatch]:
        """Links come first, because they decide which feedback is retained."""
        for iter_events in (_iter_links, _iter_feedback):
            for shard, directory in self._directories.items():
                store = _read_checkpoint(directory).snapshot.store
                yield from iter_events(store, find_owned_users(shard, store.users))
                del store


def _read_checkpoint(directory: Path) -> Checkpoint:
    if not (loaded := read_newest_checkpoint(*list_state_directories(directory))):
        raise ThawrecError(f"there is no checkpoint in {directory}")
    return loaded.checkpoint


def _select_edges(edges: EdgeColumns, is_owned: np.ndarray) -> EdgeColumns:
    rows = np.flatnonzero(is_owned[edges.source])
    return edges.take(rows[np.argsort(edges.ts[rows], kind="stable")])


def _iter_links(store: StateSnapshot, is_owned: np.ndarray) -> Iterator[EventBatch]:
    user_ids, links = np.array(list(store.users), object), _select_edges(store.links, is_owned)
    if len(links.ts):
        users, friends = (DictionaryIdColumn(user_ids, column) for column in links[:2])
        yield EventBatch(links=LinkColumns(users, friends, links.value, links.ts, np.zeros(len(links.ts), np.bool_)))


def _iter_feedback(store: StateSnapshot, is_owned: np.ndarray) -> Iterator[EventBatch]:
    """Yield one batch of seen flags and one of everything else, unless they are empty."""
    user_ids, item_ids = (np.array(list(ids), object) for ids in (store.users, store.items))

    def to_rating_columns(edges: EdgeColumns, is_deleted: np.ndarray) -> RatingColumns | None:
        users, items = DictionaryIdColumn(user_ids, edges.source), DictionaryIdColumn(item_ids, edges.target)
        return RatingColumns(users, items, edges.value, edges.ts, is_deleted) or None

    seen = _select_edges(store.seen, is_owned)
    if columns := to_rating_columns(seen._replace(value=np.full_like(seen.value, np.nan)), np.isnan(seen.value)):
        yield EventBatch(ratings=columns)

    profiles, ratings = store.user_profiles, _select_edges(store.ratings, is_owned)
    rows = np.flatnonzero(is_owned[store.interactions.user])
    interactions = store.interactions.take(rows[np.argsort(store.interactions.ts[rows], kind="stable")])
    type_codes = (interactions.type & np.uint8(TOMBSTONE_FLAG - 1)).astype(np.int32)
    batch = EventBatch(
        users=[
            ProfileEvent(user_ids[user], int(profiles.ts[user]), orjson.loads(str(profiles.documents[user])))
            for user in np.flatnonzero(is_owned & profiles.present).tolist()
        ],
        ratings=to_rating_columns(ratings, np.isnan(ratings.value)),
        interactions=InteractionColumns(
            DictionaryIdColumn(user_ids, interactions.user),
            DictionaryIdColumn(item_ids, interactions.item),
            DictionaryIdColumn(np.array(store.interaction_types, object), type_codes),
            interactions.ts,
            interactions.type >= TOMBSTONE_FLAG,
        )
        or None,
    )
    if batch:
        yield batch
