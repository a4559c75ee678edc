"""Background traffic and background assertions for fault-injection tests."""

import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from tests.service.deployment import TIMEOUT_SECONDS

RATINGS_PER_BATCH = 20


@contextmanager
def repeat_in_background(function, interval=0.05):
    """Call `function(0)`, `function(1)`, ... in a thread while the block runs. Re-raise its exception on exit."""
    stopped = Event()

    def run():
        for iteration in itertools.count():
            function(iteration)
            if stopped.wait(interval) or iteration * interval > 2 * TIMEOUT_SECONDS:
                return

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        try:
            yield
        finally:
            stopped.set()
        future.result()


class LoadGenerator:
    """Each call sends `RATINGS_PER_BATCH` new ratings by a fixed set of users, and one invalid event."""

    def __init__(self, service, user_count=200):
        self._service = service
        self.users = [f"load-{n}" for n in range(user_count)]
        self.rating_count = self.invalid_count = 0

    def __call__(self, _iteration=None):
        indices = range(self.rating_count, self.rating_count + RATINGS_PER_BATCH)
        pairs = (divmod(index, len(self.users)) for index in indices)
        events = [{"user": self.users[u], "item": f"i{(7 * u + n) % 5000}", "rating": 1 + n % 5} for n, u in pairs]
        self._service.send_events("ratings", [*events, b"bad-%d" % self.invalid_count], per_record=7)
        self.rating_count += RATINGS_PER_BATCH
        self.invalid_count += 1

    def assert_dead_lettered_exactly_once(self):
        payloads = sorted(dead_letter["payload"] for dead_letter in self._service.read_dead_letters())
        expected = sorted(f"bad-{index}" for index in range(self.invalid_count))
        duplicated, missing = Counter(payloads) - Counter(expected), Counter(expected) - Counter(payloads)
        assert payloads == expected, f"duplicated: {list(duplicated)}; missing: {list(missing)}"
