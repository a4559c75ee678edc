"""A state directory, which one process locks. It retains the newest checkpoint and the previous one."""

import itertools
import logging
import os
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from time import time
from typing import NamedTuple, Self
from uuid import uuid4

from filelock import FileLock, Timeout

from ...stream.errors import ThawrecError
from .file_format import Checkpoint, CorruptCheckpointError

logger = logging.getLogger(__name__)

NEWEST_FILENAME = "checkpoint.npz"
PREVIOUS_FILENAME = "checkpoint.previous.npz"
_PARTIAL_FILENAME = "checkpoint.partial"
_MIN_ORPHAN_AGE_SECONDS = 300


class DirectoryLockedError(ThawrecError):
    """Another process holds the lock of a state directory."""


class LoadedCheckpoint(NamedTuple):
    checkpoint: Checkpoint
    path: Path
    corruption_errors: list[str]
    """One message for each newer file that was skipped."""


def read_newest_checkpoint(*directories: Path) -> LoadedCheckpoint | None:
    """Return the first valid checkpoint in `directories`, or None if they contain no checkpoint file.

    No lock is needed, because a checkpoint file is never modified in place.

    Raises:
        CorruptCheckpointError: Every checkpoint file is corrupt.
    """
    corruption_errors: list[str] = []
    for path in (
        directory / filename for directory in directories for filename in (NEWEST_FILENAME, PREVIOUS_FILENAME)
    ):
        try:
            checkpoint = Checkpoint.read(path)
        except FileNotFoundError:
            continue
        except CorruptCheckpointError as error:
            corruption_errors.append(str(error))
            continue
        if corruption_errors:
            logger.error("%s; falling back to %s", " and ".join(corruption_errors), path)
        return LoadedCheckpoint(checkpoint, path, corruption_errors)
    if corruption_errors:
        raise CorruptCheckpointError(
            f"{' and '.join(corruption_errors)}. Put a backup or another replica's checkpoint in the state directory, "
            "or start from scratch with 'thawrec reset --state-dir DIR'."
        )
    return None


def list_state_directories(root: Path) -> list[Path]:
    """Return `root` and the replica directories in it, the most recently saved first."""
    return sorted([root, *root.glob("slot-*/")], key=_get_save_time, reverse=True)


def _get_save_time(directory: Path) -> float:
    """Return when a checkpoint was last written to `directory`, in epoch seconds, or 0 if it contains none."""
    for filename in (NEWEST_FILENAME, PREVIOUS_FILENAME, _PARTIAL_FILENAME):
        with suppress(FileNotFoundError):
            return (directory / filename).stat().st_mtime
    return 0


class CheckpointStore:
    """Locks a state directory until the `with` block ends.

    Args:
        path: The directory, which is created if necessary.
        root: The shared state directory, if `path` is a replica directory in it.

    Raises:
        DirectoryLockedError: Another process uses `path`.
    """

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.path, self._root = path, root or path
        self.recovery_error: str | None = None
        """Set if `load` skipped a corrupt checkpoint."""
        self._is_newest_file_valid = True
        path.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path / "lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise DirectoryLockedError(
                f"{path} is in use by another thawrec process; give each its own --state-dir, or add --state-slots"
            ) from None
        (path / _PARTIAL_FILENAME).unlink(missing_ok=True)

    @classmethod
    def acquire_replica_directory(cls, root: Path) -> CheckpointStore:
        """Lock the first replica directory in `root` that no other process uses."""
        for index in itertools.count():
            with suppress(DirectoryLockedError):
                return cls(root / f"slot-{index}", root)
        raise AssertionError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def get_replica_id(self) -> str:
        """Return an id that is stable across restarts, and that differs in a copy of the directory."""
        path = self.path / "replica"
        if not path.exists() or not path.stat().st_size:
            path.write_text(uuid4().hex)
        return blake2b(b"%s %d" % (path.read_bytes(), path.stat().st_ino), digest_size=4).hexdigest()

    def load(self) -> Checkpoint | None:
        """Return the most recently saved valid checkpoint of the shared directory and all its replica directories.

        Replicas store the same events, so any checkpoint works, and the newest is the least likely to have offsets
        that Kafka has already deleted.
        """
        if not (loaded := read_newest_checkpoint(*list_state_directories(self._root))):
            return None
        self._is_newest_file_valid = loaded.path == self.path / NEWEST_FILENAME
        if loaded.corruption_errors:
            self.recovery_error = f"{loaded.corruption_errors[0]}, so this process started from {loaded.path}"
        if loaded.path.parent != self.path:
            logger.info("starting from a copy of %s", loaded.path)
        return loaded.checkpoint

    def save(self, checkpoint: Checkpoint) -> None:
        """Write `checkpoint`. After a crash or a full disk at any step, one of the two files is still valid."""
        partial_path, newest_path = self.path / _PARTIAL_FILENAME, self.path / NEWEST_FILENAME
        try:
            checkpoint.write(partial_path)
        except OSError:
            partial_path.unlink(missing_ok=True)
            raise
        if self._is_newest_file_valid and newest_path.exists():  # a file that was not loaded may be corrupt
            newest_path.replace(self.path / PREVIOUS_FILENAME)
        partial_path.replace(newest_path)
        self._is_newest_file_valid = True
        directory_descriptor = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(directory_descriptor)
        finally:
            os.close(directory_descriptor)

    def clear(self) -> None:
        """Delete both checkpoints."""
        for filename in (PREVIOUS_FILENAME, NEWEST_FILENAME):
            (self.path / filename).unlink(missing_ok=True)

    def delete_orphaned_checkpoints(self) -> None:
        """Delete the checkpoints that no replica updates, which would retain erased users permanently.

        Call it only once this directory contains a checkpoint.
        """
        for directory in list_state_directories(self._root):
            if directory != self.path and 0 < _get_save_time(directory) < time() - _MIN_ORPHAN_AGE_SECONDS:
                with suppress(DirectoryLockedError), CheckpointStore(directory) as orphaned_store:
                    orphaned_store.clear()
                    logger.info("cleared %s, which no replica uses", directory)
