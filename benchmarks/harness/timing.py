"""In-process timing."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np

from thawrec.consumers.processing.engine import RecommenderEngine

_SAMPLE_SIZE, _BATCH_SIZE = 5000, 500


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the median wall time of `repeats` calls."""
    durations = []
    for _ in range(repeats):
        started_at = time.perf_counter()
        function()
        durations.append(time.perf_counter() - started_at)
    return median(durations)


def sample_users(user_count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(user_count)[:_SAMPLE_SIZE].astype(np.int32)


def measure_seconds_per_list(engine: RecommenderEngine) -> tuple[float, float]:
    """Return the wall time and the CPU time per list, for a random sample of users that are each ranked once."""
    users = sample_users(len(engine.model.store.users))
    batches = np.split(users, range(_BATCH_SIZE, len(users), _BATCH_SIZE))
    cpu_before = time.process_time()
    wall_seconds = measure_seconds(lambda: [engine.recommender.recommend(batch) for batch in batches])
    return wall_seconds / len(users), (time.process_time() - cpu_before) / len(users)
