"""Pins the flags and environment variables of release 0.1.0. Settings may be added, but not renamed or removed."""

import shlex
from pathlib import Path

import pytest
from pydantic import SecretStr

from thawrec.cli.main import COMMANDS, import_command, main
from thawrec.cli.options import list_options

# Each entry is (command-line arguments or None for a secret, variable, the variable's value, the expected value).
NAMESPACE = [("--namespace shop", "THAWREC_NAMESPACE", "shop", "shop")]
JSON = [("--json", "THAWREC_JSON", "true", True)]
LOG_FORMAT = [("--log-format json", "THAWREC_LOG_FORMAT", "json", "json")]
STATE_DIR = [("--state-dir state", "THAWREC_STATE_DIR", "state", Path("state"))]
SCALE = [("--scale -10 -0.5", "THAWREC_SCALE", "-10 -0.5", (-10, -0.5))]
PUBLISH = [("--publish cold", "THAWREC_PUBLISH", "cold", "cold")]
TOP_K = [("--top-k 7", "THAWREC_TOP_K", "7", 7)]
RATE = [("--rate 12.5", "THAWREC_RATE", "12.5", 12.5)]
MODEL = [
    *TOP_K,
    ("--strategy user-cf", "THAWREC_STRATEGY", "user-cf", "user-cf"),
    ("--cold-ratings 2", "THAWREC_COLD_RATINGS", "2", 2),
    ("--factors 3", "THAWREC_FACTORS", "3", 3),
    ("--clusters 4", "THAWREC_CLUSTERS", "4", 4),
    ("--rebuild-growth 0.5", "THAWREC_REBUILD_GROWTH", "0.5", 0.5),
    ("--rebuild-rise 9", "THAWREC_REBUILD_RISE", "9", 9),
    ("--support-floor --no-support-floor", "THAWREC_SUPPORT_FLOOR", "false", False),
    ("--score vp-similarity", "THAWREC_SCORE", "vp-similarity", "vp-similarity"),
    ("--selection average", "THAWREC_SELECTION", "average", "average"),
    ("--epsilon=0.3", "THAWREC_EPSILON", "0.3", 0.3),
    ("--seed 1 --seed 6", "THAWREC_SEED", "6", 6),
]
MAPPING = [
    (
        "--map ratings.user=a,b --map 'ratings.item=book id'",
        "THAWREC_MAP",
        "ratings.user=a,b 'ratings.item=book id'",
        ["ratings.user=a,b", "ratings.item=book id"],
    ),
    ("--deleted-if ratings.status=removed", "THAWREC_DELETED_IF", "ratings.status=removed", ["ratings.status=removed"]),
    ("--directed", "THAWREC_DIRECTED", "1", True),
    ("--null-records ignore", "THAWREC_NULL_RECORDS", "ignore", "ignore"),
]
FILES = [
    *MAPPING,
    *SCALE,
    ("--ratings r.csv", "THAWREC_RATINGS", "r.csv", Path("r.csv")),
    ("--social s.csv", "THAWREC_SOCIAL", "s.csv", Path("s.csv")),
    ("--users u.csv", "THAWREC_USERS", "u.csv", Path("u.csv")),
    ("--items i.csv", "THAWREC_ITEMS", "i.csv", Path("i.csv")),
    ("--play-counts", "THAWREC_PLAY_COUNTS", "yes", True),
    ("--date-format %d/%m/%Y", "THAWREC_DATE_FORMAT", "%d/%m/%Y", "%d/%m/%Y"),
    ("--encoding cp1252", "THAWREC_ENCODING", "cp1252", "cp1252"),
    ("--max-rejected 0.5", "THAWREC_MAX_REJECTED", "0.5", 0.5),
]
KAFKA = [
    ("--kafka localhost:1,localhost:2", "THAWREC_KAFKA", "localhost:1,localhost:2", "localhost:1,localhost:2"),
    ("--ratings-topic r", "THAWREC_RATINGS_TOPIC", "r", "r"),
    ("--social-topic s", "THAWREC_SOCIAL_TOPIC", "s", "s"),
    ("--users-topic u", "THAWREC_USERS_TOPIC", "u", "u"),
    ("--items-topic i", "THAWREC_ITEMS_TOPIC", "i", "i"),
    ("--dead-letters-topic d", "THAWREC_DEAD_LETTERS_TOPIC", "d", "d"),
    ("--group 42", "THAWREC_GROUP", "42", "42"),
    (
        "--kafka-option acks=all --kafka-option client_id=a",
        "THAWREC_KAFKA_OPTION",
        "acks=all client_id=a",
        ["acks=all", "client_id=a"],
    ),
    ("--kafka-config kafka.conf", "THAWREC_KAFKA_CONFIG", "kafka.conf", Path("kafka.conf")),
    ("--kafka-password-file secret", "THAWREC_KAFKA_PASSWORD_FILE", "secret", Path("secret")),
    (None, "THAWREC_KAFKA_PASSWORD", '["a"]', SecretStr('["a"]')),
]
REDIS = [
    ("--redis redis://localhost:1", "THAWREC_REDIS", "redis://localhost:1", SecretStr("redis://localhost:1")),
    ("--key-prefix a:b", "THAWREC_KEY_PREFIX", "a:b", "a:b"),
    ("--redis-password-file secret", "THAWREC_REDIS_PASSWORD_FILE", "secret", Path("secret")),
    (None, "THAWREC_REDIS_PASSWORD", "null", SecretStr("null")),
]
HTTP = [
    ("--host ::1", "THAWREC_HOST", "::1", "::1"),
    ("--port 0", "THAWREC_PORT", "0", 0),
    ("--token-file secret", "THAWREC_TOKEN_FILE", "secret", Path("secret")),
    (None, "THAWREC_TOKEN", "123", SecretStr("123")),
]
RELEASED_SETTINGS = {
    "demo": [
        *MODEL,
        *HTTP,
        *RATE,
        ("--serve", "THAWREC_SERVE", "on", True),
        ("--write d", "THAWREC_WRITE", "d", Path("d")),
    ],
    "replay": [*NAMESPACE, *MODEL, *FILES, *STATE_DIR, *PUBLISH, ("--lists -", "THAWREC_LISTS", "-", Path("-"))],
    "evaluate": [*MODEL, *FILES, *JSON, ("--report r.html", "THAWREC_REPORT", "r.html", Path("r.html"))],
    "produce": [*NAMESPACE, *KAFKA, *FILES, *RATE, ("--speed 2", "THAWREC_SPEED", "2", 2)],
    "consume": [
        *(NAMESPACE + MODEL + MAPPING + KAFKA + REDIS + STATE_DIR + SCALE + PUBLISH + LOG_FORMAT),
        ("--state-slots", "THAWREC_STATE_SLOTS", "true", True),
        ("--checkpoint-seconds 1.5", "THAWREC_CHECKPOINT_SECONDS", "1.5", 1.5),
        ("--connect-seconds 0", "THAWREC_CONNECT_SECONDS", "0", 0),
        ("--accept-gap", "THAWREC_ACCEPT_GAP", "true", True),
        ("--metrics-port 9100", "THAWREC_METRICS_PORT", "9100", 9100),
        ("--metrics-host ::1", "THAWREC_METRICS_HOST", "::1", "::1"),
    ],
    "get": [*NAMESPACE, *REDIS, *JSON, *TOP_K],
    "serve": [*NAMESPACE, *REDIS, *HTTP, *LOG_FORMAT],
    "status": [*NAMESPACE, *REDIS, *JSON],
    "inspect": [*NAMESPACE, *REDIS, *JSON, *STATE_DIR, ("--rows 3", "THAWREC_ROWS", "3", 3)],
    "dead-letters": [*NAMESPACE, *KAFKA, *JSON, ("--last 3", "THAWREC_LAST", "3", 3)],
    "repair": [*NAMESPACE, *REDIS, ("--since 2020-01-01", "THAWREC_SINCE", "2020-01-01", "2020-01-01")],
    "schema": [("--only list", "THAWREC_ONLY", "list", "list")],
    "reset": [*NAMESPACE, *KAFKA, *REDIS, *STATE_DIR, ("--yes", "THAWREC_YES", "true", True)],
}
POSITIONALS = {"get": "zoe", "inspect": "zoe"}


