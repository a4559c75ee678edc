"""Parse and validate the user's kafka-python options. Errors never quote a value, since it may be a secret."""

import json
import pkgutil
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from pydantic import NonNegativeInt, TypeAdapter

from ..errors import ThawrecError
from .internals import SASL_MECHANISMS

_LIBRARY_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG

# Other values for these would lose events, apply aborted ones or break the consumer group.
_RESERVED_OPTIONS = {
    "auto_offset_reset",
    "bootstrap_servers",
    "enable_auto_commit",
    "group_id",
    "group_instance_id",
    "isolation_level",
    "kafka_client",
    "key_deserializer",
    "key_serializer",
    "partition_assignment_strategy",
    "transactional_id",
    "value_deserializer",
    "value_serializer",
}
# kafka-python ignores the first, and fails every handshake with the second.
_UNSUPPORTED_TLS_OPTIONS = {"ssl_ciphers", "ssl_crlfile"}
_OBJECT_OPTIONS = {
    "default_offset_commit_callback",
    "partitioner",
    "sasl_oauth_token_provider",
    "selector",
    "ssl_context",
}
_INTEGER_OPTIONS_WITHOUT_DEFAULT = {"receive_buffer_bytes", "send_buffer_bytes"}

# kafka-python compares these case-sensitively, and treats an unknown security_protocol as PLAINTEXT.
_CHOICES: dict[str, dict[str, Any]] = {
    "acks": {"all": -1, "-1": -1, "0": 0, "1": 1},
    "client_dns_lookup": {name: name for name in ("use_all_dns_ips", "resolve_canonical_bootstrap_servers_only")},
    "compression_type": {"none": None} | {name: name for name in ("gzip", "snappy", "lz4", "zstd")},
    "security_protocol": {name: name for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")},
}


class _TimeoutOrder(NamedTuple):
    """The sum of the options `shorter` must be less than the option `longer`."""

    shorter: tuple[str, ...]
    longer: str


# In dependency order: raising an option can only affect the entries after it.
_TIMEOUT_ORDERS = [
    _TimeoutOrder(("fetch_max_wait_ms",), "request_timeout_ms"),
    _TimeoutOrder(("request_timeout_ms",), "connections_max_idle_ms"),
    _TimeoutOrder(("request_timeout_ms", "linger_ms"), "delivery_timeout_ms"),
    _TimeoutOrder(("heartbeat_interval_ms",), "session_timeout_ms"),
]
_TIMEOUT_RATIO = 3  # of an adjusted pair of timeouts, as Kafka recommends for sessions and heartbeats


def parse_option(source_location: str, assignment: str) -> tuple[str, Any]:
    """Parse `assignment`, of the form NAME=VALUE, into kafka-python's option name and typed value.

    Raises:
        ThawrecError: The name or the value is invalid. The message starts with `source_location`.
    """
    name, separator, text = (part.strip() for part in assignment.partition("="))
    name = name.replace(".", "_").lower()
    if not separator or name not in _LIBRARY_DEFAULTS:
        raise ThawrecError(f"{source_location}: expected NAME=VALUE, where NAME is an option of kafka-python")
    if name in _RESERVED_OPTIONS:
        raise ThawrecError(f"{source_location}: Kafka option {name!r} is set by thawrec and cannot be overridden")
    if name in _UNSUPPORTED_TLS_OPTIONS:
        raise ThawrecError(f"{source_location}: kafka-python does not apply {name!r}; use ssl_context=MODULE:OBJECT")
    expected, parse_value = _get_value_parser(name)
    try:
        return name, parse_value(text)
    except ValueError, KeyError, ImportError, AttributeError:
        raise ThawrecError(f"{source_location}: invalid value for Kafka option {name!r}: expected {expected}") from None


def _get_value_parser(name: str) -> tuple[str, Callable[[str], Any]]:
    """Return a description of the valid values of option `name`, and the function that parses one."""
    default = _LIBRARY_DEFAULTS[name]
    choices = {key: key for key in SASL_MECHANISMS} if name == "sasl_mechanism" else _CHOICES.get(name)
    if choices:
        return f"one of {', '.join(choices)}", partial(_parse_choice, choices)
    if name in _OBJECT_OPTIONS:
        return "an importable MODULE:OBJECT", pkgutil.resolve_name
    if name == "api_version":
        return "a version such as 3.9", lambda text: tuple(map(int, text.split(".")))
    if isinstance(default, bool):
        return "true or false", TypeAdapter(bool).validate_python
    if isinstance(default, int | float) or name in _INTEGER_OPTIONS_WITHOUT_DEFAULT:
        return "a non-negative integer", TypeAdapter(NonNegativeInt).validate_python
    if isinstance(default, list):
        return "a JSON array", lambda text: TypeAdapter(list[Any]).validate_python(json.loads(text))
    return "a string", str


def _parse_choice(choices: Mapping[str, Any], text: str) -> Any:
    return {spelling.lower(): value for spelling, value in choices.items()}[text.lower()]


def validate_security_options(options: Mapping[str, Any]) -> None:
    """Raise `ThawrecError` if `security_protocol` would ignore a TLS or SASL option, or lacks one that it needs."""
    protocol = options.get("security_protocol", "PLAINTEXT")
    for name in options:
        if name.startswith("sasl_") and not protocol.startswith("SASL_"):
            raise ThawrecError(f"{name} requires --kafka-option security_protocol=SASL_SSL (or SASL_PLAINTEXT)")
        if name.startswith("ssl_") and not protocol.endswith("SSL"):
            raise ThawrecError(f"{name} requires --kafka-option security_protocol=SSL (or SASL_SSL)")
    if protocol.startswith("SASL_") and "sasl_mechanism" not in options:
        raise ThawrecError(f"security_protocol={protocol} requires --kafka-option sasl_mechanism=NAME")


def adjust_timeouts(options: Mapping[str, Any], user_option_names: Collection[str]) -> dict[str, Any]:
    """Return new values for the timeouts that the user did not set, where they conflict with one that the user set.

    Args:
        options: All options of one client, including the library's defaults.
        user_option_names: The options that must keep their values.

    Raises:
        ThawrecError: The user's own timeouts conflict.
    """
    adjusted_options = dict(options)
    for shorter, longer in _TIMEOUT_ORDERS:
        if not options.keys() >= {*shorter, longer}:
            continue
        total_ms = sum(adjusted_options[name] for name in shorter)
        # kafka-python accepts a delivery timeout that equals the sum.
        if total_ms < adjusted_options[longer] + (longer == "delivery_timeout_ms"):
            continue
        if longer not in user_option_names:
            adjusted_options[longer] = _TIMEOUT_RATIO * total_ms
            continue
        for name in set(shorter).difference(user_option_names):
            adjusted_options[name] = min(adjusted_options[name], options[longer] // _TIMEOUT_RATIO)
        if sum(adjusted_options[name] for name in shorter) >= options[longer]:
            raise ThawrecError(f"Kafka option {longer} must be greater than {' + '.join(shorter)}")
    return {name: value for name, value in adjusted_options.items() if value is not options[name]}
