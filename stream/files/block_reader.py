"""Sequential reading of a text file, which may be compressed or a pipe, in bounded memory."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ..errors import ThawrecError
from ..events.limits import MAX_EVENT_BYTES

CHUNK_CHARS = 1 << 20


class Block(NamedTuple):
    """Whole lines, without the final line break. `first_line` is the number of the first, counted from 1."""

    first_line: int
    text: str


def _open_zip_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:  # the open member keeps the file open
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ThawrecError(f"{path} holds {len(names)} files, not 1; extract the one to load")
        return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".lz4": lambda path: pa.input_stream(path, compression="lz4"),
    ".zip": _open_zip_member,
}
_READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def read_chunks(path: Path, encoding: str) -> Iterator[str]:
    """Yield the text at `path` in chunks of `CHUNK_CHARS`, with every line ending translated to a line feed.

    A byte that is invalid in `encoding` becomes a lone surrogate, so that only its own line is rejected.

    Raises:
        ThawrecError: The file cannot be opened or decompressed.
    """
    open_binary = DECOMPRESSORS.get(path.suffix.lower(), lambda path: path.open("rb"))
    try:
        with io.TextIOWrapper(open_binary(path), encoding, errors="surrogateescape") as file:
            while chunk := file.read(CHUNK_CHARS):
                yield chunk
    except (*_READ_ERRORS, RuntimeError) as error:  # zipfile raises RuntimeError for an encrypted member
        raise ThawrecError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def split_parts[T](chunks: Iterable[T], chunks_per_part: int | None) -> Iterator[Iterator[T]]:
    """Group `chunks` lazily, into one part if `chunks_per_part` is None. Exhaust each part before taking the next."""
    chunks = iter(chunks)
    for first_chunk in chunks:
        yield chain([first_chunk], islice(chunks, chunks_per_part and chunks_per_part - 1))


def split_blocks(chunks: Iterable[str]) -> Iterator[Block]:
    """Regroup `chunks` into blocks. A line over `MAX_EVENT_BYTES` may be shortened, but stays over that limit."""
    line_number, partial_line = 1, ""
    for chunk in chunks:
        text, newline, partial_line = (partial_line + chunk).rpartition("\n")
        partial_line = partial_line[: MAX_EVENT_BYTES + 1]
        if newline:
            yield Block(line_number, text)
            line_number += text.count("\n") + 1
    if partial_line:
        yield Block(line_number, partial_line)
