import errno
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.factories import make_batch, make_engine, make_rating_grid
from tests.support.reference_state import SCALE
from thawrec.consumers.checkpointing import file_format
from thawrec.consumers.checkpointing.file_format import Checkpoint, CorruptCheckpointError
from thawrec.consumers.checkpointing.store import (
    NEWEST_FILENAME,
    PREVIOUS_FILENAME,
    CheckpointStore,
    DirectoryLockedError,
)
from thawrec.consumers.processing.engine import RecommenderEngine
from thawrec.stream.errors import ThawrecError
from thawrec.stream.events.batch import RejectedEvent


def make_checkpoint(number):
    return Checkpoint(make_engine(make_rating_grid()).create_snapshot(), {"n": number})


def save_checkpoints(path, *numbers):
    with CheckpointStore(path) as store:
        store.load()
        for number in numbers:
            store.save(make_checkpoint(number))


def load_checkpoint_number(path):
    with CheckpointStore(path) as store:
        return store.load().position["n"]


def test_restored_engine_reaches_the_same_state_as_the_original(tmp_path):
    first = make_engine(make_rating_grid()[:250])
    Checkpoint(first.create_snapshot(), None).write(tmp_path / "file")
    second = RecommenderEngine(first.settings, SCALE, Checkpoint.read(tmp_path / "file").snapshot)
    for engine in (first, second):
        engine.process_batch(make_batch(make_rating_grid()[250:]))
    states = [dict(engine.create_snapshot().iter_arrays()) for engine in (first, second)]
    np.testing.assert_equal(*states)
    assert (tmp_path / "file").stat().st_mode & 0o077 == 0


def test_corruption_at_any_offset_is_detected_or_harmless(tmp_path):
    path, rng = tmp_path / "file", random.Random(0)
    make_checkpoint(1).write(path)
    valid_bytes, expected, detected_count = path.read_bytes(), dict(Checkpoint.read(path).snapshot.iter_arrays()), 0
    for _ in range(300):
        offset = rng.randrange(len(valid_bytes))
        path.write_bytes(
            valid_bytes[:offset]
            + (bytes([valid_bytes[offset] ^ 1 << rng.randrange(8)]) + valid_bytes[offset + 1 :]) * (offset % 5 > 0)
        )
        try:
            state = dict(Checkpoint.read(path).snapshot.iter_arrays())
        except CorruptCheckpointError:
            detected_count += 1
        else:
            np.testing.assert_equal(state, expected)
    assert detected_count > 200


def test_corrupt_checkpoint_falls_back_and_does_not_replace_the_valid_one(tmp_path, caplog):
    save_checkpoints(tmp_path, 1, 2)
    (tmp_path / NEWEST_FILENAME).write_bytes(b"corrupt")
    assert load_checkpoint_number(tmp_path) == 1
    assert "corrupt" in caplog.text
    save_checkpoints(tmp_path, 3)
    assert [Checkpoint.read(tmp_path / name).position["n"] for name in (NEWEST_FILENAME, PREVIOUS_FILENAME)] == [3, 1]


def test_two_corrupt_checkpoints_raise_an_error(tmp_path):
    save_checkpoints(tmp_path, 1, 2)
    for name in (NEWEST_FILENAME, PREVIOUS_FILENAME):
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(CorruptCheckpointError, match="Put a backup"):
        load_checkpoint_number(tmp_path)


def test_newer_format_raises_instead_of_falling_back(tmp_path, monkeypatch):
    save_checkpoints(tmp_path, 1)
    with monkeypatch.context() as patch:
        patch.setattr(file_format, "FORMAT", 99)
        with CheckpointStore(tmp_path) as store:
            store.save(make_checkpoint(2))
    with pytest.raises(ThawrecError, match="upgrade"):
        load_checkpoint_number(tmp_path)


