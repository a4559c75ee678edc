"""Decoding and registry faults, with a scripted HTTP server. The service tests use a real registry."""

import base64
import json
import sys
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass
from pydantic import ValidationError

from tests.support.mapping_examples import get_interaction_rows
from tests.support.records import RECORD_TIMESTAMP_MS, Record, get_rating_rows, make_record
from tests.support.registry_records import RATING_SCHEMA, add_header, encode_avro
from thawrec.stream.errors import ThawrecError
from thawrec.stream.events.field_mapping import MappingSettings
from thawrec.stream.registry.protobuf_schema import build_file_descriptor
from thawrec.stream.registry.settings import RegistrySettings
from thawrec.stream.registry.transcoder import create_transcoder
from thawrec.stream.serialization.record_decoder import RecordDecoder

TIME = datetime(2024, 5, 6, 7, 8, 9, 123000, UTC)
TIME_MS = 1_714_979_289_123
RATING = {"user": "u", "item": 2**63 - 1, "rating": 4}
RATING_ROW = ("u", str(2**63 - 1), 4, RECORD_TIMESTAMP_MS)
PROTO_SOURCE = """
syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "confluent/type/decimal.proto";
message Click {
  enum Type { VIEW = 0; PURCHASE = 1; }
  uint64 user_id = 1;
  oneof target { string item = 2; int64 sku = 3; }
  Type type = 4;
  google.protobuf.Timestamp time = 5;
  int64 sent_ms = 6;
}
message Outer {
  message Rating { string user = 1; google.protobuf.Int64Value item = 2; float rating = 3; int64 ts = 4; }
  message Review { string user = 1; string item = 2; confluent.type.Decimal rating = 3; map<int32, string> notes = 4; }
}
"""


class RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.authorization = self.headers["Authorization"]
        schema = server.schemas.get(int(self.path.partition("?")[0].rpartition("/")[2]))
        status, body = server.fault or ((200, json.dumps(schema)) if schema else (404, '{"error_code": 40403}'))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), RegistryHandler) as server:
        server.schemas, server.fault = {1: {"schema": json.dumps(RATING_SCHEMA)}}, None
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def open_transcoder(registry):
    def open_transcoder(routes=(), **options):
        settings = RegistrySettings(**{"schema_registry": f"http://{registry.address}"} | options)
        return stack.enter_context(closing(create_transcoder(settings, routes)))

    with ExitStack() as stack:
        yield open_transcoder


@pytest.fixture
def decode_records(open_transcoder):
    def decode_records(*values, event_type="ratings", **options):
        settings = MappingSettings(**options)
        records = [value if isinstance(value, Record) else Record(value) for value in values]
        transcoded = open_transcoder(settings.routes).transcode({event_type: records}, 60)
        return RecordDecoder((0, 5), settings.mapping).decode(transcoded)

    return decode_records


@pytest.fixture(scope="module")
def proto_file():
    return build_file_descriptor(PROTO_SOURCE, {})


def encode_protobuf(descriptor, message_indexes, fields):
    return add_header(2, message_indexes + ParseDict(fields, GetMessageClass(descriptor)()).SerializeToString())


def create_record_schema(name, **field_types):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": value} for key, value in field_types.items()],
    }


