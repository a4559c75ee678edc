"""Decompress and parse record batches incrementally, in bounded memory.

kafka-python's own parser is most of the cost of reading a topic, decompresses a batch of any size at once, and loops
forever after a batch that it cannot decode. It still handles leaders, fetch sessions and truncation.
"""

from collections.abc import Callable, Iterator
from compression.zstd import ZstdFile
from gzip import GzipFile
from io import SEEK_CUR, BufferedIOBase, BytesIO
from typing import NamedTuple

import lz4.frame  # type: ignore[import-untyped]
from kafka import TopicPartition

from ..events.limits import MAX_RECORD_BYTES
from .internals import ConsumerRecord, RawBatch, decode_varint, encode_varint, snappy_decode
from .offsets import NO_EPOCH

MAX_CHUNK_BYTES = 256 << 10
RECORD_OVERHEAD_BYTES = 128
"""Work is measured in bytes of events. Processing a record costs about this much in addition to its value."""

_READ_BYTES = 120 << 10  # below malloc's mmap threshold, because each read allocates a buffer of this size
_MAX_VARINT_BYTES = 5
_MAX_METADATA_BYTES = 1 << 20  # a record's key, headers and length fields, in addition to MAX_RECORD_BYTES
_MAX_LZ4_CALL_BYTES = 1 << 20


def _open_lz4(body: bytes) -> BufferedIOBase:
    """Decompress a small batch in one call, because `LZ4FrameFile` would double the cost of reading it."""
    context = lz4.frame.create_decompression_context()
    data, consumed_bytes, is_frame_complete = lz4.frame.decompress_chunk(context, body, max_length=_MAX_LZ4_CALL_BYTES)
    return BytesIO(data) if is_frame_complete and consumed_bytes == len(body) else lz4.frame.LZ4FrameFile(BytesIO(body))


_DECOMPRESSORS: dict[int, Callable[[bytes], BufferedIOBase]] = {
    0: BytesIO,
    1: lambda body: GzipFile(fileobj=BytesIO(body)),
    2: lambda body: BytesIO(snappy_decode(body)),  # Snappy expands by a factor of about 20 at most
    3: _open_lz4,
    4: lambda body: ZstdFile(BytesIO(body)),
}


class RecordChunk(NamedTuple):
    """Consecutive records of one batch, and the position after them."""

    records: list[ConsumerRecord]
    size_bytes: int
    next_offset: int
    leader_epoch: int


def unpack_batch(partition: TopicPartition, batch: RawBatch) -> Iterator[RecordChunk]:
    """Yield the records of `batch` from its `fetch_offset`, without headers, in chunks of about `MAX_CHUNK_BYTES`.

    The last chunk ends after the batch. If the batch is corrupt, its remainder becomes one record whose value is the
    error message. That is not a valid event, so it is counted and dead-lettered like any other invalid record.
    """
    if not batch.is_visible:
        yield RecordChunk([], 0, batch.offset + 1, batch.leader_epoch)
        return
    next_offset = max(batch.fetch_offset, batch.base_offset)
    try:
        if not batch.is_crc_valid:
            raise ValueError("CRC mismatch")
        for chunk in _parse_records(partition, batch):
            next_offset = chunk.next_offset
            yield chunk
    except Exception as error:  # each codec has its own exception types
        message = f"unreadable batch, offsets {next_offset} to {batch.offset}: {error}".encode()
        record = ConsumerRecord(*partition, NO_EPOCH, next_offset, -1, 0, None, message, (), None, -1, len(message), -1)
        yield RecordChunk([record], len(message), batch.offset + 1, batch.leader_epoch)


