"""The batch parser, compared with kafka-python's."""

import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from thawrec.stream.events.limits import MAX_RECORD_BYTES
from thawrec.stream.kafka import record_batches
from thawrec.stream.kafka.internals import _RawBatchRecords
from thawrec.stream.kafka.record_batches import unpack_batch

PARTITION = TopicPartition("topic", 0)
HEADER_BYTES = 61
CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}

optional_bytes = st.none() | st.binary(max_size=200) | st.integers(0, 200_000).map(bytes)
headers = st.lists(st.tuples(st.text("abé", max_size=3), st.none() | st.binary(max_size=5)), max_size=2)
record_rows = st.lists(
    st.tuples(st.integers(0, 2**45), optional_bytes, optional_bytes, headers), min_size=1, max_size=12
)
codecs = st.sampled_from(list(CODECS.values()))


def encode_batch(rows, codec):
    """Encode `rows` of (timestamp, key, value, headers)."""
    builder = MemoryRecordsBuilder(2, codec, 1 << 30)
    for row in rows:
        builder.append(*row)
    builder.close()
    return bytearray(builder.buffer())


def to_raw_batch(data, fetch_offset=0):
    """Ignore the CRC, so that modified bytes reach the parser."""
    (batch,) = _RawBatchRecords(fetch_offset, PARTITION, MemoryRecords(bytes(data))).take()
    return batch._replace(is_crc_valid=True)


def unpack_chunks(data, fetch_offset=0):
    return list(unpack_batch(PARTITION, to_raw_batch(data, fetch_offset)))


def get_fields(records):
    return [(record.offset, record.timestamp, record.key, record.value) for record in records]


@given(record_rows, codecs, st.integers(0, 11), st.booleans(), st.integers(5, 40) | st.just(120 << 10))
def test_records_equal_those_of_kafka_python(rows, codec, fetch_offset, is_log_append_time, read_bytes):
    fetch_offset %= len(rows)
    data = encode_batch(rows, codec)
    data[22] |= 8 * is_log_append_time  # the timestamp type bit of the attributes
    with patch.object(record_batches, "_READ_BYTES", read_bytes):
        chunks = unpack_chunks(data, fetch_offset)
    expected = get_fields(MemoryRecords(bytes(data)).next_batch())[fetch_offset:]
    assert get_fields(record for chunk in chunks for record in chunk.records) == expected
    assert [chunk.next_offset for chunk in chunks] == [chunk.records[-1].offset + 1 for chunk in chunks]


@given(record_rows, codecs, st.data())
def test_corrupt_body_never_raises_and_is_always_skipped(rows, codec, drawn):
    data = encode_batch(rows, codec)
    data[drawn.draw(st.integers(HEADER_BYTES, len(data) - 1))] ^= drawn.draw(st.integers(1, 255))
    assert unpack_chunks(data)[-1].next_offset == len(rows)


def test_header_name_with_invalid_utf8_loses_no_record():
    data = encode_batch([(1, None, b"event", [("name", b"")])], 0).replace(b"name", b"\xff\xff\xff\xff")
    assert [record.value for record in unpack_chunks(data)[0].records] == [b"event"]


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
def test_truncated_body_is_reported(codec):
    batch = to_raw_batch(encode_batch([(1, None, bytes(range(256)) * 12_000, [])], codec))
    (chunk,) = unpack_batch(PARTITION, batch._replace(body=batch.body[:-20]))
    assert chunk.records[0].value.startswith(b"unreadable batch, offsets 0 to 0")


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_batch_over_64_mib_is_parsed_in_bounded_memory(codec):
    value = bytes(100_000)
    batch = to_raw_batch(encode_batch([(1, None, value, [])] * 700, CODECS[codec]))
    tracemalloc.start()
    try:
        record_count = sum(
            record.value == value for chunk in unpack_batch(PARTITION, batch) for record in chunk.records
        )
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert record_count == 700
    assert peak_bytes < 4 << 20


@pytest.mark.parametrize("oversized_field", ["key", "value", "header"])
def test_oversized_record_is_truncated_and_its_neighbors_are_intact(oversized_field):
    fields = {"key": b"key", "value": b"value", "header": b""} | {oversized_field: bytes(2 * MAX_RECORD_BYTES)}
    oversized_row = 2, fields["key"], fields["value"], [("name", fields["header"])]
    largest_value = bytes(MAX_RECORD_BYTES)
    data = encode_batch([(1, b"key", largest_value, []), oversized_row, (3, None, b"last", [])], CODECS["zstd"])
    records = [record for chunk in unpack_chunks(data) for record in chunk.records]
    assert [(record.offset, record.timestamp, len(record.value)) for record in records] == [
        (0, 1, MAX_RECORD_BYTES),
        (1, 2, MAX_RECORD_BYTES + 1),
        (2, 3, 4),
    ]
