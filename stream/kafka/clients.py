"""Connect kafka-python's clients, create topics and delete the consumer group."""

import logging
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import GroupIdNotFoundError, KafkaError, TopicAlreadyExistsError

from ..errors import ThawrecError, UnavailableError
from ..settings import EVENT_TYPES
from .internals import AUTHENTICATION_ERRORS, NetworkFactory
from .settings import KafkaSettings

REPLICATION_FACTOR = 3

_DAY_MS = 24 * 3600 * 1000
DEAD_LETTER_LIMITS_MS = {"retention.ms": 7 * _DAY_MS, "segment.ms": _DAY_MS}
"""Dead letters contain personal data. Retention deletes whole segments, so a record lasts at most the sum of both."""

BROKER_TIME_CONFIGS = {"message.timestamp.type": "LogAppendTime"}
"""With the broker's time on each record, a deletion is ordered correctly against a producer with a wrong clock."""

logger = logging.getLogger(__name__)

# At level DEBUG kafka-python logs passwords and payloads, so it must not inherit the root logger's level.
if not logging.getLogger("kafka").level:
    logging.getLogger("kafka").setLevel(logging.WARNING)


def connect[Client](client_type: Callable[..., Client], settings: KafkaSettings, **defaults: Any) -> Client:
    """Return a connected client.

    Args:
        client_type: `KafkaConsumer`, `KafkaProducer` or `KafkaAdminClient`.
        settings: The brokers and the user's options.
        defaults: kafka-python options, which the user's options override.

    Raises:
        UnavailableError: No broker is reachable.
        ThawrecError: An option is invalid, or authentication failed.
    """
    options = settings.get_client_options(client_type, **defaults)
    network_factory = NetworkFactory()
    try:
        return client_type(**options, kafka_client=network_factory)
    except (KafkaError, ValueError, TypeError) as error:
        cause = network_factory.bootstrap_error or error
        network_factory.close()
        if isinstance(cause, AUTHENTICATION_ERRORS) or not (isinstance(error, KafkaError) and error.retriable):
            raise ThawrecError(f"cannot use Kafka at {settings.kafka}: {cause}; check the Kafka options") from None
        raise UnavailableError(f"Kafka at {settings.kafka} is unavailable: {cause}") from None


def connect_admin(settings: KafkaSettings) -> Any:
    """Return a connected `KafkaAdminClient`, with the errors of `connect`."""
    return connect(KafkaAdminClient, settings, request_timeout_ms=5000)


def create_topics(settings: KafkaSettings, topics: Iterable[str] | None = None) -> None:
    """Create those of `topics` (default: `settings.all_topics`) that do not exist, if the ACLs allow it.

    A new topic has the broker's default partition count, and `REPLICATION_FACTOR` replicas if the cluster has that
    many brokers. The dead-letter topic gets `DEAD_LETTER_LIMITS_MS`, and the others `BROKER_TIME_CONFIGS`.
    """
    with closing(connect_admin(settings)) as admin:
        try:
            descriptions = admin.describe_topics(settings.all_topics if topics is None else list(topics))
            if missing_topics := [topic["name"] for topic in descriptions if topic["error_code"]]:
                _create_missing_topics(admin, missing_topics, settings.get_topic("dead-letters"))
        except KafkaError as error:
            logger.debug("no topic was created: %s", type(error).__name__)


