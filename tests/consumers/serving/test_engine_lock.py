from concurrent.futures import ThreadPoolExecutor

import pytest

from thawrec.consumers.serving import engine_lock
from thawrec.consumers.serving.engine_lock import EngineLock


def test_a_query_times_out_while_the_loop_holds_the_lock(monkeypatch):
    monkeypatch.setattr(engine_lock, "_QUERY_TIMEOUT_SECONDS", 0)
    with pytest.raises(TimeoutError), EngineLock().acquire_for_queries():
        pass


def test_a_busy_loop_keeps_the_lock_for_as_long_as_the_queries_had_it(monkeypatch):
    clock, lock = [0.0], EngineLock()
    monkeypatch.setattr(engine_lock, "monotonic", lambda: clock[0])
    monkeypatch.setattr(engine_lock, "_QUERY_TIMEOUT_SECONDS", 0)

    def run_query():
        with lock.acquire_for_queries():
            clock[0] += 10

    def can_query(has_work):
        with lock.release_to_queries(has_work=has_work), ThreadPoolExecutor(1) as executor:
            return executor.submit(run_query).exception() is None

    assert can_query(has_work=True)
    clock[0] += 9
    assert not can_query(has_work=True)
    clock[0] += 1
    assert can_query(has_work=True)
    assert can_query(has_work=False)
