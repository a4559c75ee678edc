"""The client that applications embed."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from ..stream.errors import ThawrecError
from ..stream.events.event_types import EVENT_SPECS
from ..stream.events.field_mapping import FieldMapping
from ..stream.events.interaction_types import DEFAULT_INTERACTION_TYPE, InteractionTypeSettings
from ..stream.events.limits import MAX_CLOCK_SKEW_MS
from ..stream.events.timestamps import get_time_ms
from ..stream.kafka.internals import get_log_append_time
from ..stream.kafka.settings import KafkaSettings
from ..stream.serialization.json_parser import JsonEventParser
from ..stream.settings import EventType
from .bounded_producer import BoundedProducer

type Id = str | int
type Timestamp = float | str | datetime | None
type Categories = Sequence[Sequence[str] | str] | str

_MIN_TIMESTAMP_STEP_SECONDS = 0.002


class InvalidEventError(ThawrecError, ValueError):
    """The service would reject the event, so it was not sent."""


InvalidEvent = InvalidEventError


class ProducerSettings(InteractionTypeSettings, KafkaSettings):
    """The brokers and topics, and the interaction types that the service accepts."""


class Producer:
    """Validates events with the service's rules, and sends them asynchronously.

        with Producer("127.0.0.1:9092", scale=(1, 5)) as producer:
            producer.befriend("zoe", "fred")
            producer.rate("zoe", "i1", 5)
            producer.record_interaction("zoe", "i2", "purchase")

    A producer may be shared between threads, and used after a fork. The `ts` of each method defaults to the current
    time. An invalid event raises `InvalidEventError`. A failed delivery is logged at once, and raised by the next
    `flush` or `close`.

    Args:
        kafka: The bootstrap servers.
        scale: The lowest and the highest rating. If None, ratings are not checked against a scale.
        settings: Fields of `ProducerSettings`, such as `namespace` or `interaction_type=["share=4"]`. `THAWREC_*`
            variables supply the defaults.

    Raises:
        ThawrecError: A setting is invalid, or Kafka is unavailable.
    """

    def __init__(self, kafka: str | None = None, *, scale: tuple[float, float] | None = None, **settings: Any) -> None:
        if kafka:
            settings["kafka"] = kafka
        producer_settings = ProducerSettings(**settings)
        mapping = FieldMapping(interaction_weights=producer_settings.interaction_weights)
        self._parsers = {event_type: JsonEventParser(event_type, scale, mapping) for event_type in EVENT_SPECS}
        self._producer = BoundedProducer(producer_settings, list(EVENT_SPECS))
        # Only single dict operations touch these, so they need no lock, which a fork could leave held.
        self._pending_deletions: dict[tuple[EventType, frozenset[str]], Any] = {}
        self._erasure_deadlines: dict[str, float] = {}
        self._deletion_deadline = 0.0

    def rate(self, user: Id, item: Id, rating: float, *, ts: Timestamp = None) -> None:
        """Set the `rating` that `user` gives `item`."""
        self._send_event("ratings", ts, {"user": user, "item": item, "rating": rating})

    def see(self, user: Id, item: Id, *, ts: Timestamp = None) -> None:
        """Exclude `item` from the list of `user`, without a rating."""
        self._send_event("ratings", ts, {"user": user, "item": item, "seen": True})

    def retract(self, user: Id, item: Id, *, ts: Timestamp = None) -> None:
        """Undo `rate` and `see`."""
        self._send_event("ratings", ts, {"user": user, "item": item, "deleted": True})

    def record_interaction(
        self, user: Id, item: Id, type: str = DEFAULT_INTERACTION_TYPE, *, ts: Timestamp = None
    ) -> None:
        """Record that `user` interacted with `item`. `type` is "view", "purchase" or another known type."""
        self._send_event("interactions", ts, {"user": user, "item": item, "type": type})

    def retract_interaction(
        self, user: Id, item: Id, type: str = DEFAULT_INTERACTION_TYPE, *, ts: Timestamp = None
    ) -> None:
        """Undo every earlier `record_interaction` with the same `user`, `item` and `type`."""
        self._send_event("interactions", ts, {"user": user, "item": item, "type": type, "deleted": True})

    def befriend(self, user: Id, friend: Id, *, weight: float | None = None, ts: Timestamp = None) -> None:
        """Link `user` and `friend` in both directions. `weight` defaults to 1."""
        self._send_event("social", ts, {"user": user, "friend": friend, "mutual": True, "weight": weight})

    def unfriend(self, user: Id, friend: Id, *, ts: Timestamp = None) -> None:
        """Delete the links between `user` and `friend` in both directions."""
        self._send_event("social", ts, {"user": user, "friend": friend, "mutual": True, "deleted": True})

    def follow(self, user: Id, friend: Id, *, weight: float | None = None, ts: Timestamp = None) -> None:
        """Link `user` to `friend` in one direction. `weight` defaults to 1."""
        self._send_event("social", ts, {"user": user, "friend": friend, "mutual": False, "weight": weight})

    def unfollow(self, user: Id, friend: Id, *, ts: Timestamp = None) -> None:
        """Delete the link from `user` to `friend`."""
        self._send_event("social", ts, {"user": user, "friend": friend, "mutual": False, "deleted": True})

    def describe_user(
        self,
        user: Id,
        *,
        attributes: Mapping[str, str | float] | None = None,
        interests: Categories | None = None,
        perception: Sequence[float] | None = None,
        ts: Timestamp = None,
    ) -> None:
        """Create `user`, or replace their whole profile: an omitted field is removed."""
        profile = {"attributes": attributes and dict(attributes), "interests": interests, "perception": perception}
        self._send_event("users", ts, {"user": user, **profile})

    def add_alias(self, user: Id, alias: Id, *, ts: Timestamp = None) -> None:
        """Merge the past and future feedback of the id `alias` into that of `user`, whose profile is unchanged."""
        if alias is None or alias == "":  # the event would be an empty profile, which replaces the stored one
            raise InvalidEventError("alias: is missing")
        self._send_event("users", ts, {"user": user, "alias": alias})

    def set_filter(self, user: Id, terms: Sequence[str], *, ts: Timestamp = None) -> None:
        """Restrict every list of `user` to the items that match `terms`. An empty sequence removes the filter."""
        if not isinstance(terms, list | tuple):  # None would be an empty profile, which replaces the stored one
            raise InvalidEventError(f"filter: should be a list of terms, got {type(terms).__name__}")
        self._send_event("users", ts, {"user": user, "filter": terms})

    def erase(self, user: Id, *, ts: Timestamp = None) -> None:
        """Erase all data of `user` and their aliases. Return only once Kafka has acknowledged the erasure.

        This producer's next event for `user` waits until its timestamp is past the erasure: for 3 seconds if the users
        topic has `message.timestamp.type=CreateTime`, and otherwise for as long as this clock trails the broker's.

        Raises:
            ThawrecError: The erasure may not have been delivered.
        """
        value = self._serialize_event("users", ts, {"user": user, "deleted": True})
        erasure_suffix = {"deleted": True} if ts is None else {"deleted": True, "ts": ts}
        # On a compacted topic the first record removes the profile, and the second outlasts a later sign-up.
        futures = [self._send_record("users", value, {"user": str(user)}, suffix) for suffix in ({}, erasure_suffix)]
        for future in futures:
            self._producer.wait_for_ack(future)
        now = time.monotonic()
        for user_id, deadline in self._erasure_deadlines.copy().items():
            if deadline < now:
                self._erasure_deadlines.pop(user_id, None)
        broker_time_ms = get_log_append_time(futures[-1])
        skew_ms = MAX_CLOCK_SKEW_MS if broker_time_ms is None else max(broker_time_ms - get_time_ms(), 0)
        self._erasure_deadlines[str(user)] = now + min(skew_ms, MAX_CLOCK_SKEW_MS) / 1000 + _MIN_TIMESTAMP_STEP_SECONDS

    def describe_item(
        self,
        item: Id,
        *,
        title: str | None = None,
        description: str | None = None,
        categories: Categories | None = None,
        attributes: Mapping[str, str | float | Sequence[str | float]] | None = None,
        embedding: Sequence[float] | NDArray[np.floating] | None = None,
        ts: Timestamp = None,
    ) -> None:
        """Create `item`, restore it after `withdraw`, or replace its whole profile: an omitted field is removed."""
        profile = {"title": title, "categories": categories, "attributes": attributes and dict(attributes)}
        vector = (
            embedding.tolist() if isinstance(embedding, np.ndarray) else embedding
        )  # orjson needs a contiguous array
        self._send_event("items", ts, {"item": item, "description": description, **profile, "embedding": vector})

    def set_availability(self, item: Id, available: bool, *, ts: Timestamp = None) -> None:
        """Remove `item` from all lists while `available` is false. Its profile is unchanged."""
        if not isinstance(available, bool | np.bool_):  # None would be an empty profile, which replaces the stored one
            raise InvalidEventError(f"available: should be True or False, got {type(available).__name__}")
        self._send_event("items", ts, {"item": item, "available": available})

    def withdraw(self, item: Id, *, ts: Timestamp = None) -> None:
        """Remove `item` from all lists until the next `describe_item`."""
        self._send_event("items", ts, {"item": item, "deleted": True})

    def flush(self) -> None:
        """Wait until Kafka has acknowledged every event so far. Raise `ThawrecError` if any was not delivered."""
        self._producer.flush()

    def close(self) -> None:
        """Call `flush`, and disconnect even if it raises."""
        try:
            self.flush()
        finally:
            self._producer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_event(self, event_type: EventType, ts: Timestamp, fields: dict[str, Any]) -> None:
        ids = {name: str(fields[name]) for name in EVENT_SPECS[event_type].key_fields}
        entity, is_deletion = (event_type, frozenset(ids.values())), "deleted" in fields
        if not is_deletion:
            self._wait_for_deletions(entity, ids | ({"alias": str(fields["alias"])} if "alias" in fields else {}))
        if ts is None and event_type == "interactions":  # a repeat does not supersede, so the key needs `ts`
            ts = get_time_ms()
        value = self._serialize_event(event_type, ts, fields)
        # Compaction retains the last record of a key, so events share a key only if the later supersedes the earlier.
        key_suffix: dict[str, Any] = {name: fields[name] for name in ("seen", "type", "alias") if name in fields}
        key_suffix |= {name: True for name in ("filter", "available") if name in fields}
        if is_deletion and event_type == "interactions":  # it wins a tie, so a later event must not replace it
            key_suffix["deleted"] = True
        if fields.get("mutual") is False:
            key_suffix["mutual"] = False
        if ts is not None and (event_type != "users" or key_suffix):  # an erasure must replace the profile
            key_suffix["ts"] = ts
        future = self._send_record(event_type, value, ids, key_suffix)
        if is_deletion:
            self._pending_deletions[entity] = future
            future.add_both(self._on_deletion_result, entity, future)

    def _send_record(self, event_type: EventType, value: bytes, ids: dict[str, str], key_suffix: dict[str, Any]) -> Any:
        """Send to the partition of `ids` alone, so that all events with those ids stay in order."""
        partition = self._producer.get_partition(event_type, orjson.dumps(ids)) if key_suffix else None
        key = orjson.dumps(ids | key_suffix, option=orjson.OPT_SERIALIZE_NUMPY)
        return self._producer.send(event_type, value, key, partition=partition)

    def _serialize_event(self, event_type: EventType, ts: Timestamp, fields: dict[str, Any]) -> bytes:
        event = {name: value for name, value in fields.items() if value is not None}
        event["ts"] = get_time_ms() if ts is None else ts
        for name in "ts", "weight":
            if isinstance(number := event.get(name), float | np.floating) and not np.isfinite(number):
                raise InvalidEventError(f"{name}: should be finite")  # JSON would turn it into null, which means absent
        try:
            value = orjson.dumps(event, option=orjson.OPT_SERIALIZE_NUMPY)
        except TypeError as error:
            raise InvalidEventError(str(error)) from None
        if failures := self._parsers[event_type].parse([value], np.zeros(1, np.int64))[1]:
            raise InvalidEventError(failures[0].reason)
        return value

    def _wait_for_deletions(self, entity: tuple[EventType, frozenset[str]], ids: dict[str, str]) -> None:
        """Delay an event until it is newer than this producer's deletions of the same ids, which would win a tie."""
        if future := self._pending_deletions.get(entity):
            self._producer.wait_for_result(future)
            self._on_deletion_result(entity, future)
        erasure_deadlines = (self._erasure_deadlines.get(ids[name], 0.0) for name in ids.keys() - {"item"})
        if (delay_seconds := max([self._deletion_deadline, *erasure_deadlines]) - time.monotonic()) > 0:
            time.sleep(delay_seconds)

    def _on_deletion_result(self, entity: tuple[EventType, frozenset[str]], future: Any, *_: object) -> None:
        self._deletion_deadline = time.monotonic() + _MIN_TIMESTAMP_STEP_SECONDS
        if self._pending_deletions.get(entity) is future:
            self._pending_deletions.pop(entity, None)