@pytest.fixture
def load_command_settings(monkeypatch):
    """Return a function that runs a command line up to the command's body, and returns the settings."""

    def load_settings(command_line, **variables):
        arguments, loaded_settings = shlex.split(command_line), []
        monkeypatch.setattr(import_command(arguments[0]), "run_command", loaded_settings.append)
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        assert main(arguments) == 0
        return loaded_settings[0]

    return load_settings


def assert_values(settings, entries):
    values = {
        f"THAWREC_{(field.alias or name).upper()}": getattr(settings, name)
        for name, field in type(settings).model_fields.items()
    }
    expected_values = {variable: expected for _, variable, _, expected in entries}
    assert {variable: values[variable] for variable in expected_values} == expected_values


@pytest.mark.parametrize("command", RELEASED_SETTINGS)
def test_released_flags_are_accepted(command, load_command_settings):
    entries = [entry for entry in RELEASED_SETTINGS[command] if entry[0]]
    command_line = " ".join([command, POSITIONALS.get(command, ""), *(arguments for arguments, *_ in entries)])
    assert_values(load_command_settings(command_line), entries)


@pytest.mark.parametrize("command", RELEASED_SETTINGS)
def test_released_variables_are_read(command, load_command_settings):
    entries = RELEASED_SETTINGS[command]
    variables = {variable: value for _, variable, value, _ in entries}
    assert_values(load_command_settings(f"{command} {POSITIONALS.get(command, '')}", **variables), entries)


