"""The newest `users` or `items` event of each id, as JSON and as numeric codes that kernels can compare."""

from array import array
from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import count
from operator import not_
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray

from ..numeric.arrays import (
    NO_TIMESTAMP,
    BoolArray,
    IndexArray,
    StateDict,
    TimestampArray,
    decode_json_array,
    ensure_capacity,
    flatten_state,
    get_substate,
)
from ..numeric.ragged_array import RaggedArray, RaggedView
from .filter_terms import encode_attribute_terms, encode_category_terms
from .string_list import StringSequence, VersionedStringList, encode_string_list

type ProfileFields = dict[str, Any]

PATH_END = 0
"""Terminates each path in the output of `encode_categories`."""

_RAGGED_COLUMN_KEYS = ("attributes", "topics", "perception")
"""The checkpoint keys of the attributes, the categories and the perception vectors."""


def encode_attributes(attributes: dict[str, str]) -> list[int]:
    """Return one code per attribute, ascending. The high 32 bits hash the name, and the low 32 bits the value."""
    return sorted(crc32(name.encode()) >> 1 << 32 | crc32(value.encode()) for name, value in attributes.items())


def encode_categories(paths: Sequence[Sequence[str]]) -> list[int]:
    """Encode each distinct path as one code per level from root to leaf, followed by `PATH_END`.

    A code hashes the category together with its ancestors, without regard to letter case.
    """
    codes = []
    for path in dict.fromkeys(tuple(map(str.casefold, path)) for path in paths):
        digest = b""
        for category in path:
            digest = blake2b(digest + category.encode(), digest_size=8).digest()
            codes.append(int.from_bytes(digest, "little") >> 1 | 1)
        codes.append(PATH_END)
    return codes


def _encode_document(fields: ProfileFields) -> str:
    """Return `fields` as JSON. An embedding is stored as float32, so its digest suffices to detect a change."""
    if "embedding" in fields:
        fields = fields | {"embedding": blake2b(array("f", fields["embedding"]), digest_size=8).hexdigest()}
    return orjson.dumps(fields, option=orjson.OPT_SORT_KEYS).decode()


class DictionaryColumn(NamedTuple):
    """One field of a batch of profiles, dictionary-encoded so that each distinct value is converted only once.

    A cache across batches would retain values after an erasure.
    """

    dictionary: Sequence[str | bytes]  # the distinct values as JSON
    indices: IndexArray  # into `dictionary` by profile, or -1 if the field is absent

    @classmethod
    def from_values(cls, values: list[Any]) -> DictionaryColumn:
        dictionary: dict[bytes, int] = {}
        indices = [dictionary.setdefault(orjson.dumps(value), len(dictionary)) if value else -1 for value in values]
        return cls(list(dictionary), np.array(indices, np.int32))

    def encode_rows(self, encode_value: Callable[[Any], list[int]]) -> RaggedView:
        """Return the result of `encode_value` for each profile, with an empty row if the field is absent."""
        # Each value's codes are packed immediately, because Python integers would take five times the memory.
        codes, sizes = array("q"), np.zeros(len(self.dictionary) + 1, np.int32)
        for index, value in enumerate(self.dictionary):
            codes.extend(value_codes := encode_value(orjson.loads(value)))
            sizes[index] = len(value_codes)
        rows = RaggedView.from_sizes(sizes, np.frombuffer(codes, np.int64))
        return RaggedView(rows.start[self.indices], rows.size[self.indices], rows.values)


class ProfileContents(NamedTuple):
    """The contents of a batch of profile events, with one column per field."""

    documents: list[str | None]  # all fields as JSON with sorted keys, or None for a deletion
    attributes: DictionaryColumn
    categories: DictionaryColumn
    perception: RaggedView

    @classmethod
    def from_fields(cls, profiles: Sequence[ProfileFields | None] | ProfileContents) -> ProfileContents:
        """Convert `profiles`, in which None is a deletion, unless they are already columnar."""
        if isinstance(profiles, ProfileContents):
            return profiles
        rows = [fields or {} for fields in profiles]
        return cls(
            [None if fields is None else _encode_document(fields) for fields in profiles],
            DictionaryColumn.from_values([fields.get("attributes") for fields in rows]),
            DictionaryColumn.from_values([fields.get("interests") or fields.get("categories") for fields in rows]),
            RaggedView.from_lists(
                [fields.get("perception") or fields.get("embedding", ()) for fields in rows], np.float32
            ),
        )

    def encode_attribute_rows(self, *, are_items: bool) -> RaggedView:
        """Return the rows of `ProfileTable.attributes`."""
        if not are_items:
            return self.attributes.encode_rows(encode_attributes)
        category_terms = self.categories.encode_rows(encode_category_terms)
        return self.attributes.encode_rows(encode_attribute_terms).join_rows(category_terms)

    @property
    def is_deletion(self) -> BoolArray:
        return np.fromiter(map(not_, self.documents), np.bool_, len(self.documents))


