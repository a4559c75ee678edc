"""A list of strings with snapshots that need no copy.

Copying a million references, and later freeing the copy, would each hold the GIL for tens of milliseconds.
"""

from collections.abc import Iterable, Iterator
from itertools import batched
from time import sleep
from typing import Protocol
from weakref import ref

import numpy as np
import orjson
from numpy.typing import NDArray

_CHUNK_SIZE = 2048
_GIL_RELEASE_SECONDS = 0.0005


class StringSequence(Protocol):
    """The interface that a snapshot of a `VersionedStringList` shares with a list."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> str | None: ...
    def __iter__(self) -> Iterator[str | None]: ...


class VersionedStringList(list[str | None]):
    """A list that must be modified only by appending and by `replace`."""

    def __init__(self, strings: Iterable[str | None] = ()) -> None:
        super().__init__(strings)
        # Not a WeakSet, which other threads would mutate when they release a snapshot.
        self._snapshots: list[ref[_StringListSnapshot]] = []

    def replace(self, strings_by_index: dict[int, str | None]) -> None:
        """Overwrite elements, and preserve their previous values in the existing snapshots."""
        for snapshot in self._get_live_snapshots():
            for index in strings_by_index:
                snapshot.original_strings.setdefault(index, self[index])
        for index, string in strings_by_index.items():
            self[index] = string

    def create_snapshot(self) -> StringSequence:
        """Return the current contents. Any thread may read the result while this list changes."""
        snapshot = _StringListSnapshot(self)
        self._snapshots = [*map(ref, self._get_live_snapshots()), ref(snapshot)]
        return snapshot

    def _get_live_snapshots(self) -> list[_StringListSnapshot]:
        return [snapshot for reference in self._snapshots if (snapshot := reference()) is not None]


class _StringListSnapshot:
    """Needs no lock, because a reader reads the list first, and the writer writes `original_strings` first."""

    def __init__(self, strings: VersionedStringList) -> None:
        self._strings, self._indices = strings, range(len(strings))
        self.original_strings: dict[int, str | None] = {}

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> str | None:
        index = self._indices[index]
        return self.original_strings.get(index, self._strings[index])

    def __iter__(self) -> Iterator[str | None]:
        # Unlike a bare `map`, the generator keeps `self` alive.
        yield from map(self.original_strings.get, self._indices, self._strings, strict=False)


def encode_string_list(strings: StringSequence) -> NDArray[np.uint8]:
    """Serialize `strings` like `encode_json_array`, but release the GIL between chunks.

    The event loop would otherwise wait for the GIL after each of its many kernel calls.
    """
    buffer = bytearray(b"[")
    for chunk in batched(strings, _CHUNK_SIZE, strict=False):
        if len(buffer) > 1:
            buffer += b","
            sleep(_GIL_RELEASE_SECONDS)
        buffer += orjson.dumps(chunk)[1:-1]
    buffer += b"]"
    return np.frombuffer(buffer, np.uint8)
