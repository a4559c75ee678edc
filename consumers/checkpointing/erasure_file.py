"""The erasures that `reset` keeps in a state directory, so that a later backfill cannot restore an erased user."""

import os
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...stream.errors import ThawrecError

ERASURES_FILENAME = "erasures.json"

_ADAPTER = TypeAdapter(dict[str, int])


def read_erasures(state_directory: Path) -> dict[str, int]:
    """Return the erasure time in epoch milliseconds by id hash. Raise `ThawrecError` if the file is corrupt."""
    path = state_directory / ERASURES_FILENAME
    try:
        return _ADAPTER.validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise ThawrecError(
            f"{path} is corrupt; restore it from a backup, or delete it to forget its erasures"
        ) from None


def add_erasures(state_directory: Path, erasures: dict[str, int]) -> int:
    """Merge `erasures` into the file atomically, keeping the later time of each id. Return the number of ids."""
    merged = read_erasures(state_directory)
    for id_hash, erased_at in erasures.items():
        merged[id_hash] = max(erased_at, merged.get(id_hash, erased_at))
    if erasures:
        path = state_directory / ERASURES_FILENAME
        with (partial_path := path.with_suffix(".partial")).open("wb") as file:
            file.write(_ADAPTER.dump_json(merged))
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    return len(merged)
