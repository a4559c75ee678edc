"""Fetching of schemas from the registry. This module and those it imports need the extra `registry`."""

import logging
from collections.abc import Set
from subprocess import SubprocessError
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from ..errors import ThawrecError, UnavailableError
from ..events.validation import ValidationFailure
from .avro_decoder import AvroDecoder
from .protobuf_decoder import ProtobufDecoder
from .wire_format import JsonText, ValueDecoder

_REQUEST_TIMEOUT_SECONDS = 5
_NOT_FOUND_CODES = {40401, 40402, 40403}
"""The registry's codes for a subject, a version and a schema. Any other 404 comes from a wrong URL or a proxy."""
_MAX_CAUSE_CHARS = 200
_PROTOBUF_FORMAT = "serialized"


class SchemaLoader:
    """Builds the decoder of a schema id.

    Args:
        options: The result of `RegistrySettings.get_registry_options`.
        time_field_names: Passed to `ProtobufDecoder`.

    Raises:
        ThawrecError: The certificates cannot be loaded.
    """

    def __init__(self, options: dict[str, Any], time_field_names: Set[str]) -> None:
        self._url, self._time_field_names = options["url"], time_field_names
        logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs every request
        try:
            self._client = SchemaRegistryClient(options | {"timeout": _REQUEST_TIMEOUT_SECONDS, "max.retries": 0})
        except OSError as error:
            raise ThawrecError(f"--schema-registry-ca-file {options.get('ssl.ca.location')}: {error}") from None

    def load_decoder(self, schema_id: int) -> ValueDecoder | ValidationFailure:
        """Return the decoder of `schema_id`, or the failure of its records if the schema is unknown or invalid.

        Raises:
            UnavailableError: The registry gave no definite answer, so the records may be valid.
        """
        references: dict[str, str] = {}
        try:
            schema = self._client.get_schema(schema_id)
            if schema.schema_type == "PROTOBUF":
                schema = self._client.get_schema(schema_id, fmt=_PROTOBUF_FORMAT)
            if not schema.schema_str:
                raise ValueError("the response contains no schema")
            if schema.schema_type != "JSON":
                self._fetch_references(schema, references)
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND_CODES:
                return ValidationFailure("unknown_schema", f"the registry lacks schema {schema_id} or its references")
            hint = "check the credentials" if error.http_status_code in (401, 403) else "check --schema-registry"
            raise self._create_error(schema_id, f"HTTP status {error.http_status_code}; {hint}") from None
        except Exception as error:  # the client passes on the errors of its HTTP library and of parsing a response
            self._client.clear_caches()  # it also caches a malformed response
            raise self._create_error(schema_id, _describe_error(error)) from None
        try:
            return self._build_decoder(schema.schema_type, schema.schema_str, references)
        except (OSError, SubprocessError) as error:
            raise self._create_error(schema_id, _describe_error(error)) from None
        except Exception as error:  # each library has its own exception types
            return ValidationFailure("bad_schema", f"schema {schema_id} is unusable: {_describe_error(error)}")

    def close(self) -> None:
        self._client.close()

    def _fetch_references(self, schema: Schema, references: dict[str, str]) -> None:
        """Add the text of each schema that `schema` depends on to `references`, after its own dependencies."""
        schema_format = _PROTOBUF_FORMAT if schema.schema_type == "PROTOBUF" else None
        for reference in schema.references or ():
            if (name := str(reference.name)) not in references:
                subject, version = str(reference.subject), reference.version or -1
                dependency = self._client.get_version(subject, version, deleted=True, fmt=schema_format).schema
                self._fetch_references(dependency, references)
                references[name] = str(dependency.schema_str)

    def _build_decoder(self, schema_type: str | None, text: str, references: dict[str, str]) -> ValueDecoder:
        match schema_type:
            case "JSON":
                return JsonText
            case "PROTOBUF":
                return ProtobufDecoder(text, references, self._time_field_names)
            case "AVRO" | None:
                return AvroDecoder(text, references)
        raise ValueError(f"expected the type AVRO, PROTOBUF or JSON, got {schema_type}")

    def _create_error(self, schema_id: int, cause: str) -> UnavailableError:
        return UnavailableError(f"cannot load schema {schema_id} from the schema registry at {self._url} ({cause})")


def _describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:_MAX_CAUSE_CHARS]
