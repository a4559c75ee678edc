"""Opens the service, after checking that it can resume without silently losing data."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from time import monotonic, sleep

from ..stream.errors import ThawrecError, UnavailableError
from ..stream.events.field_mapping import NullRecords
from ..stream.kafka.clients import warn_about_producer_timestamps
from ..stream.kafka.group_member import GroupMember
from ..stream.kafka.source import KafkaSource
from ..stream.redis.query_receiver import QueryReceiver
from ..stream.redis.writer import RedisWriter
from ..stream.registry.transcoder import create_transcoder
from ..stream.setting_types import DEFAULT_SCALE
from ..stream.settings import EVENT_TYPES, EventType
from .checkpointing.erasure_file import read_erasures
from .checkpointing.file_format import Checkpoint
from .checkpointing.store import CheckpointStore
from .coordination.deployment_guard import DeploymentGuard
from .processing.dead_letter_coordinator import DeadLetterCoordinator
from .processing.engine import RecommenderEngine
from .repair.missing_settings import validate_scale_is_unneeded
from .runtime.precompile import precompile_kernels
from .runtime.tuning import configure_gc, configure_gil, configure_malloc
from .service import ConsumerService
from .settings import ServiceSettings
from .sharding.checkpoint_check import check_checkpoint_shard

logger = logging.getLogger(__name__)

_RETRY_INTERVAL_SECONDS = 2
_RESTORE_HINT = (
    "Put a backup or another replica's checkpoint in --state-dir, or backfill with 'thawrec replay --state-dir'."
)
_BACKFILL_HINT = (
    "Put a backup or another replica's checkpoint in --state-dir. "
    "Nothing is lost if the backfill was exported after the oldest record that Kafka still has."
)
_TOMBSTONE_EVENT_TYPES: dict[NullRecords, tuple[EventType, ...]] = {
    "erase": ("users",),
    "reject": (),
    "ignore": EVENT_TYPES,  # each tombstone follows a delete event, which compaction removes with it
    "delete": EVENT_TYPES,
}
"""By --null-records, the event types for which a tombstone that compaction removes unread is a lost deletion."""


@contextmanager
def open_service(settings: ServiceSettings) -> Iterator[ConsumerService]:
    """Lock the state directory, connect to Kafka and Redis, and restore the engine from the newest checkpoint.

    Raises:
        UnavailableError: Kafka or Redis is still unavailable after `settings.connect_seconds`.
        ThawrecError: The checkpoint, Kafka and Redis are inconsistent, and `settings.accept_gap` is not set.
        DeploymentConflictError: Another deployment uses the key prefix or the consumer group.
    """
    configure_gil()
    configure_malloc()
    with ExitStack() as stack:
        open_store = CheckpointStore.acquire_replica_directory if settings.state_slots else CheckpointStore
        checkpoint_store = stack.enter_context(open_store(settings.state_dir))
        checkpoint = checkpoint_store.load()
        shard = settings.shard_policy.shard if settings.shard_policy else None
        if checkpoint:
            check_checkpoint_shard(checkpoint.snapshot, settings.shard_policy)
        scale = settings.scale or (checkpoint.snapshot.rating_scale if checkpoint else None)
        if checkpoint and not scale:
            validate_scale_is_unneeded(checkpoint.snapshot.counters.repair.rejections)
        writer = stack.enter_context(closing(RedisWriter(settings)))
        replica_id = checkpoint_store.get_replica_id()
        guard, source = _retry_until_timeout(
            partial(_connect, settings, writer, checkpoint, replica_id), settings.connect_seconds
        )
        stack.enter_context(closing(source))
        warn_about_producer_timestamps(settings)

        engine = _load_engine(settings, scale, checkpoint)
        if not checkpoint:
            engine.restore_erasures(read_erasures(settings.state_dir))
        dead_letters = checkpoint.pending_dead_letters if checkpoint else ()
        stored_position = checkpoint.position if checkpoint else None
        del checkpoint  # the engine has its own copy, and this frame lives as long as the service
        configure_gc()
        counts = f"{len(engine.store.feedback.explicit_ratings):,}", f"{len(engine.store.feedback.interactions):,}"
        logger.info("starting with %s ratings and %s interactions from %s", *counts, checkpoint_store.path)

        group = stack.enter_context(closing(GroupMember(settings, replica_id, writer.keys.prefix)))
        dead_letter_coordinator = DeadLetterCoordinator(settings, group, is_writer=not shard or shard.shard_index == 0)
        stack.enter_context(closing(dead_letter_coordinator))
        dead_letter_coordinator.add(dead_letters)
        query_receiver = stack.enter_context(closing(QueryReceiver(settings, shard)))
        service = ConsumerService(
            settings, engine, checkpoint_store, source, writer, group, dead_letter_coordinator, guard, query_receiver
        )
        if source.get_position() != stored_position:
            # Otherwise the restart after an early crash would fail the data loss checks, although nothing was lost.
            service.checkpoint_scheduler.request_checkpoint()
        yield service


def _load_engine(
    settings: ServiceSettings, scale: tuple[float, float] | None, checkpoint: Checkpoint | None
) -> RecommenderEngine:
    """Restore the engine while the kernels load. Indexing a large checkpoint releases the GIL, so the two overlap."""
    logger.info("loading the kernels; the first run compiles them, which takes about half a minute")
    logging.disable(logging.INFO)  # precompilation would log the rebuilds of its synthetic events
    with ThreadPoolExecutor(1) as executor:
        snapshot, experiment = checkpoint.snapshot if checkpoint else None, settings.parsed_experiment
        engine_future = executor.submit(
            RecommenderEngine, settings, scale, snapshot, settings.retention_policy, experiment, settings.shard_policy
        )
        for strategy in {variant.strategy for variant in experiment.variants} if experiment else {settings.strategy}:
            precompile_kernels(settings.extract_model_settings(strategy=strategy), scale or DEFAULT_SCALE)
    logging.disable(logging.NOTSET)
    return engine_future.result()


def _retry_until_timeout[T](operation: Callable[[], T], timeout_seconds: float) -> T:
    """Call `operation` until it succeeds. Re-raise `UnavailableError` after `timeout_seconds`."""
    deadline = monotonic() + timeout_seconds
    while True:
        try:
            return operation()
        except UnavailableError as error:
            if monotonic() >= deadline:
                raise
            logger.warning("%s; retrying in %g s", error, _RETRY_INTERVAL_SECONDS)
            sleep(_RETRY_INTERVAL_SECONDS)


def _connect(
    settings: ServiceSettings, writer: RedisWriter, checkpoint: Checkpoint | None, replica_id: str
) -> tuple[DeploymentGuard, KafkaSource]:
    """Check that the key prefix and the group belong to this deployment, open Kafka, and claim the prefix."""
    guard = DeploymentGuard(settings, writer)
    guard.check_exclusive_use(replica_id)
    if owner := guard.find_previous_owner(has_kafka_position=bool(checkpoint and checkpoint.position)):
        cause = f"the lists under the key prefix {writer.keys.prefix} belong to another deployment, with {owner}"
        _handle_data_loss(settings, cause, "Check --kafka and the topic names, or use another --key-prefix.")
    source = _open_source(settings, writer, checkpoint)
    try:
        guard.claim_prefix()
    except BaseException:
        source.close()
        raise
    return guard, source


def _open_source(settings: ServiceSettings, writer: RedisWriter, checkpoint: Checkpoint | None) -> KafkaSource:
    """Open Kafka at the offsets of `checkpoint`, and check that the checkpoint, Kafka and Redis are consistent."""
    # Redis is read first, so that a running replica cannot write past the end offsets that are read afterwards.
    max_fencing_token, has_lists = writer.get_max_fencing_token(), writer.has_lists()
    published_backfilled_count = (writer.status() or {}).get("backfilled", 0)
    position = checkpoint.position if checkpoint else None
    if published_backfilled_count > (checkpoint.snapshot.counters.backfilled_count if checkpoint else 0):
        cause = f"the lists in Redis reflect a backfill that is neither in Kafka nor in {settings.state_dir}"
        _handle_data_loss(settings, cause, _RESTORE_HINT)
    with ExitStack() as cleanup_on_error:
        source = KafkaSource(
            settings,
            position,
            settings.accept_gap,
            _TOMBSTONE_EVENT_TYPES[settings.null_records],
            route_groups=settings.route_groups,
            transcoder=create_transcoder(settings, settings.routes),
        )
        cleanup_on_error.callback(source.close)
        if has_lists and source.has_expired_records:  # only without a position
            state = "the checkpoint is a backfill without Kafka offsets" if checkpoint else "there is no checkpoint"
            cause = f"{state}, Kafka has dropped its oldest events, and the lists in Redis reflect them"
            _handle_data_loss(settings, cause, _BACKFILL_HINT if checkpoint else _RESTORE_HINT)
        if max_fencing_token > source.fencing_token + source.lag:
            cause = "the lists in Redis reflect more events than these topics ever held"
            _handle_data_loss(settings, cause, "Check --kafka and the topic names, or use another --key-prefix.")
            writer.reset_fencing_tokens()
        cleanup_on_error.pop_all()
    return source


def _handle_data_loss(settings: ServiceSettings, cause: str, recovery_hint: str) -> None:
    """Raise `ThawrecError`, or log a warning if `settings.accept_gap` is set."""
    if not settings.accept_gap:
        raise ThawrecError(
            f"{cause}. {recovery_hint} To continue with the remaining data, pass --accept-gap. "
            f"To start from scratch, run 'thawrec reset --state-dir {settings.state_dir}'."
        )
    logger.warning("%s; continuing, as --accept-gap allows", cause)
