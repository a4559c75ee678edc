import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.redis_lists import make_payload
from tests.web.serving import TOKEN


def test_metrics_need_the_token_and_count_lookups_and_fallbacks_without_ids(token_server_url, writer):
    writer.write_lists(["zoe"], [make_payload("a")], 1)
    assert httpx.get(f"{token_server_url}/metrics").status_code == 401
    with httpx.Client(base_url=token_server_url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60) as client:
        for path in (
            "zoe/recommendations",
            "ann/recommendations",
            "bob/recommendations",
            "zoe/recommendations?k=x",
            "zoe",
        ):
            client.get(f"/users/{path}")
        text = client.get("/metrics").text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    expected = {
        ("thawrec_lookups_total", "false", "user"): 1,
        ("thawrec_lookups_total", "true", "user"): 2,
        ("thawrec_http_request_seconds_count", "200", "recommendations"): 3,
        ("thawrec_http_request_seconds_count", "422", "recommendations"): 1,
        ("thawrec_http_request_seconds_count", "404", "other"): 1,
        ("thawrec_http_request_seconds_count", "401", "other"): 1,
    }
    assert values.items() >= expected.items()
    assert "zoe" not in text
