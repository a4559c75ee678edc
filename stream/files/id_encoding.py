"""Dictionary encoding of a file's ids."""

from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..events.id_columns import ArrowIdColumn, DictionaryIdColumn


class FileIdColumn(DictionaryIdColumn):
    """Also keeps the distinct ids in the Arrow array `dictionary`, so that rows can be hashed by their bytes."""

    __slots__ = ("dictionary",)

    def __init__(self, names: NDArray[np.object_], codes: NDArray[np.int32], dictionary: pa.StringArray) -> None:
        super().__init__(names, codes)
        self.dictionary = dictionary

    @classmethod
    def from_dictionary(cls, dictionary: pa.StringArray, codes: NDArray[np.int32]) -> Self:
        return cls(dictionary.to_numpy(zero_copy_only=False), codes, dictionary)

    def with_codes(self, codes: NDArray[np.int32]) -> FileIdColumn:
        return FileIdColumn(self.names, codes, self.dictionary)

    def get_utf8_buffers(self) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        """See `ArrowIdColumn.get_utf8_buffers`."""
        return ArrowIdColumn(self.dictionary.take(self.codes)).get_utf8_buffers()


def encode_ids(parts: list[pa.StringArray]) -> FileIdColumn:
    """Concatenate `parts` into one dictionary-encoded column."""
    encoded = pa.chunked_array(parts, pa.string()).dictionary_encode().combine_chunks()
    return FileIdColumn.from_dictionary(encoded.dictionary, encoded.indices.to_numpy())
