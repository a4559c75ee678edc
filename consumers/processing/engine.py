"""Owns the model and the recommender: applies event batches, and swaps in the results of background jobs."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...models.clustering.recluster_job import ReclusterResult
from ...models.factorization.error_monitor import ErrorMonitor
from ...models.model import Model
from ...models.numeric.arrays import StateDict
from ...models.numeric.ragged_array import RaggedView
from ...models.queries.executor import QueryExecutor
from ...models.recommenders.base import Recommender
from ...models.recommenders.registry import create_recommender
from ...models.settings import ModelSettings
from ...models.state.profile_table import DictionaryColumn, ProfileContents
from ...models.state.store import ChangeSet, StateStore
from ...stream.errors import ThawrecError
from ...stream.events.batch import EventBatch, ProfileColumns, ProfileEvent
from ...stream.setting_types import DEFAULT_SCALE
from ..experiments.assignment import VariantAssigner
from ..experiments.settings import Experiment
from ..experiments.split_recommender import SplitRecommender, get_control_state
from ..monitoring.drift_history import DriftHistory, DriftSample, RebuildRecord, RebuildTrigger
from ..retention.settings import RetentionPolicy
from ..retention.watermark import Watermark
from ..sharding.settings import ShardPolicy
from .counters import Counters
from .engine_snapshot import EngineSnapshot, encode_metadata

logger = logging.getLogger(__name__)

_SETTINGS_WITHOUT_TRAINED_STATE = {"top_k", "personalization", "exploration", "rebuild_growth", "rebuild_rise"}
"""A recommender's stored state stays valid when these settings change."""


class ModelUpdate[T](NamedTuple):
    """The result of a background job, and `Counters.change_count` at the snapshot that the job read."""

    result: T
    change_count: int