@pytest.mark.parametrize(
    ("logical_type", "base_type", "value", "expected_ms"),
    [
        ("timestamp-millis", "long", TIME, TIME_MS),
        ("timestamp-micros", "long", TIME, TIME_MS),
        ("timestamp-nanos", "long", TIME_MS * 10**6, TIME_MS),
        ("local-timestamp-millis", "long", TIME.replace(tzinfo=None), TIME_MS),
        ("date", "int", TIME.date(), TIME_MS - TIME_MS % 86_400_000),
        ("timestamp-millis", "long", None, RECORD_TIMESTAMP_MS),
    ],
)
def test_avro_logical_types_and_unions(registry, decode_records, logical_type, base_type, value, expected_ms):
    schema = create_record_schema(
        "Review",
        user={"type": "string", "logicalType": "uuid"},
        item=["null", "string", "long"],
        rating={"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1},
        ts=["null", {"type": base_type, "logicalType": logical_type}],
        photo="bytes",
    )
    registry.schemas[2] = {"schema": json.dumps(schema)}
    event = {"user": UUID(int=1), "item": 2**53 + 1, "rating": Decimal("4.5"), "ts": value, "photo": b"\xff\n"}
    batch = decode_records(encode_avro(2, schema, event))
    assert get_rating_rows(batch) == [(str(UUID(int=1)), str(2**53 + 1), 4.5, expected_ms)]


def test_avro_top_level_union_names_its_branch(registry, open_transcoder):
    click_schema = create_record_schema(
        "shop.Click", type={"type": "enum", "name": "Type", "symbols": ["VIEW", "CART"]}
    )
    registry.schemas[2] = {"schema": json.dumps(schema := [RATING_SCHEMA, click_schema])}
    records = [Record(encode_avro(2, schema, value)) for value in ({"type": "CART"}, RATING)]
    values = [json.loads(record.value) for record in open_transcoder().transcode({"ratings": records}, 60)["ratings"]]
    assert values == [{"type": "CART", "@schema": "shop.Click"}, RATING | {"@schema": "Rating"}]


@pytest.mark.parametrize("is_serialized", [True, False])
def test_protobuf_defaults_enums_and_timestamps(registry, decode_records, proto_file, is_serialized):
    text = base64.b64encode(proto_file.serialized_pb).decode() if is_serialized else PROTO_SOURCE
    registry.schemas[2] = {"schema": text, "schemaType": "PROTOBUF"}
    clicks = [{"item": "a"}, {"user_id": 2**64 - 1, "sku": 2**53 + 1, "type": "PURCHASE", "time": TIME.isoformat()}]
    batch = decode_records(
        *(encode_protobuf(proto_file.message_types_by_name["Click"], b"\0", click) for click in clicks),
        event_type="interactions",
        map=["interactions.item=sku", "interactions.ts=sent_ms", "interactions.ts=time"],
    )
    assert get_interaction_rows(batch) == [("0", "a", "view"), (str(2**64 - 1), str(2**53 + 1), "purchase")]
    assert batch.interactions.ts.tolist() == [RECORD_TIMESTAMP_MS, TIME_MS]


def test_protobuf_nested_messages(registry, decode_records, proto_file):
    registry.schemas[2] = {"schema": base64.b64encode(proto_file.serialized_pb).decode(), "schemaType": "PROTOBUF"}
    rating_type, review_type = proto_file.message_types_by_name["Outer"].nested_types
    review = {"user": "u", "item": "i", "rating": {"value": "LQ==", "scale": 1}, "notes": {"1": "a"}}
    batch = decode_records(
        encode_protobuf(rating_type, b"\4\2\0", {"user": "u", "item": 2**53 + 1}),
        encode_protobuf(review_type, b"\4\2\2", review),
        *(add_header(2, data) for data in (b"", b"\2\6", b"\2\1", b"\1", b"\0\xff")),
    )
    assert [row[1:] for row in get_rating_rows(batch)] == [
        (str(2**53 + 1), 0, RECORD_TIMESTAMP_MS),
        ("i", 4.5, RECORD_TIMESTAMP_MS),
    ]
    assert [event.code for event in batch.rejected_events] == ["bad_encoding"] * 5


def test_invalid_records_are_rejected_alone(registry, decode_records):
    registry.schemas |= {
        2: {"schema": "message {", "schemaType": "PROTOBUF"},
        3: {"schema": json.dumps({"type": "array", "items": "null"})},
        4: {"schema": json.dumps(create_record_schema("Node", next=["null", "Node"]))},
        10: {"schema": "{}", "schemaType": "JSON"},
    }
    valid = encode_avro(1, RATING_SCHEMA, RATING)
    invalid_values = {
        add_header(99, b"\n{}\n"): "unknown_schema",
        add_header(2, b"\0"): "bad_schema",
        add_header(3, b"\xfe" * 8 + b"\1"): "bad_schema",
        add_header(4, b"\2" * 250_000): "bad_encoding",
        valid[:-1]: "bad_encoding",
        valid + b"\0": "bad_encoding",
        valid + bytes(300_000): "too_large",
        add_header(10, b"{"): "bad_json",
    }
    json_value = json.dumps(RATING).encode()
    batch = decode_records(valid, *invalid_values, json_value, add_header(10, json_value))
    assert get_rating_rows(batch) == [RATING_ROW] * 3
    assert [event.code for event in batch.rejected_events] == list(invalid_values.values())
    assert batch.rejected_events[0].payload == add_header(99, b"\n{}\n")


def test_tombstone_key_is_decoded(registry, decode_records):
    key_schemas = {2: create_record_schema("Key", id="long"), 3: "string"}
    registry.schemas |= {schema_id: {"schema": json.dumps(schema)} for schema_id, schema in key_schemas.items()}
    keys = encode_avro(2, key_schemas[2], {"id": 7}), encode_avro(3, "string", "zoe"), add_header(99, b"")
    batch = decode_records(*(Record(None, key) for key in keys), event_type="users")
    assert [(user.id, user.fields) for user in batch.users] == [("7", None), ("zoe", None)]
    assert [(event.code, "lacks schema 99" in event.reason) for event in batch.rejected_events] == [
        ("null_record", True)
    ]


def test_unknown_schema_is_requested_again_and_a_loaded_one_is_not(registry, open_transcoder):
    transcoder, records = open_transcoder(), {"ratings": [Record(encode_avro(2, RATING_SCHEMA, RATING))]}
    assert transcoder.transcode(records, 60)["ratings"][0].failure.code == "unknown_schema"
    registry.schemas[2] = registry.schemas[1]
    assert transcoder.transcode(records, 60)["ratings"][0].failure is None
    registry.fault = 503, ""
    assert transcoder.transcode(records, 0)["ratings"][0].failure is None


@pytest.mark.parametrize(
    "fault", [(503, ""), (401, '{"error_code": 401}'), (404, "<html>"), (200, "<html>"), (200, "{}")]
)
def test_indefinite_response_pauses_and_shows_no_secret(registry, open_transcoder, wait_until, caplog, tmp_path, fault):
    (password_path := tmp_path / "password").write_text("p:ss-word\n")
    transcoder = open_transcoder(
        schema_registry=f"http://us%40er@{registry.address}", schema_registry_password_file=password_path
    )
    registry.fault, records = fault, {"ratings": [Record(encode_avro(1, RATING_SCHEMA, RATING))]}
    assert transcoder.transcode(records, 0) is None
    problem = wait_until(transcoder.get_problems, "the problem")["schema registry"]
    assert f"http://{registry.address}" in problem
    assert "ss-word" not in problem + caplog.text
    assert registry.authorization == f"Basic {base64.b64encode(b'us@er:p:ss-word').decode()}"
    assert transcoder.transcode(records, 0) is None
    registry.fault = None
    assert get_rating_rows(RecordDecoder(None).decode(transcoder.transcode(records, 60))) == [RATING_ROW]
    assert not transcoder.get_problems()


@pytest.mark.parametrize("url", ["ftp://u:s3cret@127.0.0.1", "http://u:s3cret/x@127.0.0.1", "http://u:s3cret@"])
def test_invalid_url_is_not_quoted(url):
    with pytest.raises(ValidationError, match="--schema-registry") as error:
        RegistrySettings(schema_registry=url)
    assert "s3cret" not in str(error.value)


def test_missing_extra_names_the_formats_and_the_remedy(open_transcoder, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(ThawrecError, match=r"Avro, Protobuf and JSON Schema.*\[registry\]"):
        open_transcoder()


def test_missing_flag_names_the_formats_and_the_remedy():
    records = [Record(add_header(10, json.dumps(RATING).encode())), make_record(RATING)]
    batch = RecordDecoder(None).decode({"ratings": records})
    assert get_rating_rows(batch) == [RATING_ROW]
    (event,) = batch.rejected_events
    assert "Avro, Protobuf or JSON Schema); pass --schema-registry URL" in event.reason
