import re
from contextlib import closing
from pathlib import Path
from time import monotonic
from types import SimpleNamespace

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.service.deployment import Deployment
from tests.web.statuses import make_status
from thawrec.consumers.monitoring.health import STALL_TIMEOUT_SECONDS, Health
from thawrec.consumers.monitoring.problems import FOREIGN_KEYS, UNHEALTHY_LABELS
from thawrec.consumers.monitoring.status import ReplicaStatus
from thawrec.web.probes import serve_probes

ALERTS_PATH = Path(__file__).parents[2] / "deploy/alerts.yml"


def get_status_codes(url):
    return [httpx.get(f"{url}/{name}", timeout=60).status_code for name in ("livez", "healthz", "readyz")]


def scrape_metrics(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", timeout=60).text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def make_service(stall_seconds=0, **status_fields):
    status = ReplicaStatus.model_validate(make_status(**status_fields))
    return SimpleNamespace(last_heartbeat_at=monotonic() - stall_seconds, status=status)


@pytest.fixture(scope="module")
def probes():
    with serve_probes(health := Health(), "127.0.0.1", 0) as url:
        yield health, url


def test_starting_replica_passes_only_liveness(probes):
    health, url = probes
    health.service = None
    assert get_status_codes(url) == [200, 503, 503]
    assert scrape_metrics(url)["thawrec_ready",] == 0


@pytest.mark.parametrize(
    ("overrides", "expected_codes", "reason"),
    [
        ({}, [200, 200, 200], "ok"),
        ({"state": "catching up"}, [200, 200, 503], "catching up"),
        ({"kafka_up": False}, [200, 503, 503], "Kafka"),
        ({"redis_up": False}, [200, 503, 503], "Redis"),
        ({"stall_seconds": STALL_TIMEOUT_SECONDS + 1}, [503, 503, 503], "stalled"),
        ({"problems": {FOREIGN_KEYS: "the cause"}}, [200, 200, 200], "ok"),
        *(({"problems": {label: "the cause"}}, [200, 503, 503], "the cause") for label in UNHEALTHY_LABELS),
    ],
)
def test_each_probe_fails_only_for_its_causes(probes, overrides, expected_codes, reason):
    health, url = probes
    health.service = make_service(**overrides)
    assert get_status_codes(url) == expected_codes
    assert reason in httpx.get(f"{url}/readyz").text


def test_alert_rules_use_existing_metrics_and_cover_publishing_problems(probes):
    health, url = probes
    health.service = make_service(freshness_p50=0.1, problems={"rebuild": "the cause"})
    (group,) = yaml.safe_load(ALERTS_PATH.read_text())["groups"]
    expressions = " ".join(rule["expr"] for rule in group["rules"])
    metric_names = set(re.findall(r"thawrec_\w+", expressions))
    assert len(metric_names) > 5
    assert metric_names <= {name for name, *_ in scrape_metrics(url)}
    assert all(f'part="{label}"' in expressions for label in (*UNHEALTHY_LABELS, FOREIGN_KEYS))


def test_real_replica_counts_events_and_reports_a_broker_outage(dedicated_kafka, redis_url, namespace, tmp_path):
    with closing(Deployment(dedicated_kafka.bootstrap, redis_url, namespace, tmp_path)) as service:
        replica = service.spawn_replica("--metrics-port", 0, "--strategy", "popularity")
        url = service.wait_until(lambda: re.search(r"http://[\d.]+:\d+", replica.log), "the metrics address")[0]
        service.wait_until(lambda: get_status_codes(url) == [200, 200, 200], "readiness")
        service.send_events("ratings", [{"user": "zoe", "item": "i1", "rating": 5}, b"{"])
        assert service.wait_until_settled(ratings=1, rejected=1).keys() >= make_status().keys() - {"replica", "share"}
        metrics = scrape_metrics(url)
        assert metrics["thawrec_events_total",] == metrics["thawrec_rejected_by_reason_total", "bad_json"] == 1

        dedicated_kafka.kill()
        service.wait_until(lambda: get_status_codes(url) == [200, 503, 503], "the health check to fail")
        assert scrape_metrics(url)["thawrec_kafka_up",] == 0
        dedicated_kafka.start()
        service.wait_until(lambda: get_status_codes(url) == [200, 200, 200], "recovery")
        replica.stop()