class RecommenderEngine:
    """All mutable model state. Only the processing loop may call its methods.

    Args:
        settings: The model settings, or a command's settings that extend them.
        scale: The lowest and the highest rating. If None, the batches must have no ratings.
        snapshot: The initial state. Components whose settings differ from the snapshot's are refitted.
        retention: What expires. If None, nothing does.
        experiment: Splits the users among strategies. Its control replaces `settings.strategy`.
        shard_policy: Which users' events compactions retain. If None, the policy of `snapshot` applies.

    Attributes:
        model: A compaction replaces it, `recommender`, `queries` and `store`, and changes the user and item indices.
        queries: Answers list requests.
        watermark: None without `retention`.
        batch_log: While a compaction runs, it receives every batch that is applied.

    Raises:
        ThawrecError: `snapshot` contains ratings outside `scale`.
    """

    recommender: Recommender
    queries: QueryExecutor

    def __init__(
        self,
        settings: ModelSettings,
        scale: tuple[float, float] | None,
        snapshot: EngineSnapshot | None = None,
        retention: RetentionPolicy | None = None,
        experiment: Experiment | None = None,
        shard_policy: ShardPolicy | None = None,
    ) -> None:
        strategy = experiment.control.strategy if experiment else settings.strategy
        self.settings = settings = settings.extract_model_settings(strategy=strategy)
        self.experiment = experiment
        self.shard_policy = shard_policy or (snapshot.shard_policy if snapshot else None)
        self.rating_scale, scale = scale, scale or DEFAULT_SCALE
        self.monitor = ErrorMonitor(scale)
        self.history = DriftHistory()
        self.is_drift_detected = False
        self.watermark = Watermark(retention) if retention else None
        self.batch_log: deque[EventBatch] | None = None
        if snapshot is None:
            self.model = Model(settings, scale)
            self.counters = Counters()
            self._load_recommender({})
            return

        _validate_scale(snapshot, scale)
        self.counters = snapshot.counters
        self.monitor.load_state(snapshot.monitor_state)
        if self.watermark:
            self.watermark.load_state(snapshot.watermark_state, snapshot.store)
        self.model = Model(settings, scale, snapshot.store, snapshot.shared_model_state)
        can_restore = _has_same_training_inputs(snapshot, settings, scale)
        self._load_recommender(snapshot.recommender_state if can_restore else {})

    @property
    def store(self) -> StateStore:
        return self.model.store

    @property
    def variant_assigner(self) -> VariantAssigner | None:
        """None without an experiment."""
        return self.recommender.assigner if isinstance(self.recommender, SplitRecommender) else None

    @property
    def stored_event_count(self) -> int:
        """The approximate number of stored ratings, links, users and items."""
        store = self.store
        return len(store.ratings) + len(store.links) + len(store.users) + len(store.items)

    def process_batch(self, batch: EventBatch) -> list[ChangeSet]:
        """Apply `batch` to the store and to every model, and return the change sets in order."""
        event_count = len(batch)
        if self.watermark:
            self.watermark.advance(batch)
            batch = self.watermark.drop_late_events(batch)
        if self.batch_log is not None:
            self.batch_log.append(batch)
        store, change_sets = self.store, []
        for profiles, upsert in ((batch.items, store.upsert_items), (batch.users, store.upsert_users)):
            if profiles:
                change_sets.append(self._update_models(upsert(*_to_profile_columns(profiles))))
        if stock := batch.availability:
            change_sets.append(self._update_models(store.apply_availability(stock.item, stock.is_available, stock.ts)))
        if filters := batch.filters:
            terms = list(map(orjson.loads, filters.terms))
            change_sets.append(self._update_models(store.apply_filters(filters.user, terms, filters.ts)))
        if aliases := batch.aliases:
            change_sets.append(self._update_models(store.apply_aliases(aliases.user, aliases.alias, aliases.ts)))
        if links := batch.links:
            change_set = store.apply_links(links.user, links.friend, links.weight, links.ts, links.mutual)
            change_sets.append(self._update_models(change_set))
        if ratings := batch.ratings:
            change_set = store.apply_ratings(ratings.user, ratings.item, ratings.value, ratings.ts, ratings.deleted)
            change_sets.append(self._update_models(change_set))
        if events := batch.interactions:
            change_set = store.apply_interactions(events.user, events.item, events.type, events.ts, events.deleted)
            change_sets.append(self._update_models(change_set))

        counters, clustering = self.counters, self.model.clustering
        counters.event_count += event_count
        if batch.rejected_events:
            new_counts = Counter(event.code for event in batch.rejected_events)
            counters.rejected_count_by_code = dict(Counter(counters.rejected_count_by_code) + new_counts)
        self.history.record_sample(DriftSample(counters.event_count, clustering.drift.diff, clustering.threshold))
        return change_sets

    def restore_erasures(self, erased_at_by_id_hash: Mapping[str, int]) -> None:
        """Apply the erasures that `reset` kept. The engine must be empty."""
        if erased_at_by_id_hash:
            self._update_models(self.store.restore_erasures(erased_at_by_id_hash))

    def prepare_rebuild(self) -> Callable[[], ModelUpdate[ReclusterResult]]:
        """Return a function that reclusters, on any thread. Follow it with `apply_rebuild` or `cancel_rebuild`."""
        run_rebuild, change_count = self.model.clustering.prepare_rebuild(), self.counters.change_count
        return lambda: ModelUpdate(run_rebuild(), change_count)

    def apply_rebuild(self, update: ModelUpdate[ReclusterResult], trigger: RebuildTrigger) -> None:
        """Swap in the new clusters, which outdates every list."""
        counters, clustering = self.counters, self.model.clustering
        diff_before, threshold = clustering.drift.diff, clustering.threshold
        clustering.finish_rebuild(update.result)
        self.recommender.on_clusters_updated()
        self.is_drift_detected = False
        counters.rebuild_count += 1
        counters.change_count_at_rebuild = update.change_count
        diff_after = clustering.drift.diff
        self.history.record_rebuild(RebuildRecord(counters.event_count, trigger, diff_before, threshold, diff_after))
        logger.info("rebuild %d (%s): diff(t) %.6g -> %.6g", counters.rebuild_count, trigger, diff_before, diff_after)

    def cancel_rebuild(self) -> None:
        """Stop recording changes for a rebuild that failed."""
        self.model.clustering.finish_rebuild(None)

    def prepare_training(self) -> Callable[[], ModelUpdate[Any]]:
        """Return a function that trains the recommender, on any thread. Pass its result to `apply_training`."""
        copy_store, change_count = self.store.prepare_snapshot(for_training=True), self.counters.change_count
        return lambda: ModelUpdate(self.recommender.train(copy_store()), change_count)

    def apply_training(self, update: ModelUpdate[Any]) -> None:
        """Swap in the trained state, which outdates every list."""
        self.recommender.load_training_result(update.result)
        self.counters.change_count_at_training = update.change_count

    def replace_models(self, successor: RecommenderEngine, expired_rating_count: int) -> None:
        """Swap in the store and the models of `successor`, the result of a compaction. That outdates every list."""
        old_drift, drift = self.model.clustering.drift, successor.model.clustering.drift
        # The expired ratings took their error with them, which must not postpone the next rebuild.
        drift.diff_at_rebuild = max(old_drift.diff_at_rebuild - (old_drift.diff - drift.diff), 0)
        self.model, self.recommender, self.queries = successor.model, successor.recommender, successor.queries
        self.counters.change_count += expired_rating_count

    def create_snapshot(self) -> EngineSnapshot:
        return self.prepare_snapshot()()

    def prepare_snapshot(self) -> Callable[[], EngineSnapshot]:
        """Return a function that returns the current state. It does most of the copying, and runs on any thread."""
        monitor_state = self.monitor.get_state()
        watermark_state = self.watermark.get_state() if self.watermark else None
        metadata = encode_metadata(
            self.rating_scale, self.settings, self.counters, monitor_state, watermark_state, self.shard_policy
        )
        recommender_state = self.recommender.get_state()
        copy_store, copy_model_state = self.store.prepare_snapshot(), self.model.prepare_state()
        return lambda: EngineSnapshot.from_components(copy_store(), metadata, recommender_state, copy_model_state())

    def _load_recommender(self, state: StateDict) -> None:
        if self.experiment:
            self.recommender = split_recommender = SplitRecommender(self.model, state, self.experiment)
            needs_training = split_recommender.has_untrained_strategy
        else:
            state = get_control_state(state)
            self.recommender, needs_training = create_recommender(self.model, state or None), not state
        self.queries = QueryExecutor(self.recommender)
        if needs_training:
            self.counters.change_count_at_training = 0

    def _update_models(self, change_set: ChangeSet) -> ChangeSet:
        actual, predicted = self.model.apply_changes(change_set)
        if len(actual):
            self.is_drift_detected |= self.monitor.update(actual, predicted)
        self.recommender.apply_changes(change_set)
        self.queries.apply_changes(change_set)
        changed = change_set.ratings.row, change_set.links.row, change_set.updated_users, change_set.updated_items
        self.counters.change_count += sum(map(len, changed))
        return change_set


