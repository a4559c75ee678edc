"""Conversion of records in the registry's wire format to JSON, which the record decoder then maps and validates."""

import base64
import logging
import time
from collections.abc import Mapping, Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor
from decimal import Decimal
from importlib import import_module
from threading import Event
from typing import Any

import orjson

from ..errors import ThawrecError, UnavailableError
from ..events.limits import MAX_EVENT_BYTES
from ..events.routes import Route
from ..events.validation import EVENT_TOO_LARGE, ValidationFailure
from ..serialization.record_decoder import Record
from ..settings import EventType
from .settings import RegistrySettings
from .wire_format import (
    HEADER_BYTES,
    INSTALL_HINT,
    PROBLEM_LABEL,
    JsonText,
    TranscodedRecord,
    ValueDecoder,
    get_schema_id,
)
lazy from .schema_loader import SchemaLoader

logger = logging.getLogger(__name__)

_RETRY_INTERVAL_SECONDS = 1.0
_EXTRA_MODULES = ("confluent_kafka.schema_registry.protobuf", "fastavro", "grpc_tools")

type _Decoders = dict[int, ValueDecoder | ValidationFailure]


class RecordTranscoder:
    """Loads schemas on a worker thread, so that a registry that hangs never blocks the caller. It is not thread-safe.

    A loaded schema is kept, since an id never changes its meaning. An unknown id is requested again for each batch.
    """

    def __init__(self, loader: SchemaLoader) -> None:
        self._loader = loader
        self._decoders: _Decoders = {}
        self._executor = ThreadPoolExecutor(1, "thawrec-registry")
        self._request: Future[_Decoders] | None = None
        self._is_closed = Event()
        self._error: str | None = None

    def transcode[R: Record](
        self, records_by_type: Mapping[EventType, Sequence[R]], timeout_seconds: float
    ) -> dict[EventType, list[R | TranscodedRecord]] | None:
        """Return the records as JSON, or None if a schema is still missing after `timeout_seconds`: call again then."""
        deadline = time.monotonic() + timeout_seconds
        if not self._wait_for_request(deadline):
            return None
        schema_ids = {get_schema_id(_get_data(record)) for records in records_by_type.values() for record in records}
        if missing_ids := {schema_id for schema_id in schema_ids if schema_id and schema_id not in self._decoders}:
            self._request = self._executor.submit(self._load_decoders, missing_ids)
            if not self._wait_for_request(deadline):
                return None
        result = {
            event_type: [self._transcode_record(record) for record in records]
            for event_type, records in records_by_type.items()
        }
        self._decoders = {key: decoder for key, decoder in self._decoders.items() if not _is_unknown(decoder)}
        return result

    def get_problems(self) -> dict[str, str]:
        error = self._error  # the worker thread sets it
        return {PROBLEM_LABEL: error} if error else {}

    def close(self) -> None:
        self._is_closed.set()
        self._executor.submit(self._loader.close)
        self._executor.shutdown(wait=False)

    def _wait_for_request(self, deadline: float) -> bool:
        """Return whether no request is in progress, after waiting until the monotonic time `deadline` at most."""
        if self._request:
            try:
                self._decoders |= self._request.result(max(deadline - time.monotonic(), 0))
            except TimeoutError:
                return False
            self._request = None
        return True

    def _load_decoders(self, schema_ids: Set[int]) -> _Decoders:
        """Retry until every one of `schema_ids` has a definite result, or the transcoder is closed."""
        decoders: _Decoders = {}
        for schema_id in schema_ids:
            while schema_id not in decoders and not self._is_closed.is_set():
                try:
                    decoders[schema_id] = self._loader.load_decoder(schema_id)
                    self._error = None
                except UnavailableError as error:
                    if not self._error:
                        logger.warning("%s; reading is paused", error)
                    self._error = f"reading is paused: {error}"
                    self._is_closed.wait(_RETRY_INTERVAL_SECONDS)
        return decoders

    def _transcode_record[R: Record](self, record: R) -> R | TranscodedRecord:
        data = _get_data(record)
        if (schema_id := get_schema_id(data)) is None:
            return record
        result = _transcode_data(data, schema_id, self._decoders[schema_id])
        metadata = record.topic, record.partition, record.offset, record.timestamp, record.timestamp_type
        if isinstance(result, ValidationFailure):
            return TranscodedRecord(*metadata, record.key, record.value, result)
        if record.value is None:
            return TranscodedRecord(*metadata, result, None, None)
        return TranscodedRecord(*metadata, record.key, result, None)


def create_transcoder(settings: RegistrySettings, routes: Sequence[Route]) -> RecordTranscoder | None:
    """Return the transcoder for `--schema-registry`, or None without that flag. It connects on first use.

    Args:
        settings: The registry and its credentials.
        routes: All routes. Their mappings tell which Protobuf fields are times.

    Raises:
        ThawrecError: The extra is not installed, or the certificates cannot be loaded.
    """
    if (options := settings.get_registry_options()) is None:
        return None
    try:
        for name in _EXTRA_MODULES:
            import_module(name)
    except ImportError as error:
        raise ThawrecError(
            f"--schema-registry needs the libraries for Avro, Protobuf and JSON Schema ({error}): {INSTALL_HINT}"
        ) from None
    time_field_names = {"ts"} | {
        source.rpartition(".")[2]
        for route in routes
        for name in ("ts", "deleted_at")
        for source in route.rules.sources.get(name, ())
    }
    return RecordTranscoder(SchemaLoader(options, time_field_names))


def _get_data(record: Record) -> bytes:
    """Return the bytes that hold the event: the value, or the key of a tombstone."""
    return (record.key or b"") if record.value is None else record.value


def _is_unknown(decoder: ValueDecoder | ValidationFailure) -> bool:
    return isinstance(decoder, ValidationFailure) and decoder.code == "unknown_schema"


def _transcode_data(
    data: bytes, schema_id: int, decoder: ValueDecoder | ValidationFailure
) -> bytes | ValidationFailure:
    if isinstance(decoder, ValidationFailure):
        return decoder
    if len(data) > HEADER_BYTES + MAX_EVENT_BYTES:
        return EVENT_TOO_LARGE
    try:
        value = decoder(data[HEADER_BYTES:])
        return bytes(value) if isinstance(value, JsonText) else orjson.dumps(value, default=_convert_to_text)
    except Exception as error:  # each library has its own exception types, whose messages may quote the record
        return ValidationFailure(
            "bad_encoding", f"the record does not match schema {schema_id} ({type(error).__name__})"
        )


def _convert_to_text(value: Any) -> str:
    """Return the text of a decimal or of bytes, the two decoded types that orjson does not serialize."""
    return f"{value:f}" if isinstance(value, Decimal) else base64.b64encode(value).decode()
