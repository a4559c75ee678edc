"""The writer's connection: it fails fast, reconnects in a background thread, and runs a script over many keys."""

import threading
from binascii import crc_hqx
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice, starmap
from typing import Any, NamedTuple

from hiredis import pack_command
from redis import RedisCluster
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, MovedError, ResponseError, TryAgainError

from ..errors import UnavailableError
from .client_factory import REDIS_ERRORS, RedisClientFactory, is_cross_slot_error
from .key_schema import KeySchema
from .lua_scripts import KeyOutcome

_MAX_KEYS_PER_SCRIPT = 100  # a running script blocks every reader
_SEND_BUFFER_BYTES = 32 << 10
_RECONNECT_INTERVAL_SECONDS = 0.2
_HASH_TAG_COUNT = 110_000  # the integers below this hash to all 16,384 slots

type Command = tuple[Any, ...]


class _ScriptCall(NamedTuple):
    """The indices of the keys of one script call, and a hash tag that maps to their slot."""

    hash_tag: int
    key_indices: Sequence[int]


class RedisConnection:
    """A lazily connected client with a circuit breaker."""

    def __init__(self, client_factory: RedisClientFactory, keys: KeySchema) -> None:
        self._client_factory, self._keys = client_factory, keys
        self._client: Any = None
        self._outage_message: str | None = None
        self._is_single_slot_required = False  # set by the first cross-slot error of a server that hides its cluster
        self._closed = threading.Event()

    @contextmanager
    def use_client(self) -> Iterator[Any]:
        """Yield the redis-py client.

        Raises:
            UnavailableError: A command in the block failed, or an earlier one did and the background thread has
                not reconnected yet. Only the first call of an outage therefore waits for a timeout.
        """
        if outage_message := self._outage_message:
            raise UnavailableError(outage_message)
        try:
            if self._client is None:
                self._client = self._client_factory.connect()
            yield self._client
        except REDIS_ERRORS as error:
            self._outage_message = outage_message = str(self._client_factory.to_unavailable_error(error))
            threading.Thread(target=self._reconnect_until_available, name="thawrec-redis", daemon=True).start()
            raise UnavailableError(outage_message) from None

    def refresh_slot_map(self) -> None:
        """Reload the mapping of hash slots to nodes, after a MOVED reply. Call it inside `use_client`."""
        if not isinstance(self._client, RedisCluster):
            raise ResponseError("the server redirects keys to other nodes, but rejects CLUSTER SLOTS")
        self._client.nodes_manager.initialize()

    def close(self) -> None:
        self._closed.set()
        if self._client is not None:
            self._client.close()

    def run_script(
        self, script: str, keys: Sequence[str], fencing_token: int = 0, values: Iterable[bytes] = ()
    ) -> dict[int, KeyOutcome]:
        """Run `script` over `keys`, in as many calls as the batch size and the hash slots require.

        Args:
            script: Lua source. KEYS is a subset of `keys` followed by the fence key of their slot. ARGV is their
                values followed by `fencing_token`. It must return pairs of a 1-based position in KEYS and a
                `KeyOutcome`.
            keys: Full key names.
            fencing_token: The last element of ARGV.
            values: Empty, or one value per key. It is consumed lazily, so Redis stores the first values while
                the caller serializes the rest.

        Returns:
            The outcomes that the script reported, by ascending index into `keys`. Keys that it did not process,
            because their slot is being migrated, have `KeyOutcome.RETRY`.

        Raises:
            UnavailableError: Redis is unreachable or rejected a call.
        """
        value_iterator, consumed_values = iter(values), list[bytes]()

        def build_command(hash_tag: int, key_indices: Sequence[int]) -> Command:
            consumed_values.extend(islice(value_iterator, max(key_indices[-1] + 1 - len(consumed_values), 0)))
            call_keys = [keys[index] for index in key_indices]
            call_values = [consumed_values[index] for index in key_indices] if consumed_values else []
            fence_key = self._keys.format_fence_key(hash_tag)
            # Unlike EVALSHA, EVAL needs no reload after SCRIPT FLUSH or a failover.
            return "EVAL", script, len(call_keys) + 1, *call_keys, fence_key, *call_values, fencing_token

        with self.use_client() as client:
            outcomes, misrouted_indices = self._run_calls(client, build_command, keys, range(len(keys)))
            if misrouted_indices:
                retry_outcomes, misrouted_indices = self._run_calls(client, build_command, keys, misrouted_indices)
                outcomes |= retry_outcomes | dict.fromkeys(misrouted_indices, KeyOutcome.RETRY)
        return dict(sorted(outcomes.items()))

    def _run_calls(
        self,
        client: Any,
        build_command: Callable[[int, Sequence[int]], Command],
        keys: Sequence[str],
        key_indices: Sequence[int],
    ) -> tuple[dict[int, KeyOutcome], list[int]]:
        """Return the outcomes by key index, and the indices to send again now that the routing is corrected."""
        outcomes: dict[int, KeyOutcome] = {}
        misrouted_indices: list[int] = []
        has_moved_slots, was_single_slot_required = False, self._is_single_slot_required
        for node, calls in _group_keys_by_node(client, keys, key_indices, was_single_slot_required).items():
            for call, reply in zip(calls, _execute_pipeline(node, starmap(build_command, calls)), strict=True):
                if isinstance(reply, MovedError):
                    has_moved_slots = True
                    misrouted_indices += call.key_indices
                elif isinstance(reply, AskError | TryAgainError):
                    outcomes |= dict.fromkeys(call.key_indices, KeyOutcome.RETRY)
                elif is_cross_slot_error(reply) and not was_single_slot_required:
                    self._is_single_slot_required = True
                    misrouted_indices += call.key_indices
                elif isinstance(reply, Exception):
                    raise reply
                else:
                    outcomes |= {call.key_indices[position - 1]: KeyOutcome(outcome) for position, outcome in reply}
        if has_moved_slots:
            self.refresh_slot_map()
        return outcomes, sorted(misrouted_indices)

    def _reconnect_until_available(self) -> None:
        while not self._closed.wait(_RECONNECT_INTERVAL_SECONDS):
            with suppress(*REDIS_ERRORS):
                self._client = client = self._reconnect()
                for node in get_primaries(client):
                    node.ping()
                self._outage_message = None
                return

    def _reconnect(self) -> Any:
        if isinstance(self._client, RedisCluster):
            with suppress(*REDIS_ERRORS):  # try the known nodes first, because the URL's node may be the failed one
                self.refresh_slot_map()
                return self._client
        return self._client_factory.connect()  # resolves the host name again, which may now be another primary


