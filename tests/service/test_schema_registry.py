"""Avro, Protobuf and JSON Schema records with a real registry, through Kafka into Redis."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass

from tests.servers.schema_registry import SchemaRegistry
from tests.support.registry_records import RATING_SCHEMA, add_header, encode_avro, register_schema
from thawrec.stream.registry.protobuf_schema import build_file_descriptor

RATING_PROTO = 'syntax = "proto3"; message Rating { string user = 1; int64 item = 2; int32 rating = 3; }'
REVIEW_PROTO = 'syntax = "proto3"; import "shop/rating.proto"; message Review { Rating review = 1; }'


@pytest.fixture(scope="module")
def registry(start_module_server):
    return start_module_server(SchemaRegistry)


def create_rating(user, item=1):
    return {"user": user, "item": item, "rating": 5}


def test_every_format_reaches_redis(service, registry):
    avro_id = register_schema(registry.url, RATING_SCHEMA, subject="rating-avro")
    review_schema = {"type": "record", "name": "Review", "fields": [{"name": "review", "type": "Rating"}]}
    avro_review_id = register_schema(registry.url, review_schema, "AVRO", [SchemaReference("Rating", "rating-avro", 1)])
    register_schema(registry.url, RATING_PROTO, "PROTOBUF", subject="rating-proto")
    references = [SchemaReference("shop/rating.proto", "rating-proto", 1)]
    proto_review_id = register_schema(registry.url, REVIEW_PROTO, "PROTOBUF", references)
    json_schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    json_id = register_schema(registry.url, json_schema, "JSON")
    review_file = build_file_descriptor(REVIEW_PROTO, {"shop/rating.proto": RATING_PROTO})
    review = GetMessageClass(review_file.message_types_by_name["Review"])(review=create_rating("proto-reference"))
    rating_class = type(review.review)
    with SchemaRegistryClient({"url": registry.url}) as client:
        serialize = ProtobufSerializer(rating_class, client, {"subject.name.strategy.type": "TOPIC"})
        context = SerializationContext("ratings", MessageField.VALUE)
        proto_value = serialize(rating_class(**create_rating("proto")), context)

    flags = [f"--map=ratings.{name}=review.{name}" for name in ("user", "item", "rating")]
    service.fork_replica("--schema-registry", registry.url, "--strategy", "popularity", *flags)
    service.wait_until_settled()
    values = [
        encode_avro(avro_id, RATING_SCHEMA, create_rating("avro", 2**53 + 1)),
        add_header(999_999, b"data"),
        encode_avro(avro_review_id, RATING_SCHEMA, create_rating("avro-reference")),
        add_header(avro_id, b"\x7f"),
        proto_value,
        add_header(proto_review_id, b"\0" + review.SerializeToString()),
        add_header(json_id, json.dumps(create_rating("json-schema")).encode()),
        create_rating("json"),
    ]
    service.send_events("ratings", values, partition=0)
    service.wait_until_settled(ratings=6, problems={})
    assert service.get_users_with_lists() == {
        "avro",
        "avro-reference",
        "proto",
        "proto-reference",
        "json-schema",
        "json",
    }
    assert str(2**53 + 1) in json.dumps(service.get_items("json"))
    service.wait_until(lambda: len(service.read_dead_letters()) == 2, "the dead letters")
    assert {letter["code"] for letter in service.read_dead_letters()} == {"unknown_schema", "bad_encoding"}


def test_nothing_is_lost_without_the_flag_or_during_an_outage(service, registry):
    schema_id = register_schema(registry.url, RATING_SCHEMA)

    def send_ratings(avro_user, json_user):
        values = [encode_avro(schema_id, RATING_SCHEMA, create_rating(avro_user)), create_rating(json_user, 2)]
        service.send_events("ratings", values, partition=0)

    def wait_for_problem(text):
        def has_problem():
            return text in (service.get_json("status") or {}).get("problems", {}).get("schema registry", "")

        service.wait_until(has_problem, "the problem")

    replica = service.fork_replica()
    service.wait_until_settled()
    send_ratings("a", "b")
    wait_for_problem("pass --schema-registry URL")
    service.wait_until_settled(ratings=1)
    replica.stop()

    registry.pause()
    try:
        send_ratings("c", "d")
        replica = service.fork_replica("--schema-registry", registry.url, "--checkpoint-seconds", 0.2)
        wait_for_problem("reading is paused")
        status = service.get_json("status")
        assert (status["ratings"], status["lag"]) == (1, 4)
        assert status["checkpoint_at"]
        replica.stop()
        service.fork_replica("--schema-registry", registry.url)
    finally:
        registry.resume()
    service.wait_until_settled(ratings=4, problems={})
    assert service.get_users_with_lists() == set("abcd")