class ProfileSnapshot(NamedTuple):
    """An immutable copy of a `ProfileTable`."""

    ts: TimestampArray
    present: BoolArray
    documents: StringSequence
    attributes: RaggedView
    categories: RaggedView
    perception: RaggedView

    def take(self, indices: NDArray[np.integer]) -> ProfileSnapshot:
        documents = [self.documents[index] for index in indices.tolist()]
        columns = (column.take(indices) for column in (self.attributes, self.categories, self.perception))
        return ProfileSnapshot(self.ts[indices], self.present[indices], documents, *columns)

    def get_state(self) -> StateDict:
        columns = zip(_RAGGED_COLUMN_KEYS, (self.attributes, self.categories, self.perception), strict=True)
        return {
            "ts": self.ts,
            "present": self.present,
            "documents": encode_string_list(self.documents),
            **flatten_state(**{key: column.get_state() for key, column in columns}),
        }

    @classmethod
    def from_state(cls, state: StateDict) -> ProfileSnapshot:
        columns = (RaggedView.from_state(get_substate(state, key)) for key in _RAGGED_COLUMN_KEYS)
        return cls(state["ts"], state["present"], decode_json_array(state["documents"]), *columns)


class ProfileTable:
    """A last-write-wins table of profiles, by user or item index.

    Attributes:
        ts: The timestamp of the newest event, or `NO_TIMESTAMP`.
        present: Whether there is a profile. A timestamp without a profile marks an erased user or a withdrawn item.
        attributes: The results of `encode_attributes` for a user, and the codes of its filter terms for an item.
        categories: The results of `encode_categories` for a user's interests or an item's categories.
        perception: A user's perception vector or an item's embedding.
    """

    def __init__(self, snapshot: ProfileSnapshot | None = None, *, has_items: bool = False) -> None:
        self._has_items = has_items
        self.ts: TimestampArray = snapshot.ts.copy() if snapshot else np.zeros(0, np.int64)
        self.present: BoolArray = snapshot.present.copy() if snapshot else np.zeros(0, np.bool_)
        self._documents = VersionedStringList(snapshot.documents if snapshot else ())
        self.attributes = RaggedArray(snapshot.attributes) if snapshot else RaggedArray.empty(np.int64)
        self.categories = RaggedArray(snapshot.categories) if snapshot else RaggedArray.empty(np.int64)
        self.perception = RaggedArray(snapshot.perception) if snapshot else RaggedArray.empty(np.float32)

    def get(self, index: int) -> ProfileFields | None:
        """Return the fields of the profile at `index`, or None if there is none."""
        document = self._documents[index]
        return None if document is None else orjson.loads(document)

    def get_vector_size(self) -> int | None:
        """Return the most common length of the nonempty rows of `perception`, or None if there are none."""
        sizes = self.perception.rows.size
        return int(np.bincount(sizes[sizes > 0]).argmax()) if sizes.any() else None

    def reserve(self, row_count: int) -> None:
        """Allow indices below `row_count`."""
        self._documents += [None] * (row_count - len(self._documents))
        if row_count > len(self.ts):
            self.ts = ensure_capacity(self.ts, row_count, NO_TIMESTAMP)
            self.present = ensure_capacity(self.present, len(self.ts))
            for column in (self.attributes, self.categories, self.perception):
                column.reserve(len(self.ts))

    def apply(self, indices: IndexArray, timestamps: TimestampArray, contents: ProfileContents) -> IndexArray:
        """Apply one event per element of `indices`, and return the indices whose profile changed.

        The newest timestamp wins; on a tie a deletion, and then the later event.
        """
        last_changing_event: dict[int, int] = {}
        newest_timestamps = dict(zip(indices.tolist(), self.ts[indices].tolist(), strict=True))
        documents = {index: self._documents[index] for index in newest_timestamps}
        for event, index, ts, document in zip(count(), indices.tolist(), timestamps.tolist(), contents.documents):
            old_document, old_ts = documents[index], newest_timestamps[index]
            if ts < old_ts or (ts == old_ts and old_document is None):
                continue
            newest_timestamps[index], documents[index] = ts, document
            if document != old_document or old_ts == NO_TIMESTAMP:
                last_changing_event[index] = event
        self._documents.replace(documents)
        np.maximum.at(self.ts, indices, timestamps)
        events = np.fromiter(last_changing_event.values(), np.int64, len(last_changing_event))
        changed_indices = indices[events]
        self.present[changed_indices] = is_present = ~contents.is_deletion[events]
        for column, rows in (
            (self.attributes, contents.encode_attribute_rows(are_items=self._has_items)),
            (self.categories, contents.categories.encode_rows(encode_categories)),
            (self.perception, contents.perception),
        ):
            new_rows = RaggedView(rows.start[events], rows.size[events] * is_present, rows.values)
            column.replace(changed_indices, new_rows.compact())
        return changed_indices

    def create_snapshot(self) -> ProfileSnapshot:
        row_count = len(self._documents)
        columns = (column.create_snapshot(row_count) for column in (self.attributes, self.categories, self.perception))
        return ProfileSnapshot(
            self.ts[:row_count].copy(), self.present[:row_count].copy(), self._documents.create_snapshot(), *columns
        )
