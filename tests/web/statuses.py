"""Builds a replica status document. test_probes.py checks its fields against those of a real replica."""

import time

_NUMERIC_FIELDS = """ratings links users items rejected rebuilds diff threshold diff_at_rebuild lag pending_lists
events events_per_second rmse mae lists_ranked lists_written publishing_seconds dead_letters_pending
dead_letters_failed interactions longest_pause"""


def make_status(**overrides):
    return {
        **dict.fromkeys(_NUMERIC_FIELDS.split(), 0),
        **dict.fromkeys(["freshness_p50", "freshness_p99", "checkpoint_at"]),
        "rejected_by_reason": {},
        "job_seconds": {},
        "problems": {},
        "kafka_up": True,
        "redis_up": True,
        "replica": "one",
        "state": "serving",
        "share": [0, 1],
        "strategy": "blend",
        "scale": [1, 5],
        "at": time.time(),
        **overrides,
    }
