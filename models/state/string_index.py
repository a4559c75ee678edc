"""An open-addressing hash map from strings to integers, with batch lookups.

A dict of a million ids has three cache misses per lookup, and needs a `str` for each row. A batch overlaps the misses
and reads the bytes in place. For an Arrow column, that is about 14 times faster.
"""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeIs

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray, ensure_capacity
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import prefetch

_SLOT_DTYPE = np.dtype([("hash", np.uint32), ("value", np.int32), ("start", np.uint32), ("size", np.int32)], align=True)
"""`hash` is 0 only in a slot that was never used. A removed string leaves a tombstone whose `size` is -1."""
_PREFETCH_DISTANCE = 8


class Utf8Column(Protocol):
    """A column of strings that can be looked up by its bytes, without creating a `str` for each row."""

    def get_utf8_buffers(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """Return the bytes and the offsets: row n is `data[offsets[n] : offsets[n + 1]]`."""

    def __getitem__(self, rows: NDArray[np.integer], /) -> Sequence[str]: ...


def is_utf8_column(strings: object) -> TypeIs[Utf8Column]:
    return hasattr(strings, "get_utf8_buffers")


class _StringBatch(NamedTuple):
    """String n is `data[starts[n] : ends[n]]`."""

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    hashes: NDArray[np.uint32]


class StringHashIndex:
    """Maps strings to nonnegative int32 values."""

    def __init__(self) -> None:
        self._seed = np.uint64(secrets.randbits(63))  # so that nobody can choose colliding ids
        self._slots, self._pool = np.zeros(16, _SLOT_DTYPE), np.zeros(0, np.uint8)
        self._string_count = self._used_slot_count = self._used_pool_bytes = 0

    def __len__(self) -> int:
        return self._string_count

    def find(self, strings: Sequence[str]) -> IndexArray:
        """Return the value of each of `strings`, or -1 if it is absent."""
        values = np.empty(len(strings), np.int32)
        _find_values(self._slots, self._pool, self._encode_batch(strings), values)
        return values

    def add(self, strings: Sequence[str], free_values: IndexArray) -> IndexArray:
        """Insert the absent `strings`, which may repeat, and return the value of each.

        The nth distinct string gets `free_values[n]`.
        """
        batch, values = self._encode_batch(strings), np.empty(len(strings), np.int32)
        self._pool = ensure_capacity(self._pool, self._used_pool_bytes + len(batch.data))
        if 3 * (self._used_slot_count + len(strings)) > 2 * len(self._slots):
            slot_count = 1 << (2 * (self._string_count + len(strings))).bit_length()
            old_slots, self._slots = self._slots, np.zeros(slot_count, _SLOT_DTYPE)
            self._used_slot_count = self._string_count
            _rehash_slots(self._slots, old_slots)
        added_count, self._used_pool_bytes = _insert_strings(
            self._slots, self._pool, self._used_pool_bytes, batch, free_values, values
        )
        self._string_count += added_count
        self._used_slot_count += added_count
        return values

    def remove(self, string: str) -> None:
        """Remove `string`, which must be present, and overwrite its bytes with zeros."""
        _remove_strings(self._slots, self._pool, self._encode_batch([string]))
        self._string_count -= 1

    def _encode_batch(self, strings: Sequence[str]) -> _StringBatch:
        data, offsets, separator_size = (
            (*strings.get_utf8_buffers(), 0) if is_utf8_column(strings) else (*_join_utf8(strings), 1)
        )
        data.flags.writeable = False  # otherwise the kernels would be compiled for writable and for read-only arrays
        starts = offsets.astype(np.int64)
        batch = _StringBatch(data, starts[:-1], starts[1:] - separator_size, np.empty(len(strings), np.uint32))
        _hash_strings(batch, self._seed)
        return batch


def _join_utf8(strings: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the bytes and the offsets of `strings`, each of which is followed by a zero byte."""
    data = np.frombuffer("\0".join(strings).encode() + b"\0", np.uint8)
    offsets = np.zeros(len(strings) + 1, np.int64)
    if strings and not _find_offsets(data, offsets):  # a string contains a zero byte
        np.cumsum([len(string.encode()) + 1 for string in strings], out=offsets[1:])
    return data, offsets


@kernel
def _find_offsets(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> bool:
    """Fill `offsets[1:]` with the position after each zero byte. Return False if `data` has too many of them."""
    index = 1
    for position in range(len(data)):
        if index == len(offsets):
            return False
        offsets[index] = position + 1
        index += data[position] == 0
    return True


@kernel
def _hash_strings(batch: _StringBatch, seed: np.uint64) -> None:
    for index in range(len(batch.hashes)):
        mixed = seed
        for position in range(batch.starts[index], batch.ends[index]):
            mixed = (mixed ^ np.uint64(batch.data[position])) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        batch.hashes[index] = mixed >> np.uint64(32) | np.uint64(1 << 31)


@inline_kernel
def _find_slot(slots: NDArray[Any], pool: NDArray[np.uint8], batch: _StringBatch, index: int) -> int:
    """Return the slot of string `index`, or the unused slot at which it would be inserted. Prefetch for later ones."""
    mask = len(slots) - 1
    if index + 2 * _PREFETCH_DISTANCE < len(batch.hashes):
        prefetch(slots, batch.hashes[index + 2 * _PREFETCH_DISTANCE] & mask)
        prefetch(pool, np.int64(slots[batch.hashes[index + _PREFETCH_DISTANCE] & mask].start))
    slot, start, size = batch.hashes[index] & mask, batch.starts[index], batch.ends[index] - batch.starts[index]
    while slots[slot].hash:
        if slots[slot].hash == batch.hashes[index] and slots[slot].size == size:
            offset = 0
            while offset < size and pool[slots[slot].start + offset] == batch.data[start + offset]:
                offset += 1
            if offset == size:
                break
        slot = (slot + 1) & mask
    return slot


@kernel
def _find_values(slots: NDArray[Any], pool: NDArray[np.uint8], batch: _StringBatch, values: IndexArray) -> None:
    for index in range(len(values)):
        entry = slots[_find_slot(slots, pool, batch, index)]
        values[index] = entry.value if entry.hash else -1


@kernel
def _insert_strings(
    slots: NDArray[Any],
    pool: NDArray[np.uint8],
    used_bytes: int,
    batch: _StringBatch,
    free_values: IndexArray,
    values: IndexArray,
) -> tuple[int, int]:
    """Insert `batch` and fill `values`. Return the number of new strings, and the new `used_bytes` of `pool`."""
    added_count = 0
    for index in range(len(values)):
        entry = slots[_find_slot(slots, pool, batch, index)]
        if not entry.hash:
            entry.hash, entry.value = batch.hashes[index], free_values[added_count]
            entry.start, entry.size = used_bytes, batch.ends[index] - batch.starts[index]
            for offset in range(entry.size):
                pool[used_bytes + offset] = batch.data[batch.starts[index] + offset]
            added_count, used_bytes = added_count + 1, used_bytes + entry.size
        values[index] = entry.value
    return added_count, used_bytes


@kernel
def _remove_strings(slots: NDArray[Any], pool: NDArray[np.uint8], batch: _StringBatch) -> None:
    for index in range(len(batch.hashes)):
        entry = slots[_find_slot(slots, pool, batch, index)]
        for offset in range(entry.size):
            pool[entry.start + offset] = 0
        entry.size = -1


@kernel
def _rehash_slots(slots: NDArray[Any], old_slots: NDArray[Any]) -> None:
    mask = len(slots) - 1
    for index in range(len(old_slots)):
        if old_slots[index].hash and old_slots[index].size >= 0:
            slot = old_slots[index].hash & mask
            while slots[slot].hash:
                slot = (slot + 1) & mask
            slots[slot] = old_slots[index]
