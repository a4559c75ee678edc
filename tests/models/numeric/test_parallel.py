import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from thawrec.consumers.scheduling.job_runner import Job, JobKind, JobRunner
from thawrec.models.numeric.parallel import run_parallel


def test_tasks_run_concurrently_and_results_are_in_order():
    barrier = threading.Barrier(2, timeout=60)
    results = run_parallel(lambda: (barrier.wait(), "first")[1], lambda: (barrier.wait(), "second")[1])
    assert results == ("first", "second")


def test_calls_can_be_nested():
    assert run_parallel(lambda: run_parallel(int, str), lambda: run_parallel(list, dict)) == ((0, ""), ([], {}))


@pytest.mark.parametrize("failing_index", [0, 1])
def test_an_error_in_either_task_propagates(failing_index):
    tasks = [int, int]
    tasks[failing_index] = lambda: 1 // 0
    with pytest.raises(ZeroDivisionError):
        run_parallel(*tasks)


def test_a_background_job_does_not_use_the_worker_thread(monkeypatch):
    monkeypatch.setattr("thawrec.models.numeric.parallel._EXECUTOR", executor := ThreadPoolExecutor(1))
    executor.shutdown()
    results, jobs = [], JobRunner(background=True)
    jobs.start(Job(JobKind.TRAINING, lambda: run_parallel(int, str), results.append))
    jobs.poll_completion(None)
    assert results == [(0, "")]
