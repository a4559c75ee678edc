"""The checkpoint file: the engine's state and the Kafka offsets that it reflects, as a zip of arrays with no pickle."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from struct import Struct
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from ...models.numeric.arrays import StateDict, decode_json_array, encode_json_array
from ...stream.errors import ThawrecError
from ...stream.events.batch import RejectedEvent
from ..processing.engine_snapshot import EngineSnapshot
from .migrations import FORMAT, migrate_checkpoint

_WRITE_CHUNK_BYTES = 1 << 20
_END_RECORD = Struct("<10xH10x")
"""The last bytes of a zip file without a comment. The field is its number of members."""


class CorruptCheckpointError(ThawrecError):
    """A checkpoint file is truncated or fails its checksum."""


class Checkpoint(NamedTuple):
    snapshot: EngineSnapshot
    position: dict[str, Any] | None
    """The next offsets to read. None for a backfill, which has read nothing from Kafka."""
    pending_dead_letters: Sequence[RejectedEvent] = ()
    """The rejected events before `position` whose dead letters are unacknowledged."""

    def write(self, path: Path) -> None:
        """Write `path` and sync it to disk. Its mode is 0600, because it contains personal data."""
        dead_letters = list(map(_encode_dead_letter, self.pending_dead_letters))
        header = encode_json_array({"format": FORMAT, "position": self.position, "letters": dead_letters})
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with ZipFile(file, "w") as archive:  # `np.savez` would need every array in memory at once
                for name, array in chain([("header", header)], self.snapshot.iter_arrays()):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        _write_array(member, array)
            file.flush()
            os.fsync(file.fileno())

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        """Read `path`, and migrate it to the current format.

        Raises:
            CorruptCheckpointError: The file is truncated or fails its checksum.
            ThawrecError: A newer release wrote the file.
        """
        header, arrays = _read_archive(path)
        snapshot = EngineSnapshot.from_state(migrate_checkpoint(arrays, header["format"]))
        return cls(snapshot, header["position"], list(map(_decode_dead_letter, header["letters"])))


def _read_archive(path: Path) -> tuple[dict[str, Any], StateDict]:
    """Return the header and the arrays of `path`. An error in interpreting them afterwards is a bug, not corruption."""
    with path.open("rb") as file:
        try:
            # Each array is read to its end, which verifies its CRC in the zip.
            with np.load(file, allow_pickle=False) as archive:
                header = decode_json_array(archive["header"])
                if header["format"] > FORMAT:
                    raise ThawrecError(
                        f"{path} has format {header['format']}, and this release reads up to format {FORMAT}; "
                        "upgrade thawrec"
                    )
                arrays = dict(archive)
                _validate_directory(file, archive.zip)
                return header, arrays
        except ThawrecError, MemoryError:
            raise
        except Exception as error:  # the type that zipfile or NumPy raises depends on which bytes are corrupt
            raise CorruptCheckpointError(f"{path} is corrupt ({type(error).__name__})") from error


def _validate_directory(file: IO[bytes], archive: ZipFile) -> None:
    """Raise `BadZipFile` if a corrupt length field hides members, which zipfile does not detect."""
    file.seek(-_END_RECORD.size, os.SEEK_END)
    (member_count,) = _END_RECORD.unpack(file.read())
    if member_count != len(archive.namelist()):
        raise BadZipFile(f"expected {member_count} members, found {len(archive.namelist())}")


def _encode_dead_letter(event: RejectedEvent) -> list[Any]:
    return [event.code, event.reason, event.source_location, event.payload.hex()]


def _decode_dead_letter(fields: list[Any]) -> RejectedEvent:
    code, reason, source_location, payload_hex = fields
    return RejectedEvent(code, reason, source_location, bytes.fromhex(payload_hex))


def _write_array(member: IO[bytes], array: np.ndarray) -> None:
    """Write `array` as `np.save` does, but in small chunks: the processing loop waits for the GIL during each copy.

    The chunks must be copied, because `array` may be live and the checksum must match the bytes that are written.
    """
    array = np.asarray(array, order="C")
    np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
    array_bytes = array.reshape(-1).view(np.uint8)
    for start in range(0, len(array_bytes), _WRITE_CHUNK_BYTES):
        member.write(array_bytes[start : start + _WRITE_CHUNK_BYTES].tobytes())
