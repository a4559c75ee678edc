import pytest

from thawrec.consumers.scheduling.job_runner import Job, JobKind, JobRunner


def test_job_kinds_keep_their_released_labels():
    assert {kind.value for kind in JobKind} == {"rebuild", "study", "checkpoint", "tidying", "compaction"}


def test_reservation_blocks_other_kinds_until_the_reserved_job_starts():
    jobs = JobRunner(background=False)
    jobs.reserve_next(JobKind.CHECKPOINT)
    assert [kind for kind in JobKind if jobs.can_start(kind)] == [JobKind.CHECKPOINT]
    jobs.start(Job(JobKind.CHECKPOINT, int))
    assert all(map(jobs.can_start, JobKind))


@pytest.mark.parametrize("kind", JobKind)
def test_a_failure_is_logged_with_a_description_and_recorded_under_its_label(kind, caplog):
    def raise_disk_error():
        raise OSError("the disk is full")

    jobs = JobRunner(background=True)
    jobs.start(Job(kind, raise_disk_error))
    jobs.poll_completion(None)
    description = {"study": "training run", "tidying": "checkpoint cleanup"}.get(kind, kind)
    assert caplog.messages == [f"the {description} failed, and will be retried: the disk is full"]
    assert jobs.errors == {kind: "OSError: the disk is full"}
