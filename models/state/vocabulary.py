"""Maps external string ids to dense integer indices."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import IndexArray
from .string_index import StringHashIndex, is_utf8_column
from .string_list import VersionedStringList


def hash_id(external_id: str) -> str:
    """Return the key of `external_id` in `Vocabulary.erased_id_hashes`."""
    return blake2b(external_id.encode(), digest_size=16).hexdigest()


def _take_ids(ids: Sequence[str], rows: NDArray[np.intp]) -> Sequence[str]:
    return ids[rows] if is_utf8_column(ids) else list(map(ids.__getitem__, rows.tolist()))


class Vocabulary:
    """Assigns indices to ids in order of first occurrence.

    An erased id is masked: the string is removed, and only its hash maps to the index, so that late events can still
    be matched to the erasure.

    Args:
        ids: The id of each index, with None for a masked id.
        erased_id_hashes: The index of each masked id, by `hash_id`.
    """

    def __init__(self, ids: Iterable[str | None] = (), erased_id_hashes: dict[str, int] | None = None) -> None:
        self.ids = VersionedStringList(ids)
        self.erased_id_hashes = dict(erased_id_hashes or {})
        self._hash_index = StringHashIndex()
        indices = np.flatnonzero([external_id is not None for external_id in self.ids]).astype(np.int32)
        self._hash_index.add([external_id for external_id in self.ids if external_id is not None], indices)

    def __len__(self) -> int:
        """Return the number of assigned indices, including those of masked ids."""
        return len(self.ids)

    @property
    def active_count(self) -> int:
        """The number of ids that are not masked."""
        return len(self._hash_index)

    def find_indices(self, ids: Sequence[str]) -> IndexArray:
        """Return the index of each of `ids`, with -1 for an unknown or masked id. Nothing is added."""
        return self._hash_index.find(ids)

    def intern(self, ids: Sequence[str]) -> IndexArray:
        """Return the index of each of `ids`, adding the unknown ones. A masked id keeps its index and stays masked."""
        if not isinstance(ids, list) and not is_utf8_column(ids):
            ids = list(ids)
        indices = self.find_indices(ids)
        unknown_rows = np.flatnonzero(indices < 0)
        if len(unknown_rows) and self.erased_id_hashes:
            unknown_ids = list(_take_ids(ids, unknown_rows))
            masked_indices = {
                external_id: self.erased_id_hashes.get(hash_id(external_id), -1) for external_id in set(unknown_ids)
            }
            indices[unknown_rows] = list(map(masked_indices.__getitem__, unknown_ids))
            unknown_rows = unknown_rows[indices[unknown_rows] < 0]
        if len(unknown_rows):
            free_indices = np.arange(len(self.ids), len(self.ids) + len(unknown_rows), dtype=np.int32)
            indices[unknown_rows] = assigned = self._hash_index.add(_take_ids(ids, unknown_rows), free_indices)
            used_indices = free_indices[free_indices <= assigned.max()]
            first_occurrences = np.searchsorted(np.maximum.accumulate(assigned), used_indices)
            self.ids += _take_ids(ids, unknown_rows[first_occurrences])
        return indices

    def add_masked(self, id_hashes: Sequence[str]) -> IndexArray:
        """Add masked ids by their distinct `id_hashes`, none of which may belong to a known id. Return the indices."""
        indices = np.arange(len(self.ids), len(self.ids) + len(id_hashes), dtype=np.int32)
        self.erased_id_hashes.update(zip(id_hashes, indices.tolist(), strict=True))
        self.ids += [None] * len(id_hashes)
        return indices

    def mask(self, index: int) -> str | None:
        """Mask the id at `index`. Return the id, or None if it was already masked."""
        external_id = self.ids[index]
        if external_id is not None:
            self._hash_index.remove(external_id)
            self.erased_id_hashes[hash_id(external_id)] = index
            self.ids.replace({index: None})
        return external_id

    def unmask(self, external_id: str, index: int) -> None:
        """Restore `external_id` at its `index`, if it is masked."""
        if self.ids[index] is None:
            del self.erased_id_hashes[hash_id(external_id)]
            self._hash_index.add([external_id], np.array([index], np.int32))
            self.ids.replace({index: external_id})
