"""The writer of all Redis keys."""

import math
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched, chain
from typing import Any, NamedTuple

from redis.exceptions import AskError, MovedError, OutOfMemoryError, ResponseError

from ..errors import UnavailableError
from . import key_schema, lua_scripts
from .client_factory import RedisClientFactory, is_wrong_type_error
from .connection import RedisConnection, get_primaries
from .key_schema import LIST_GROUPS, KeySchema, ListGroup
from .lua_scripts import KeyOutcome
from .settings import RedisSettings
from .status_reader import StatusReader

_BATCH_SIZE = 1000


class _NodeIdentity(NamedTuple):
    """Changes when a primary restarts or is replaced (`run_id`), or loses its data (`sentinel`)."""

    run_id: str | None  # None if an ACL denies INFO
    sentinel: bytes | None  # None if the key is foreign


class RedisWriter(StatusReader):
    """Writes lists, titles and statuses. It is not thread-safe.

    During an outage every method raises `UnavailableError` without blocking, until the connection is restored.

    A `fencing_token` is the sum of the Kafka offsets that the caller has consumed. A write or deletion is rejected if
    the key was last changed with a higher token, or if its slot is being migrated. The caller should retry it later.

    No method changes a foreign key, which is one that another application wrote under the same prefix. At `maxmemory`,
    only new lists and titles are rejected.
    """

    def __init__(self, settings: RedisSettings) -> None:
        options = settings.get_redis_options()
        self.keys = KeySchema(options["namespace"])
        self._connection = RedisConnection(RedisClientFactory(options["url"], options["password"]), self.keys)
        self._node_identities: set[_NodeIdentity | None] | None = None
        self.is_out_of_memory = False
        """Whether a primary was at `maxmemory` during the last `detect_data_loss`."""
        self.foreign_keys: set[str] = set()
        """The keys, other than those of `write_lists`, whose last write was skipped because they are foreign."""

    def write_lists(
        self, list_ids: Sequence[str], payloads: Iterable[bytes], fencing_token: int, group: ListGroup = "user"
    ) -> dict[str, KeyOutcome]:
        """Store one payload, a JSON object whose first field is `items`, per id. Return the rejections by id."""
        prefix = self.keys.format_list_key(group, "")
        rejections = self._write_fenced([prefix + list_id for list_id in list_ids], payloads, fencing_token)
        return {list_ids[index]: outcome for index, outcome in rejections.items()}

    def write_default(self, payload: bytes, fencing_token: int) -> bool:
        """Store the default list. Return False if the write was rejected."""
        outcome = self._write_fenced([self.keys.default], [payload], fencing_token).get(0)
        self._track_foreign_key(self.keys.default, outcome is KeyOutcome.FOREIGN)
        return outcome is None

    def delete_lists(self, list_ids: Sequence[str], fencing_token: int, group: ListGroup = "user") -> list[str]:
        """Delete lists so that no write with a lower token recreates them. Return the rejected ids."""
        if list_ids:
            self._write_fenced([], [], fencing_token)  # advances the maximum fencing token
        return list(self._run_list_script(lua_scripts.DELETE_LISTS, group, list_ids, fencing_token))

    def check_lists(self, list_ids: Sequence[str], group: ListGroup = "user") -> dict[str, KeyOutcome]:
        """Return those of `list_ids` whose key is `MISSING` or `FOREIGN`, or could not be checked (`RETRY`)."""
        return self._run_list_script(lua_scripts.CHECK_LISTS, group, list_ids)

    def read_lists(self, list_ids: Sequence[str], group: ListGroup) -> dict[str, bytes]:
        """Return the payload of each of `list_ids` whose key exists and is not foreign."""
        with self._connection.use_client() as client:
            pipeline = client.pipeline(transaction=False)
            for list_id in list_ids:
                pipeline.get(self.keys.format_list_key(group, list_id))
            replies = pipeline.execute(raise_on_error=False)
        return {
            list_id: reply
            for list_id, reply in zip(list_ids, replies, strict=True)
            if isinstance(reply, bytes) and key_schema.LIST_PATTERN.match(reply)
        }

    def scan_list_ids(self, group: ListGroup = "user") -> Iterator[list[str]]:
        """Yield the ids of the keys in `group`, also foreign ones, in one batch per SCAN. Batches may overlap."""
        prefix = self.keys.format_list_key(group, "")
        for keys in self._scan_keys(group):
            yield [key.removeprefix(prefix) for key in keys]

    def has_lists(self) -> bool:
        """Return whether any list has been published under this key prefix."""
        keys = [self.keys.max_fencing_token, self.keys.default]
        return len(self._connection.run_script(lua_scripts.CHECK_LISTS, keys)) < len(keys)

    def get_max_fencing_token(self) -> int:
        """Return the highest token of any write. Topics whose end offsets sum to less could never overwrite a list."""
        payload = self._execute_command("get", self.keys.max_fencing_token) or b""
        match = re.fullmatch(rb'\{"clock":(\d+)\}', payload)
        return int(match[1]) if match else 0

    def reset_fencing_tokens(self) -> None:
        """Set all stored tokens to 0 and keep the lists, for topics whose offsets have restarted. Visits every key."""
        self._delete_slot_keys("fence", key_schema.FENCE_PATTERN)
        for keys in self._scan_fenced_keys():
            self._run_script_without_retries(lua_scripts.RESET_TOKENS, keys)

    def claim_prefix(self, deployment: bytes, previous_deployment: bytes = b"") -> bytes | None:
        """Store `deployment` as the owner of the key prefix, if it has no owner or `previous_deployment`.

        Returns:
            The resulting owner, or None if the key is foreign.
        """
        return self._run_guarded_script(
            lua_scripts.COMPARE_AND_SET,
            self.keys.deployment,
            key_schema.DEPLOYMENT_PATTERN,
            deployment,
            previous_deployment,
        )

    def get_prefix_owner(self) -> bytes | None:
        """Return the value that `claim_prefix` stored."""
        return self._read_value(self.keys.deployment, key_schema.DEPLOYMENT_PATTERN)

    def get_repair_requests(self) -> bytes | None:
        return self._read_value(self.keys.repairs, key_schema.REPAIRS_PATTERN)

    def replace_repair_requests(self, payload: bytes, previous_payload: bytes) -> bytes | None:
        """Store `payload` if the key is absent or has `previous_payload`. Return its value, or None if foreign."""
        return self._run_guarded_script(
            lua_scripts.COMPARE_AND_SET, self.keys.repairs, key_schema.REPAIRS_PATTERN, payload, previous_payload
        )

    def has_registered_replicas(self) -> bool:
        """Return whether the set of replicas exists. It outlives the status of a crashed or disconnected replica."""
        return bool(self._execute_command("exists", self.keys.replicas))

    def is_prefix_in_use(self) -> bool:
        """Return whether thawrec has written under this key prefix."""
        return bool(self.get_prefix_owner() or self.status() or self.has_lists())

    def find_collection_keys(self) -> list[str]:
        """Return the hash of titles and the set of replicas, if they exist with that type.

        Their contents do not show who wrote them. They are foreign unless `is_prefix_in_use`.
        """
        type_by_key = {self.keys.titles: b"hash", self.keys.replicas: b"set"}
        return [key for key, key_type in type_by_key.items() if self._execute_command("type", key) == key_type]

    def get_evicted_key_count(self) -> int:
        """Return how many keys the primaries have evicted since they started, or 0 if an ACL denies INFO."""
        with self._connection.use_client() as client, suppress(ResponseError):
            return sum(node.info("stats").get("evicted_keys", 0) for node in get_primaries(client))
        return 0

    def detect_data_loss(self) -> bool:
        """Return whether a primary was flushed, restarted or replaced since the previous call or the first write."""
        with self._connection.use_client() as client:
            probes = [self._probe_node(node, hash_tag) for node, hash_tag in get_primaries(client).items()]
        identities = {identity for identity, _ in probes}
        self.is_out_of_memory = any(is_full for _, is_full in probes)
        if None in identities:
            return False
        previous_identities, self._node_identities = self._node_identities, identities
        return previous_identities is not None and identities != previous_identities

    def write_status(
        self, replica_id: str, replica_status: bytes, ttl_seconds: float, service_status: bytes | None = None
    ) -> None:
        """Store `replica_status` for `ttl_seconds`.

        The leader also passes `service_status`, which does not expire, and thereby deregisters expired replicas.
        """
        replica_key, ttl_ms = self.keys.format_replica_key(replica_id), math.ceil(ttl_seconds * 1000)
        self._run_guarded_script(
            lua_scripts.WRITE_VALUE, replica_key, key_schema.STATUS_PATTERN, replica_status, ttl_ms
        )
        added_count = self._execute_command("eval", lua_scripts.ADD_TO_SET, 1, self.keys.replicas, replica_id)
        self._track_foreign_key(self.keys.replicas, added_count is None)
        if service_status is None:
            return
        self._run_guarded_script(lua_scripts.WRITE_VALUE, self.keys.status, key_schema.STATUS_PATTERN, service_status)
        for peer_id in self._execute_command("smembers", self.keys.replicas) or ():
            if not self._execute_command("exists", self.keys.format_replica_key(peer_id.decode(errors="replace"))):
                self._execute_command("srem", self.keys.replicas, peer_id)

    def delete_status(self, replica_id: str) -> None:
        self._delete_value(self.keys.format_replica_key(replica_id), key_schema.STATUS_PATTERN)
        self._execute_command("srem", self.keys.replicas, replica_id)

    def write_titles(self, titles: Mapping[str, str | None]) -> bool:
        """Store `titles` by item id. A value of None or "" deletes the item's title.

        Returns:
            False if Redis is at `maxmemory` or the key is foreign. At `maxmemory`, the deletions are still applied.
        """
        deleted_item_ids = (item_id for item_id, title in titles.items() if not title)
        for item_ids in batched(deleted_item_ids, _BATCH_SIZE, strict=False):
            self._execute_command("hdel", self.keys.titles, *item_ids)
        with self._connection.use_client() as client:
            try:
                for pairs in batched((pair for pair in titles.items() if pair[1]), _BATCH_SIZE, strict=False):
                    client.hset(self.keys.titles, mapping=dict(pairs))
            except ResponseError as error:
                if isinstance(error, OutOfMemoryError) or is_wrong_type_error(error):
                    return False
                raise
        return True

    def count_titles(self) -> int | None:
        """Return the number of stored titles, or None if the key is foreign."""
        title_count = self._execute_command("hlen", self.keys.titles)
        self._track_foreign_key(self.keys.titles, title_count is None)
        return title_count

    def write_dashboard(self, payload: bytes) -> None:
        self._run_guarded_script(lua_scripts.WRITE_VALUE, self.keys.dashboard, key_schema.DASHBOARD_PATTERN, payload)

    def read_quality_aggregate(self) -> bytes | None:
        return self._read_value(self.keys.quality, key_schema.QUALITY_PATTERN)

    def write_quality_aggregate(self, payload: bytes) -> None:
        self._run_guarded_script(lua_scripts.WRITE_VALUE, self.keys.quality, key_schema.QUALITY_PATTERN, payload)

    def clear(self) -> int:
        """Delete the keys that thawrec wrote under this prefix, and return their count. Queries expire unaided."""
        # The collections come first, while the other keys still show that they are not foreign.
        collection_keys = self.find_collection_keys() if self.is_prefix_in_use() else []
        deleted_count = sum(self._execute_command("unlink", key) for key in collection_keys)
        for keys in self._scan_fenced_keys():
            deleted_count += len(self._run_script_without_retries(lua_scripts.PURGE_LISTS, keys))
        for key in chain(*self._scan_keys("replica"), [self.keys.status]):
            deleted_count += self._delete_value(key, key_schema.STATUS_PATTERN)
        return (
            deleted_count
            + self._delete_slot_keys("fence", key_schema.FENCE_PATTERN)
            + self._delete_slot_keys("mark", key_schema.SENTINEL_PATTERN)
            + self._delete_value(self.keys.dashboard, key_schema.DASHBOARD_PATTERN)
            + self._delete_value(self.keys.quality, key_schema.QUALITY_PATTERN)
            + self._delete_value(self.keys.repairs, key_schema.REPAIRS_PATTERN)
            + self._delete_value(self.keys.deployment, key_schema.DEPLOYMENT_PATTERN)
        )

    def close(self) -> None:
        self._connection.close()

    def _write_fenced(self, keys: list[str], payloads: Iterable[bytes], fencing_token: int) -> dict[int, KeyOutcome]:
        """Write `payloads` to `keys`, advance the maximum fencing token, and return the rejections by index."""
        if self._node_identities is None:
            self.detect_data_loss()  # records the identities that later calls compare against
        token_prefix = lua_scripts.TOKEN_PREFIX % fencing_token
        values = chain((token_prefix + payload[1:] for payload in payloads), [token_prefix[:-1] + b"}"])
        all_keys = [*keys, self.keys.max_fencing_token]
        rejections = self._connection.run_script(lua_scripts.WRITE_LISTS, all_keys, fencing_token, values)
        self._track_foreign_key(self.keys.max_fencing_token, rejections.pop(len(keys), None) is KeyOutcome.FOREIGN)
        return rejections

    def _run_list_script(
        self, script: str, group: ListGroup, list_ids: Sequence[str], fencing_token: int = 0
    ) -> dict[str, KeyOutcome]:
        prefix = self.keys.format_list_key(group, "")
        outcomes = self._connection.run_script(script, [prefix + list_id for list_id in list_ids], fencing_token)
        return {list_ids[index]: outcome for index, outcome in outcomes.items()}

    def _run_script_without_retries(self, script: str, keys: Sequence[str]) -> dict[int, KeyOutcome]:
        outcomes = self._connection.run_script(script, keys)
        if KeyOutcome.RETRY in outcomes.values():
            raise UnavailableError("Redis is migrating slots between nodes")
        return outcomes

    def _run_guarded_script(self, script: str, key: str, pattern: str, *args: object) -> Any:
        """Run a single-key script, and record in `foreign_keys` whether the value of `key` lacks `pattern`."""
        reply = self._execute_command("eval", script, 1, key, pattern, *args)
        self._track_foreign_key(key, reply is None)
        return reply

    def _track_foreign_key(self, key: str, is_foreign: bool) -> None:
        if is_foreign:
            self.foreign_keys.add(key)
        else:
            self.foreign_keys.discard(key)

    def _delete_value(self, key: str, pattern: str) -> int:
        return self._run_guarded_script(lua_scripts.DELETE_VALUE, key, pattern) or 0

    def _delete_slot_keys(self, key_group: str, pattern: str) -> int:
        keys = filter(self.keys.is_slot_key, chain.from_iterable(self._scan_keys(key_group)))
        return sum(self._delete_value(key, pattern) for key in keys)

    def _probe_node(self, node: Any, hash_tag: int) -> tuple[_NodeIdentity | None, bool]:
        """Return the identity of `node`, or None while the sentinel's slot migrates, and whether `node` is full.

        The random sentinel is created if it is absent.
        """
        sentinel_key = self.keys.format_sentinel_key(hash_tag)
        pipeline = node.pipeline(transaction=False).info("server")
        pipeline.eval(
            lua_scripts.GET_OR_SET_SENTINEL, 1, sentinel_key, key_schema.SENTINEL_PATTERN, secrets.token_hex(8)
        )
        server_info, reply = pipeline.execute(raise_on_error=False)
        if isinstance(reply, MovedError):
            self._connection.refresh_slot_map()
        if isinstance(reply, AskError):  # includes MovedError
            return None, False
        if isinstance(reply, Exception):
            raise reply
        self._track_foreign_key(sentinel_key, reply is None)
        sentinel, is_full = reply or (None, False)
        run_id = None if isinstance(server_info, ResponseError) else server_info.get("run_id")
        return _NodeIdentity(run_id, sentinel), bool(is_full)

    def _scan_fenced_keys(self) -> Iterator[list[str]]:
        """Yield, in batches, the keys whose values start with a fencing token."""
        for group in LIST_GROUPS:
            yield from self._scan_keys(group)
        yield [self.keys.default, self.keys.max_fencing_token]

    def _scan_keys(self, key_group: str) -> Iterator[list[str]]:
        pattern = self.keys.format_scan_pattern(key_group)
        with self._connection.use_client() as client:
            nodes = list(get_primaries(client))
        for node in nodes:
            cursor = None
            while cursor != 0:
                with self._connection.use_client():
                    cursor, keys = node.scan(cursor or 0, match=pattern, count=_BATCH_SIZE)
                yield [key.decode(errors="replace") for key in keys]

    def _execute_command(self, command: str, *args: object) -> Any:
        with self._connection.use_client() as client:
            try:
                return getattr(client, command)(*args)
            except ResponseError as error:
                if is_wrong_type_error(error):
                    return None
                raise
