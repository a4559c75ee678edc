"""JSON Lines in one buffer, without a Python object per line."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class JsonLinesBuffer(Sequence[bytes]):
    """Lines that each start with `{` and end with `}`.

    JSON never has an opening brace directly after a closing one, so no value spans two such lines.
    """

    __slots__ = ("_offsets", "text")

    def __init__(self, text: bytes, offsets: NDArray[np.intp]) -> None:
        """`offsets` holds the start of each line in `text`, followed by `len(text) + 1`."""
        self.text, self._offsets = text, offsets

    @classmethod
    def from_texts(cls, texts: Sequence[bytes]) -> Self | None:
        """Return the lines of all `texts`, or None if a line is not enclosed in braces."""
        text = b"\n".join(texts)
        if text[:1] + text[-1:] != b"{}":
            return None
        data = np.frombuffer(text, np.uint8)
        newlines = np.flatnonzero(data == ord("\n"))
        if not ((data[newlines - 1] == ord("}")) & (data[newlines + 1] == ord("{"))).all():
            return None
        return cls(text, np.concatenate([[0], newlines + 1, [len(text) + 1]]))

    def count_lines(self, texts: Sequence[bytes]) -> NDArray[np.intp]:
        """Return the line count of each of the `texts` that were passed to `from_texts`."""
        end_offsets = np.cumsum(np.fromiter(map(len, texts), np.intp, len(texts)) + 1)
        return np.diff(np.searchsorted(self._offsets, end_offsets), prepend=0)

    @property
    def max_line_bytes(self) -> int:
        return int(np.diff(self._offsets).max()) - 1

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.text.split(b"\n"))

    def __getitem__(self, index: Any) -> Any:
        return self.text[self._offsets[:-1][index] : self._offsets[1:][index] - 1]
