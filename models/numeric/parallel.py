"""Runs two tasks on two cores. Kernels release the GIL, so a thread is sufficient."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

_EXECUTOR = ThreadPoolExecutor(1, "thawrec-parallel")
_EXECUTOR_PID = os.getpid()


class _ThreadState(threading.local):
    is_sequential = False


_THREAD_STATE = _ThreadState()


def disable_parallelism() -> None:
    """Make `run_parallel` sequential on the calling thread, so that only one task's memory is allocated at a time."""
    _THREAD_STATE.is_sequential = True


def run_parallel[A, B](first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Run `first` on the calling thread and `second` on a worker thread, and return both results.

    The caller also runs `second` if the worker has not started it by the time that `first` returns, or in a forked
    process, which has no worker. An exception in either task propagates.
    """
    if _THREAD_STATE.is_sequential or os.getpid() != _EXECUTOR_PID:
        return first(), second()
    future = _EXECUTOR.submit(second)
    try:
        first_result = first()
    finally:
        if not future.cancel():
            wait([future])
    return first_result, second() if future.cancelled() else future.result()