def _create_missing_topics(admin: Any, topics: list[str], dead_letter_topic: str) -> None:
    # A dry run reports the broker's default replication factor, which must not be lowered.
    dry_run_results = admin.create_topics(topics, validate_only=True, raise_errors=False)["topics"]
    replication_factor = max(
        min(REPLICATION_FACTOR, len(admin.describe_cluster()["brokers"])),
        *(result.get("replication_factor") or 1 for result in dry_run_results),
    )
    options = {topic: {"replication_factor": replication_factor, "configs": BROKER_TIME_CONFIGS} for topic in topics}
    if dead_letter_topic in options:
        limits = {name: str(limit_ms) for name, limit_ms in DEAD_LETTER_LIMITS_MS.items()}
        options[dead_letter_topic]["configs"] = {"cleanup.policy": "delete", **limits}
    results = admin.create_topics(options, raise_errors=False)["topics"]
    if created_topics := [result["name"] for result in results if not result["error_code"]]:
        logger.info("created %s with replication factor %d", ", ".join(created_topics), replication_factor)
    # A topic that another process has just created may also be missing from the brokers' metadata.
    existing_topics = [result["name"] for result in results if result["error_code"] == TopicAlreadyExistsError.errno]
    admin.wait_for_topics(created_topics + existing_topics)


def fetch_topic_configs(admin: Any, topics: Iterable[str], names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Map each of `topics` to its configuration entries `names`, each a dict with `value` and `config_source`.

    A topic that does not exist, or whose configuration the ACLs hide, has no entries.
    """
    resources = [ConfigResource("topic", topic, dict.fromkeys(names)) for topic in topics]
    return admin.describe_configs(resources, config_filter="all").get("topic", {}) if resources else {}


def limit_dead_letter_retention(settings: KafkaSettings) -> None:
    """Apply `DEAD_LETTER_LIMITS_MS` where NAMESPACE.dead-letters inherits a longer duration from the broker.

    A value that is set on the topic is the operator's choice, and a topic named by --dead-letters-topic may contain
    another application's records, so neither is changed.
    """
    if settings.dead_letters_topic:
        return
    topic = settings.get_topic("dead-letters")
    with closing(connect_admin(settings)) as admin:
        try:
            changes = {
                name: str(DEAD_LETTER_LIMITS_MS[name])
                for name, entry in fetch_topic_configs(admin, [topic], DEAD_LETTER_LIMITS_MS).get(topic, {}).items()
                if entry["config_source"] != "DYNAMIC_TOPIC_CONFIG"
                and not 0 <= int(entry["value"]) <= DEAD_LETTER_LIMITS_MS[name]
            }
            if changes:
                result = admin.alter_configs([ConfigResource("topic", topic, changes)])["topic"][topic]
                level = logging.INFO if result == "OK" else logging.WARNING
                logger.log(level, "setting %s on topic %s: %s", changes, topic, result)
        except KafkaError as error:
            logger.warning("cannot check the retention of %s: %s", topic, type(error).__name__)


def warn_about_producer_timestamps(settings: KafkaSettings) -> None:
    """Log the event topics that inherit CreateTime from the broker.

    They are not changed, because producers may set the record timestamps deliberately, and other consumers read them.
    """
    with closing(connect_admin(settings)) as admin:
        try:
            configs_by_topic = fetch_topic_configs(admin, map(settings.get_topic, EVENT_TYPES), BROKER_TIME_CONFIGS)
        except KafkaError as error:
            logger.warning("cannot check the timestamp type of the event topics: %s", type(error).__name__)
            return
    if topics := [
        topic
        for topic, entries in configs_by_topic.items()
        for name, entry in entries.items()
        if entry["config_source"] != "DYNAMIC_TOPIC_CONFIG" and entry["value"] != BROKER_TIME_CONFIGS[name]
    ]:
        logger.warning(
            "the producers' clocks set the record timestamps of %s, so erasures and withdrawals need synchronized "
            "clocks. Set message.timestamp.type=LogAppendTime on these topics, or CreateTime to silence this warning",
            ", ".join(sorted(topics)),
        )


def delete_group(settings: KafkaSettings) -> bool:
    """Delete the consumer group and its offsets. Return False if Kafka rejects that, as while a replica is running."""
    with closing(connect_admin(settings)) as admin:
        try:
            result = admin.delete_groups([settings.group_id])[settings.group_id]
        except KafkaError:
            return False
    return result in ("OK", GroupIdNotFoundError.__name__)
