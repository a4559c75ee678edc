"""Exclusive access to a state directory, for the programs that modify checkpoints while the service is stopped."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .file_format import Checkpoint
from .store import CheckpointStore, list_state_directories


@contextmanager
def lock_checkpoint_stores(state_directory: Path | None) -> Iterator[list[CheckpointStore]]:
    """Lock and yield the store in `state_directory`, followed by those of its replica slots; none if it is None."""
    paths = sorted(list_state_directories(state_directory)) if state_directory else []
    with ExitStack() as stack:
        yield [stack.enter_context(CheckpointStore(path)) for path in paths]


def save_backfill(stores: Sequence[CheckpointStore], checkpoint: Checkpoint) -> None:
    """Make `checkpoint` the one from which every replica starts. `stores` are from `lock_checkpoint_stores`."""
    stores[0].save(checkpoint)
    for replica_store in stores[1:]:
        replica_store.clear()
