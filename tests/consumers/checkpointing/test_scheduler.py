from types import SimpleNamespace

import pytest

from tests.service.checkpoint_inspection import find_files_containing
from tests.support.factories import make_batch, make_engine, make_rating_grid
from tests.support.reference_state import RatingEvent, UserEvent
from thawrec.consumers.checkpointing.scheduler import CheckpointScheduler
from thawrec.consumers.checkpointing.store import NEWEST_FILENAME, CheckpointStore
from thawrec.consumers.scheduling.job_runner import JobRunner

ERASED_USER = "eve-to-be-erased"


@pytest.mark.parametrize("is_stopping", [False, True])
def test_erasure_triggers_exactly_two_writes(tmp_path, is_stopping):
    engine, position = make_engine([*make_rating_grid(), RatingEvent(ERASED_USER, "i1", 5.0, 1)]), {"n": 0}
    with CheckpointStore(tmp_path) as store:
        source = SimpleNamespace(get_position=position.copy)
        scheduler = CheckpointScheduler(engine, JobRunner(background=False), store, source, 0, list)

        def save_twice():
            scheduler.save_if_due()
            scheduler.save_if_due()

        save_twice()
        assert len(find_files_containing(tmp_path, ERASED_USER)) == 2
        scheduler.on_updates(engine.process_batch(make_batch([UserEvent(ERASED_USER, None, 2)])))
        position["n"] += 1
        (scheduler.close if is_stopping else save_twice)()
        assert not find_files_containing(tmp_path, ERASED_USER)

        (tmp_path / NEWEST_FILENAME).unlink()
        save_twice()
        assert not (tmp_path / NEWEST_FILENAME).exists()
