"""Array type aliases, capacity management, and the flat dictionary in which state is stored."""

import math
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

type IndexArray = NDArray[np.int32]
type Float32Array = NDArray[np.float32]
type TimestampArray = NDArray[np.int64]
"""Epoch milliseconds."""
type BoolArray = NDArray[np.bool_]
type StateDict = dict[str, NDArray[Any]]
"""Arrays by key, which a checkpoint stores without pickle."""

NO_INDICES: IndexArray = np.zeros(0, np.int32)
NO_TIMESTAMP = -1
"""Less than the timestamp of any event."""

_LARGE_ARRAY_BYTES = 2 << 20
_MIN_RESERVATION_BYTES = 256 << 20


def ensure_capacity[T: np.generic](array: NDArray[T], row_count: int, fill: float = 0) -> NDArray[T]:
    """Return `array` if it has `row_count` rows, or else a copy with spare capacity whose new rows equal `fill`."""
    if row_count <= len(array):
        return array
    resized = np.zeros((max(row_count, len(array) * 3 // 2, 16), *array.shape[1:]), array.dtype)
    copy_dtype = np.uint8 if array.dtype.names else array.dtype  # NumPy would copy records one field at a time
    resized[: len(array)].view(copy_dtype)[:] = array.view(copy_dtype)
    if fill:
        resized[len(array) :] = fill
    return resized


def reserve_capacity[T: np.generic](array: NDArray[T], row_count: int) -> NDArray[T]:
    """Like `ensure_capacity`, for an array that may become so large that copying it would stall the event loop.

    Zero pages use no memory until they are written, so this overallocates widely. Do not initialize the spare rows.
    """
    row_bytes = array.itemsize * math.prod(array.shape[1:])
    if row_count > len(array) and row_count * row_bytes > _LARGE_ARRAY_BYTES:
        row_count = max(2 * row_count, _MIN_RESERVATION_BYTES // row_bytes)
    return ensure_capacity(array, row_count)


def sort_unique(indices: IndexArray) -> IndexArray:
    """Return the distinct `indices` in ascending order. Sorting is several times faster than `np.unique`'s hashing."""
    sorted_indices = np.sort(indices)
    is_first = np.ones(len(sorted_indices), np.bool_)
    np.not_equal(sorted_indices[1:], sorted_indices[:-1], out=is_first[1:])
    return sorted_indices[is_first]


def expand_ranges(starts: NDArray[np.integer], sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return the concatenation of `range(start, start + size)` for each pair of `starts` and `sizes`."""
    ends = np.cumsum(sizes, dtype=np.int64)
    return np.repeat(starts - (ends - sizes), sizes) + np.arange(ends[-1] if len(ends) else 0)


def encode_json_array(value: Any) -> NDArray[np.uint8]:
    """Serialize `value` as JSON bytes, for a `StateDict`."""
    return np.frombuffer(orjson.dumps(value), np.uint8)


def decode_json_array(array: NDArray[np.uint8]) -> Any:
    """Invert `encode_json_array`."""
    return orjson.loads(array.tobytes())


def flatten_state(**substates: StateDict) -> StateDict:
    """Merge `substates` under the keys `<keyword>.<key>`. The keywords are checkpoint keys: never rename one."""
    return {f"{prefix}.{key}": array for prefix, substate in substates.items() for key, array in substate.items()}


def get_substate(state: StateDict, prefix: str) -> StateDict:
    """Return the substate that `flatten_state` stored under `prefix`."""
    return {key[len(prefix) + 1 :]: array for key, array in state.items() if key.startswith(prefix + ".")}