def get_primaries(client: Any) -> dict[Any, int]:
    """Map a standalone client for each primary node of `client` to a hash tag whose slot that node owns."""
    if not isinstance(client, RedisCluster):
        return {client: 0}
    first_slots: dict[str, tuple[Any, int]] = {}
    for slot, (primary, *_) in client.nodes_manager.slots_cache.items():
        first_slots.setdefault(primary.name, (primary, slot))
    return {client.get_redis_connection(primary): _get_hash_tags()[slot] for primary, slot in first_slots.values()}


def _execute_pipeline(node: Any, commands: Iterable[Command]) -> list[Any]:
    """Return a reply or a `ResponseError` per command. redis-py's `Pipeline` would cost more than the commands."""
    connection = node.connection_pool.get_connection()
    replies: list[Any] = []
    try:
        for _ in range(_send_commands(connection, commands)):
            try:
                replies.append(connection.read_response())
            except ResponseError as error:
                replies.append(error)
    except BaseException:
        connection.disconnect()  # otherwise the next caller would read the remaining replies
        raise
    finally:
        node.connection_pool.release(connection)
    return replies


def _send_commands(connection: Any, commands: Iterable[Command]) -> int:
    """Send `commands` as they are generated, buffering up to `_SEND_BUFFER_BYTES`, and return their count."""
    connection.check_health()  # only before the first command: a later PING would read a command's reply
    buffer, command_count = b"", 0
    for command in commands:
        buffer += pack_command(command)
        command_count += 1
        if len(buffer) >= _SEND_BUFFER_BYTES:
            connection.send_packed_command([buffer], check_health=False)
            buffer = b""
    if buffer:
        connection.send_packed_command([buffer], check_health=False)
    return command_count


def _group_keys_by_node(
    client: Any, keys: Sequence[str], key_indices: Sequence[int], is_single_slot_required: bool
) -> dict[Any, list[_ScriptCall]]:
    """Split `key_indices` into script calls per node. In a cluster or if required, each call has one slot."""
    calls_by_node: dict[Any, list[_ScriptCall]] = defaultdict(list)
    is_cluster = isinstance(client, RedisCluster)
    if not is_cluster and not is_single_slot_required:
        for start in range(0, len(key_indices), _MAX_KEYS_PER_SCRIPT):
            calls_by_node[client].append(_ScriptCall(0, key_indices[start : start + _MAX_KEYS_PER_SCRIPT]))
        return calls_by_node
    indices_by_slot = defaultdict(list)
    for index in key_indices:
        indices_by_slot[key_slot(keys[index].encode())].append(index)
    for slot, slot_indices in indices_by_slot.items():
        node = client.get_redis_connection(client.nodes_manager.get_node_from_slot(slot)) if is_cluster else client
        calls_by_node[node].append(_ScriptCall(_get_hash_tags()[slot], slot_indices))
    return calls_by_node


@cache
def _get_hash_tags() -> dict[int, int]:
    """Map each hash slot to the smallest integer that hashes to it."""
    return {crc_hqx(b"%d" % tag, 0) % REDIS_CLUSTER_HASH_SLOTS: tag for tag in reversed(range(_HASH_TAG_COUNT))}