def test_failed_fsync_preserves_both_checkpoints(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space partial_path on device")

    save_checkpoints(tmp_path, 1, 2)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save_checkpoints(tmp_path, 3)
    assert sorted(path.name for path in tmp_path.glob("checkpoint*")) == sorted([NEWEST_FILENAME, PREVIOUS_FILENAME])
    assert load_checkpoint_number(tmp_path) == 2


def test_crash_between_renames_preserves_the_previous_checkpoint(tmp_path):
    save_checkpoints(tmp_path, 1, 2)
    (tmp_path / NEWEST_FILENAME).replace(tmp_path / PREVIOUS_FILENAME)
    assert load_checkpoint_number(tmp_path) == 2


def test_state_directory_is_locked_exclusively(tmp_path):
    with CheckpointStore(tmp_path), pytest.raises(DirectoryLockedError):
        CheckpointStore(tmp_path)


def test_new_replica_directory_loads_a_sibling_and_is_cleared_when_orphaned(tmp_path):
    with CheckpointStore.acquire_replica_directory(tmp_path) as first:
        first.save(make_checkpoint(1))
        with CheckpointStore.acquire_replica_directory(tmp_path) as second:
            assert second.path != first.path
            assert second.get_replica_id() != first.get_replica_id()
            second.save(second.load())
        os.utime(second.path / NEWEST_FILENAME, (1, 1))
        first.delete_orphaned_checkpoints()
    assert {path.parent for path in Path(tmp_path).glob("*/checkpoint*")} == {first.path}


def test_replica_loads_the_newest_valid_checkpoint_in_the_shared_directory(tmp_path):
    def load_in_replica_directory():
        with CheckpointStore.acquire_replica_directory(tmp_path) as store:
            return store.load().position["n"]

    for number, name in enumerate(("slot-0", "slot-1", "slot-2"), 1):
        (tmp_path / name).mkdir()
        make_checkpoint(number).write(tmp_path / name / NEWEST_FILENAME)
        os.utime(tmp_path / name / NEWEST_FILENAME, (number, number))
    assert load_in_replica_directory() == 3
    (tmp_path / "slot-2" / NEWEST_FILENAME).write_bytes(b"corrupt")
    assert load_in_replica_directory() == 2


def test_partial_file_in_orphaned_directory_is_deleted(tmp_path):
    partial_path = tmp_path / "slot-1" / "checkpoint.partial"
    partial_path.parent.mkdir()
    partial_path.write_bytes(b"someone")
    os.utime(partial_path, (1, 1))
    with CheckpointStore.acquire_replica_directory(tmp_path) as store:
        store.delete_orphaned_checkpoints()
    assert not partial_path.exists()


def test_replica_id_is_stable_and_differs_in_a_copy(tmp_path):
    def get_replica_id(directory_name):
        with CheckpointStore(tmp_path / directory_name) as store:
            return store.get_replica_id()

    first = get_replica_id("a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert get_replica_id("a") == first != get_replica_id("b")


def test_pending_dead_letters_are_stored(tmp_path):
    dead_letters = [
        RejectedEvent("bad_json", "not JSON", {"topic": "t", "partition": 0, "offset": 3, "line": 1}, b"\xff{")
    ]
    make_checkpoint(1)._replace(pending_dead_letters=dead_letters).write(tmp_path / "file")
    assert Checkpoint.read(tmp_path / "file").pending_dead_letters == dead_letters


def test_scale_that_excludes_stored_ratings_is_rejected():
    engine = make_engine(make_rating_grid())
    with pytest.raises(ThawrecError, match="from 1 to 5"):
        RecommenderEngine(engine.settings, (1, 3), engine.create_snapshot())


def test_an_error_in_a_migration_is_not_reported_as_corruption(tmp_path, monkeypatch):
    save_checkpoints(tmp_path, 1, 2)
    monkeypatch.setattr(file_format, "migrate_checkpoint", lambda arrays, _: arrays["missing"])
    with pytest.raises(KeyError, match="missing"):
        load_checkpoint_number(tmp_path)


def test_a_directory_entry_that_hides_the_later_members_is_corruption(tmp_path):
    make_checkpoint(1).write(path := tmp_path / "file")
    content = bytearray(path.read_bytes())
    comment_length_offset = content.rindex(b"header.npy") - 14
    content[comment_length_offset + 1] = 0x80
    path.write_bytes(content)
    with pytest.raises(CorruptCheckpointError):
        Checkpoint.read(path)
