"""The consumer's end of the query queue."""

import logging
from collections.abc import Mapping

from ..shard import Shard
from .client_factory import RedisClientFactory
from .connection import RedisConnection
from .key_schema import KeySchema
from .query_queue import REPLY_AND_DEQUEUE, IncomingEntry
from .settings import RedisSettings

logger = logging.getLogger(__name__)

_WAIT_TIMEOUT_SECONDS = 0.1


class QueryReceiver:
    """Has a connection of its own, because it blocks. It is not thread-safe."""

    def __init__(self, settings: RedisSettings, shard: Shard | None = None) -> None:
        options = settings.get_redis_options()
        self._keys = KeySchema(options["namespace"])
        self._connection = RedisConnection(RedisClientFactory(options["url"], options["password"]), self._keys)
        self._shard_count = shard.shard_count if shard else 1
        self._queue_keys = self._keys.format_queue_key(shard.shard_index if shard else None), self._keys.query_queue

    def exchange_entries(self, replies: Mapping[str, bytes], request_count: int) -> list[IncomingEntry]:
        """Send `replies`, by reply id, and dequeue entries until they have `request_count` requests.

        If the queue is empty and `request_count` is positive, wait up to `_WAIT_TIMEOUT_SECONDS` for an entry.

        Raises:
            UnavailableError: Redis is unreachable or rejected a command.
        """
        queue_keys = shard_queue_key, common_queue_key = self._queue_keys
        keys = [shard_queue_key, self._keys.shard_count, common_queue_key, *map(self._keys.format_reply_key, replies)]
        with self._connection.use_client() as client:
            arguments = request_count, self._shard_count, *replies.values()
            entries = client.eval(REPLY_AND_DEQUEUE, len(keys), *keys, *arguments)
            if request_count and not entries and (result := client.blpop(queue_keys, _WAIT_TIMEOUT_SECONDS)):
                entries = [result[1]]  # it has not expired, because the queue was just empty
        return list(filter(None, map(_parse_entry, entries)))

    def close(self) -> None:
        self._connection.close()


def _parse_entry(entry: bytes) -> IncomingEntry | None:
    try:
        return IncomingEntry.parse(entry)
    except ValueError, TypeError:
        logger.warning("dropped a malformed entry of the query queue")  # the error's message may contain an id
        return None