def _parse_records(topic_partition: TopicPartition, batch: RawBatch) -> Iterator[RecordChunk]:
    """Parse the format at https://kafka.apache.org/documentation/#record."""
    topic, partition = topic_partition
    last_offset, base_offset, fetch_offset, epoch, record_count, timestamp_type, base_timestamp, *_ = batch
    create_tuple = tuple.__new__  # twice as fast as the NamedTuple's constructor
    stream = _DECOMPRESSORS[batch.compression_type](batch.body)
    buffer = stream.read(_READ_BYTES)
    max_record_end = _get_max_record_end(buffer, len(buffer) < _READ_BYTES)
    records: list[ConsumerRecord] = []
    record_end = chunk_bytes = 0
    for _ in range(record_count):
        record_size, index = decode_varint(buffer, record_end)
        record_end = index + record_size
        if record_end > max_record_end:
            buffer, record_end, max_record_end = _refill_buffer(buffer[index:], record_size, stream)
            index = 0
        timestamp_delta, index = decode_varint(buffer, index + 1)  # the first byte has unused attributes
        offset, index = decode_varint(buffer, index)
        offset += base_offset
        if chunk_bytes >= MAX_CHUNK_BYTES:
            yield RecordChunk(records, chunk_bytes, offset, epoch)
            records, chunk_bytes = [], 0
        key_size, index = decode_varint(buffer, index)
        key = None
        if key_size >= 0:
            key = buffer[index : index + key_size]
            index += key_size
        size, index = decode_varint(buffer, index)
        if offset >= fetch_offset:
            value = buffer[index : index + size] if size >= 0 else None
            timestamp = base_timestamp if timestamp_type else base_timestamp + timestamp_delta
            fields = (
                topic,
                partition,
                epoch,
                offset,
                timestamp,
                timestamp_type,
                key,
                value,
                (),
                None,
                key_size,
                size,
                -1,
            )
            records.append(create_tuple(ConsumerRecord, fields))
            chunk_bytes += size + key_size + RECORD_OVERHEAD_BYTES
    if record_end != len(buffer):
        raise ValueError("the record sizes do not add up to the batch size")
    yield RecordChunk(records, chunk_bytes, last_offset + 1, epoch)


def _get_max_record_end(buffer: bytes, is_end_of_stream: bool) -> int:
    """Return the highest index at which a record may end, so that `buffer` also contains the next record's size."""
    return len(buffer) if is_end_of_stream else len(buffer) - _MAX_VARINT_BYTES


def _refill_buffer(record_prefix: bytes, record_size: int, stream: BufferedIOBase) -> tuple[bytes, int, int]:
    """Read the rest of a record, and `_READ_BYTES` more, from `stream`.

    Args:
        record_prefix: The buffered bytes from the start of the record.
        record_size: The record's size according to its length field.
        stream: The decompressed batch, positioned after `record_prefix`.

    Returns:
        A buffer that starts with the record, the end of the record in it, and `_get_max_record_end` of the buffer.
    """
    retained_size = min(record_size, MAX_RECORD_BYTES + _MAX_METADATA_BYTES)
    buffer = record_prefix + stream.read(max(retained_size - len(record_prefix), 0))
    if len(buffer) < retained_size:
        raise ValueError("a record extends past the end of the batch")
    if record_size > retained_size:
        stream.seek(record_size - retained_size, SEEK_CUR)
        buffer = _truncate_record(buffer)
        record_size = len(buffer)
    next_bytes = stream.read(_READ_BYTES)
    buffer += next_bytes
    return buffer, record_size, _get_max_record_end(buffer, len(next_bytes) < _READ_BYTES)


def _truncate_record(record_prefix: bytes) -> bytes:
    """Encode an oversized record with no key and a value of `MAX_RECORD_BYTES` + 1, which is rejected as too large."""
    _, index = decode_varint(record_prefix, 1)
    _, header_end = decode_varint(record_prefix, index)
    key_size, payload_start = decode_varint(record_prefix, header_end)
    if key_size < _MAX_METADATA_BYTES // 2:  # otherwise the dead letter shows the start of the key
        _, payload_start = decode_varint(record_prefix, payload_start + max(key_size, 0))
    header = bytearray(record_prefix[:header_end])
    encode_varint(-1, header.append)
    encode_varint(MAX_RECORD_BYTES + 1, header.append)
    return bytes(header) + record_prefix[payload_start : payload_start + MAX_RECORD_BYTES + 1]