@pytest.mark.parametrize("value", ["1 5", "1,5", "[1, 5]", "(1,5)"])
def test_scale_variable_formats(value, load_command_settings):
    assert load_command_settings("replay", THAWREC_SCALE=value).scale == (1, 5)


def test_a_user_id_may_be_a_negative_number(load_command_settings):
    assert load_command_settings("get -5").user == "-5"


def test_a_flag_overrides_its_variable_and_an_empty_variable_is_ignored(load_command_settings):
    settings = load_command_settings(
        "reset --group flag --kafka-option acks=1",
        THAWREC_GROUP="variable",
        THAWREC_KAFKA_OPTION="client_id=a",
        thawrec_namespace="shop",
        THAWREC_KAFKA="",
    )
    assert (settings.group, settings.kafka_option, settings.namespace) == ("flag", ["acks=1"], "shop")
    assert settings.kafka == "127.0.0.1:9092" and "kafka" not in settings.model_fields_set


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("protocol", ["tcp", "udp", "sctp"])
def test_kubernetes_service_variables_are_ignored(command, protocol, load_command_settings):
    """Covers a Service named `thawrec`, and one named after each prefix of each variable, such as `thawrec-metrics`."""
    options = list_options(import_command(command).CommandSettings)
    required_flags = {
        "consume": "--state-dir state",
        "inspect": "--state-dir state",
        "reshard": "--source state --target shard",
    }.get(command, "")
    command_line = f"{command} {POSITIONALS.get(command, '')} {required_flags}"
    expected_settings = load_command_settings(command_line)

    segment_lists = [option.variable.split("_") for option in options]
    services = {"_".join(segments[:length]) for segments in segment_lists for length in range(1, len(segments) + 1)}
    url, port_suffix = f"{protocol}://127.0.0.2:80", f"PORT_80_{protocol.upper()}"
    values_by_suffix = {
        "SERVICE_HOST": "127.0.0.2",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
        "PORT": url,
        port_suffix: url,
        f"{port_suffix}_PROTO": protocol,
        f"{port_suffix}_PORT": "80",
        f"{port_suffix}_ADDR": "127.0.0.2",
    }
    variables = {f"{service}_{suffix}": value for service in services for suffix, value in values_by_suffix.items()}
    assert load_command_settings(command_line, **variables) == expected_settings


def test_a_service_link_is_rejected_as_a_flag(capsys):
    assert main(["serve", "--port", "tcp://127.0.0.2:80"]) == 1
    assert "--port (THAWREC_PORT)" in capsys.readouterr().err
