"""Reads and writes the state directories of `Recommender`, `replay` and `consume`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..consumers.checkpointing.backfill import lock_checkpoint_stores, save_backfill
from ..consumers.checkpointing.erasure_file import read_erasures
from ..consumers.checkpointing.file_format import Checkpoint
from ..consumers.checkpointing.store import (
    NEWEST_FILENAME,
    PREVIOUS_FILENAME,
    list_state_directories,
    read_newest_checkpoint,
)
from ..consumers.processing.engine import RecommenderEngine
from ..consumers.processing.engine_snapshot import EngineSnapshot
from ..models.state.vocabulary import hash_id
from ..stream.errors import ThawrecError
from ..stream.events.batch import EventBatch, ProfileEvent, RejectedEvent

type _FileVersion = tuple[int, int, int]


class CheckpointLineage:
    """What one model has loaded and saved: the Kafka position that it continues, and the files that it may replace."""

    def __init__(self) -> None:
        self._position: dict[str, Any] | None = None
        self._dead_letters: Sequence[RejectedEvent] = ()
        self._own_versions: set[_FileVersion | None] = {None}

    def load_snapshot(self, path: Path) -> EngineSnapshot:
        """Read a checkpoint file, or the newest one in a state directory. Raise `ThawrecError` if there is none."""
        if path.is_file():
            version, checkpoint = _get_file_version(path), Checkpoint.read(path)
        else:
            version = _get_newest_version(path)  # before reading, since a running service may replace the file
            if not (loaded := read_newest_checkpoint(*list_state_directories(path))):
                raise ThawrecError(f"{path} is neither a checkpoint nor a state directory that contains one")
            checkpoint = loaded.checkpoint
        self._position, self._dead_letters = checkpoint.position, checkpoint.pending_dead_letters
        self._own_versions.add(version)
        return checkpoint.snapshot

    def save_engine(self, engine: RecommenderEngine, state_directory: Path, *, overwrite: bool) -> None:
        """Apply the erasures that `reset` kept in `state_directory` to `engine`, and write its checkpoint there.

        Raises:
            ThawrecError: The directory is locked, or has a checkpoint of another model and `overwrite` is false.
        """
        with lock_checkpoint_stores(state_directory) as stores:
            if not overwrite and _get_newest_version(state_directory) not in self._own_versions:
                raise ThawrecError(
                    f"{state_directory} contains a checkpoint that this recommender has not loaded or saved; "
                    "extend it with Recommender.load, or replace it with overwrite=True"
                )
            _apply_erasures(engine, read_erasures(state_directory))
            save_backfill(stores, Checkpoint(engine.create_snapshot(), self._position, self._dead_letters))
            if engine.store.erased_at.max(initial=-1) >= 0:  # the previous checkpoint may contain an erased user
                (state_directory / PREVIOUS_FILENAME).unlink(missing_ok=True)
            self._own_versions.add(_get_newest_version(state_directory))


def _apply_erasures(engine: RecommenderEngine, erased_at_by_id_hash: Mapping[str, int]) -> None:
    users = engine.store.users
    if not (remaining := {key: ts for key, ts in erased_at_by_id_hash.items() if key not in users.erased_id_hashes}):
        return
    erasures = [
        ProfileEvent(user_id, remaining.pop(id_hash), None)
        for user_id in users.ids
        if user_id is not None and (id_hash := hash_id(user_id)) in remaining
    ]
    engine.restore_erasures(remaining)
    engine.process_batch(EventBatch(users=erasures))


def _get_newest_version(state_directory: Path) -> _FileVersion | None:
    for directory in list_state_directories(state_directory):
        for filename in (NEWEST_FILENAME, PREVIOUS_FILENAME):
            if version := _get_file_version(directory / filename):
                return version
    return None


def _get_file_version(path: Path) -> _FileVersion | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
