"""Id columns that behave like lists of strings, without a Python object per row."""

from collections.abc import Iterator, Sequence
from operator import eq
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

# Applications that embed `Producer` never load Arrow.
lazy import pyarrow as pa
lazy import pyarrow.compute as pc


class DictionaryIdColumn(Sequence[str]):
    """Dictionary-encoded ids: row `r` is `names[codes[r]]`, so sorting and slicing move only integers."""

    __slots__ = ("codes", "names")

    def __init__(self, names: NDArray[np.object_], codes: NDArray[np.int32]) -> None:
        self.names, self.codes = names, codes

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names[self.codes].tolist())

    @overload
    def __getitem__(self, rows: int) -> str: ...
    @overload
    def __getitem__(self, rows: slice | NDArray[Any]) -> DictionaryIdColumn: ...
    def __getitem__(self, rows: Any) -> Any:
        codes = self.codes[rows]
        return self.with_codes(codes) if isinstance(codes, np.ndarray) else self.names[codes]

    def with_codes(self, codes: NDArray[np.int32]) -> DictionaryIdColumn:
        """Return a column of `codes` that shares this dictionary."""
        return DictionaryIdColumn(self.names, codes)


class ArrowIdColumn(Sequence[str]):
    """Ids in an Arrow string array, whose bytes can be hashed without a copy."""

    __slots__ = ("array",)

    def __init__(self, array: pa.StringArray) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[str]:
        return iter(self.array.to_pylist())

    @overload
    def __getitem__(self, rows: int) -> str: ...
    @overload
    def __getitem__(self, rows: slice | NDArray[Any]) -> ArrowIdColumn: ...
    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, np.ndarray):
            return ArrowIdColumn(self.array.filter(rows) if rows.dtype == bool else self.array.take(rows))
        return ArrowIdColumn(self.array[rows]) if isinstance(rows, slice) else self.array[rows].as_py()

    def __arrow_array__(self, type: object = None) -> pa.StringArray:
        return self.array

    def get_utf8_buffers(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """Return the UTF-8 buffers `data` and `offsets`. Row `r` is `data[offsets[r] : offsets[r + 1]]`."""
        _, offsets, data = self.array.buffers()
        return np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int32)[self.array.offset :][: len(self) + 1]


def compare_ids(left: Sequence[str], right: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask of the rows in which `left` and `right` are equal."""
    if isinstance(left, ArrowIdColumn) and isinstance(right, ArrowIdColumn):
        return np.asarray(pc.equal(left.array, right.array))
    return np.fromiter(map(eq, left, right, strict=False), bool, len(left))
