"""Runs the tasks of the processing loop between Kafka polls."""

from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic

_TIME_BUDGET_SECONDS = 0.04


class PeriodicTasks:
    """Runs `tasks` in order, repeatedly.

    Slow tasks tend to coincide, as when a model update unblocks both a checkpoint and a full refresh. So a cycle is
    suspended after `_TIME_BUDGET_SECONDS`, and Kafka is polled before it resumes.
    """

    def __init__(self, tasks: Sequence[Callable[[], None]]) -> None:
        self._tasks = tasks
        self._remaining_tasks: deque[Callable[[], None]] = deque()

    @property
    def is_suspended(self) -> bool:
        return bool(self._remaining_tasks)

    def run_cycle(self) -> None:
        """Resume the suspended cycle, or start a new one."""
        deadline = monotonic() + _TIME_BUDGET_SECONDS
        if not self._remaining_tasks:
            self._remaining_tasks.extend(self._tasks)
        while self._remaining_tasks:
            self._remaining_tasks.popleft()()
            if monotonic() > deadline:
                return