def _to_profile_columns(profiles: Sequence[ProfileEvent]) -> tuple[Any, ...]:
    """Return the ids, timestamps and contents of `profiles`."""
    if not isinstance(profiles, ProfileColumns):
        return tuple(zip(*profiles, strict=True))
    attributes, categories = DictionaryColumn(*profiles.attributes), DictionaryColumn(*profiles.categories)
    sizes, values = profiles.perception
    perception = RaggedView.from_sizes(sizes.copy(), values.astype(np.float32))
    return profiles.ids, profiles.ts, ProfileContents(profiles.documents, attributes, categories, perception)


def _has_same_training_inputs(snapshot: EngineSnapshot, settings: ModelSettings, scale: tuple[float, float]) -> bool:
    stored_settings = snapshot.settings.model_dump(exclude=_SETTINGS_WITHOUT_TRAINED_STATE)
    return snapshot.scale == scale and stored_settings == settings.model_dump(exclude=_SETTINGS_WITHOUT_TRAINED_STATE)


def _validate_scale(snapshot: EngineSnapshot, scale: tuple[float, float]) -> None:
    values, (low, high) = snapshot.store.ratings.value, np.array(scale, np.float32)
    if (values < low).any() or (values > high).any():
        raise ThawrecError(
            f"the checkpoint contains ratings from {np.nanmin(values):g} to {np.nanmax(values):g}, outside "
            f"--scale {scale[0]:g} {scale[1]:g}; pass a scale that includes them, or omit --scale"
        )
