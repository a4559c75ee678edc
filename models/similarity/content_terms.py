"""Extracts the terms that describe an item: its categories, its attribute values, and the words of its text."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray
from ..numeric.jit import kernel
from ..numeric.ragged_array import RaggedView
from ..state.filter_terms import encode_attribute_terms
from ..state.profile_table import DictionaryColumn, ProfileTable

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_IS_WORD_BYTE = np.array([byte >= 128 or chr(byte).isalnum() for byte in range(256)])
_MIN_WORD_BYTES = 2
_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNCTUATION = re.compile("[\u0080-\u00bf\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff]")
_UNSPACED_TEXT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2,}")
"""Thai, Lao, Japanese and Chinese have no spaces between words, so each pair of adjacent characters is a word."""


class ItemTerms(NamedTuple):
    """The 63-bit codes of each item's terms, with duplicates. A code of 0 is padding."""

    codes: RaggedView  # compact: the labels (categories and attribute values), the title, and then the description
    category_counts: IndexArray
    label_counts: IndexArray
    title_counts: IndexArray


def extract_terms(profiles: ProfileTable, items: IndexArray) -> ItemTerms:
    """Return the terms of `items`. A category has the same code as an interest in it."""
    rows = [profiles.get(item) or {} for item in items.tolist()]
    attributes = DictionaryColumn.from_values([fields.get("attributes") for fields in rows])
    categories = profiles.categories.rows.take(items)
    labels = categories.join_rows(attributes.encode_rows(encode_attribute_terms))
    titles, descriptions = (encode_words([row.get(name, "") for row in rows]) for name in ("title", "description"))
    return ItemTerms(labels.join_rows(titles).join_rows(descriptions), categories.size, labels.size, titles.size)


def encode_words(texts: list[str]) -> RaggedView:
    """Return one code for each word of each of `texts`, without regard to letter case and accents."""
    encoded_texts = [(text.lower() if text.isascii() else _normalize_text(text)).encode() for text in texts]
    data = np.frombuffer(bytearray(b" ").join([*encoded_texts, b""]), np.uint8)
    text_ends = np.cumsum([len(text) + 1 for text in encoded_texts], dtype=np.int64)
    codes, sizes = np.empty(len(data) // (_MIN_WORD_BYTES + 1), np.int64), np.zeros(len(texts), np.int32)
    _hash_words(data, text_ends, codes, sizes)
    return RaggedView.from_sizes(sizes, codes)


def _normalize_text(text: str) -> str:
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", _PUNCTUATION.sub(" ", text)).casefold())
    return _UNSPACED_TEXT.sub(_split_bigrams, unicodedata.normalize("NFC", text))


def _split_bigrams(match: re.Match[str]) -> str:
    return f" {' '.join(map(str.__add__, match[0], match[0][1:], strict=False))} "


@kernel
def _hash_words(
    data: NDArray[np.uint8], text_ends: NDArray[np.int64], codes: NDArray[np.int64], sizes: IndexArray
) -> None:
    """Write the FNV-1a hash of each word in `data` to `codes`. Each text must end with a separator."""
    row, code_count, length, digest = 0, 0, 0, _FNV_OFFSET
    for position in range(len(data)):
        if _IS_WORD_BYTE[data[position]]:
            digest, length = (digest ^ np.uint64(data[position])) * _FNV_PRIME, length + 1
            continue
        if length >= _MIN_WORD_BYTES:
            codes[code_count] = np.int64(digest >> np.uint64(1))
            code_count += 1
            sizes[row] += 1
        row, length, digest = row + (position + 1 == text_ends[row]), 0, _FNV_OFFSET
