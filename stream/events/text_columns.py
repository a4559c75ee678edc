"""Dictionary encoding of an optional text field, such as an interaction's type."""

from collections.abc import Iterable

import numpy as np
lazy import pyarrow as pa  # applications that embed `Producer` never load Arrow

from .id_columns import DictionaryIdColumn


def encode_texts(values: Iterable[str]) -> DictionaryIdColumn:
    codes_by_name: dict[str, int] = {}
    codes = np.array([codes_by_name.setdefault(value, len(codes_by_name)) for value in values], np.int32)
    return DictionaryIdColumn(np.array(list(codes_by_name), object), codes)


def encode_arrow_texts(values: pa.ChunkedArray) -> DictionaryIdColumn:
    """Encode the strings `values`, with empty text for null."""
    encoded = values.fill_null("").dictionary_encode().combine_chunks()
    return DictionaryIdColumn(encoded.dictionary.to_numpy(zero_copy_only=False), encoded.indices.to_numpy())
