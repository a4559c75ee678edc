import json
import time
from contextlib import closing

import pytest

from tests.web.statuses import make_status
from thawrec.cli.main import main
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.writer import RedisWriter


@pytest.fixture
def run_status(redis_url, namespace, capsys):
    def run_command(stored_status, *flags, expected_exit_code=0):
        if stored_status:
            with closing(RedisWriter(RedisSettings(redis=redis_url, namespace=namespace))) as writer:
                writer.write_status("one", json.dumps(stored_status).encode(), 60, json.dumps(stored_status).encode())
        assert main(["status", "--redis", redis_url, "--namespace", namespace, *flags]) == expected_exit_code
        return "".join(capsys.readouterr())

    return run_command


def test_status_shows_counts_problems_and_replicas(run_status):
    text = run_status(make_status(at=time.time() + 60, ratings=1234, problems={"checkpoint": "[red]disk\x1b full"}))
    assert "is serving" in text and "1,234 ratings" in text and "1 of 1" in text
    assert r"[red]disk\x1b full" in text


def test_a_stale_status_is_flagged(run_status):
    stale_status = make_status(at=time.time() - 3 * 3600)
    assert "stale: it was written 3 hours ago" in run_status(stale_status)
    document = json.loads(run_status(stale_status, "--json"))
    assert document["old"] and document["age"] >= 3 * 3600 and document["replica_statuses"] == {"one": stale_status}


def test_a_clean_stop_is_distinguished_from_an_outage(run_status):
    text = run_status(make_status(at=time.time() - 3 * 3600, state="stopped"))
    assert "stopped 3 hours ago" in text and "cannot reach Redis" not in text


def test_a_high_rejection_rate_causes_a_warning(run_status):
    assert "75.0% of all events were rejected" in run_status(make_status(events=100, rejected=300))
    assert "were rejected" not in run_status(make_status(events=100, rejected=3))
    assert "were rejected" not in run_status(make_status(events=0, rejected=0))


def test_a_high_lag_causes_a_warning(run_status):
    assert "The lag is 4,200,000 records" in run_status(make_status(lag=4_200_000))
    assert "The lag is" not in run_status(make_status(lag=50))


def test_a_malformed_status_is_an_error(run_status, namespace):
    assert f"{namespace}:status or a replica's key is not a status" in run_status(
        {"pending_lists": 1}, expected_exit_code=1
    )


def test_no_status_is_an_error_that_names_the_key(run_status, namespace):
    assert f"{namespace}:status" in run_status(None, expected_exit_code=1)
