import json

from thawrec.consumers.monitoring.status import Readiness, ReplicaStatus, aggregate_statuses

RELEASED_REPLICA_STATUS = json.loads(
    """{"ratings": 400, "links": 7, "users": 30, "items": 40, "rejected": 1, "rebuilds": 3, "diff": 12.5,
    "threshold": 15.0, "lag": 2, "pending_lists": 4, "at": 1700000000.5, "strategy": "blend", "scale": [1.0, 5.0],
    "events": 407, "events_per_second": 0.0, "backfilled": 0, "rejected_by_reason": {"bad_json": 1},
    "diff_at_rebuild": 12.0, "rmse": 0.9, "mae": 0.7, "freshness_p50": null, "freshness_p99": null, "lists_ranked": 60,
    "lists_written": 30, "publishing_seconds": 0.25, "job_seconds": {"study": 0.1}, "problems": {}, "replica": "a",
    "state": "serving", "standing": 2, "share": [0, 2], "kafka_up": true, "redis_up": true, "dead_letters_pending": 0,
    "dead_letters_failed": 0, "checkpoint_at": null, "longest_pause": 0.06}"""
)


def make_status(**overrides):
    return ReplicaStatus.model_validate(RELEASED_REPLICA_STATUS | overrides)


def test_released_replica_status_round_trips():
    status = make_status(field_of_a_later_release=1)
    assert (status.readiness, status.assignment) == (Readiness.READY, (0, 2))
    assert json.loads(status.to_json()).items() >= RELEASED_REPLICA_STATUS.items()


def test_service_status_sums_work_and_includes_every_problem():
    peer = make_status(replica="b", share=[1, 2], lag=9, freshness_p50=0.5, problems={"study": "failed"})
    expected = {
        name: value for name, value in RELEASED_REPLICA_STATUS.items() if name not in ("replica", "share", "standing")
    }
    expected |= {"pending_lists": 8, "lists_ranked": 120, "lists_written": 60, "publishing_seconds": 0.5}
    expected |= {"lag": 9, "freshness_p50": 0.5, "problems": {"study": "failed"}, "replicas": 2}
    assert json.loads(aggregate_statuses(make_status(), [peer]).to_json()) == expected


def test_users_without_a_replica_count_as_pending():
    service = aggregate_statuses(make_status(), [make_status(replica="b", share=None)])
    assert (service.state, service.pending_list_count) == ("joining", 4 + 15)
