import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.service.deployment import THAWREC
from tests.support.redis_lists import make_payload
from tests.web.serving import TOKEN, run_http_command
from thawrec.stream.errors import ThawrecError
from thawrec.web.settings import WebSettings

LIST_PATH = "/users/zoe/recommendations"


@pytest.fixture
def client(server_url):
    with httpx.Client(base_url=server_url, timeout=60) as client:
        yield client


def test_a_list_is_returned_as_stored_and_an_unknown_user_gets_the_fallback(client, writer):
    empty_list = client.get(LIST_PATH).json()
    assert (empty_list["items"], empty_list["at"]) == ([], None)
    writer.write_default(make_payload("d"), 1)
    writer.write_lists(["zoe"], [make_payload("a", "b")], 1)
    expected = {"items": ["a", "b"], "scores": [0, -1], "reasons": ["r-a", "r-b"], "fallback": False}
    assert client.get(LIST_PATH).json().items() >= expected.items()
    default_list = client.get("/users/nobody/recommendations").json()
    assert (default_list["items"], default_list["fallback"]) == (["d"], True)


@pytest.mark.parametrize(
    ("query", "expected_items"),
    [
        ("k=&exclude=", ["a", "b", "c", "a,b", " b"]),
        ("k=2", ["a", "b"]),
        ("k=0", []),
        ("k=" + "9" * 30, ["a", "b", "c", "a,b", " b"]),
        ("k=2&exclude=a", ["b", "c"]),
        ("exclude=a&exclude=c", ["b", "a,b", " b"]),
        ("exclude=a,c", ["b", "a,b", " b"]),
        ("exclude=a%20,%20c", ["b", "a,b", " b"]),
        ("exclude=a%2Cb", ["a", "b", "c", " b"]),
        ("exclude=%20b", ["a", "b", "c", "a,b"]),
    ],
)
def test_k_and_exclude_filter_the_list(client, writer, query, expected_items):
    writer.write_lists(["zoe"], [make_payload("a", "b", "c", "a,b", " b")], 1)
    recommendations = client.get(f"{LIST_PATH}?{query}").json()
    assert recommendations["items"] == expected_items
    assert recommendations["reasons"] == [f"r-{item_id}" for item_id in expected_items]


@pytest.mark.parametrize(
    ("url", "expected_location"),
    [
        *((f"{LIST_PATH}?k={k}", ["query", "k"]) for k in ("-1", "ten", "1.5")),
        ("/users//recommendations", ["path", "user"]),
        *((f"{LIST_PATH}?filter={term}", ["query", "filter"]) for term in ("", "horror", "category:")),
        (f"{LIST_PATH}?filters=", ["query", "filters"]),
        (f"{LIST_PATH}?offset=1001", ["query", "offset"]),
        (f"{LIST_PATH}?candidate=", ["query", "candidate"]),
        (f"{LIST_PATH}?{'seed=a&' * 51}", ["query", "seed"]),
        ("/items/a/similar?seed=b", ["query", "seed"]),
        ("/lists/new?k=1001", ["query", "k"]),
    ],
)
def test_an_invalid_parameter_is_named(client, url, expected_location):
    response = client.get(url)
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, expected_location)


def test_an_unknown_list_name_is_not_found(client):
    assert client.get("/lists/best").status_code == 404


def test_titles_are_returned_on_request(client, writer):
    writer.write_lists(["zoe"], [make_payload("a", "b", "c")], 1)
    writer.write_titles({"a": "Algebra", "c": "Beyond k"})
    assert client.get(f"{LIST_PATH}?titles=true&k=2").json()["titles"] == {"a": "Algebra"}
    assert "titles" not in client.get(LIST_PATH).json()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.text(min_size=1, max_size=256))
@example("a/b")
@example("/")
@example("..")
@example("../static/page.css")
@example("x/recommendations")
@example("a%2Fb ?#&+\n")
def test_any_user_id_can_be_looked_up(client, writer, user_id):
    writer.write_lists([user_id], [make_payload(user_id)], 1)
    segment = quote(user_id, safe="").replace(".", "%2E")
    assert client.get(f"/users/{segment}/recommendations").json()["items"] == [user_id]
    assert client.get("/recommendations", params={"user": user_id}).json()["items"] == [user_id]


def test_concurrent_lookups_each_get_their_own_list(client, writer):
    user_ids = [f"u{index}" for index in range(200)]
    writer.write_default(make_payload("default"), 1)
    writer.write_lists(user_ids[::2], [make_payload(user_id) for user_id in user_ids[::2]], 1)
    with ThreadPoolExecutor(20) as pool:
        lists = list(
            pool.map(lambda user_id: client.get(f"/users/{user_id}/recommendations").json()["items"], user_ids)
        )
    assert lists == [["default" if index % 2 else user_id] for index, user_id in enumerate(user_ids)]


def test_the_openapi_document_keeps_its_released_names(client):
    document = client.get("/openapi.json").json()
    operations = {path: item["get"] for path, item in document["paths"].items()}
    expected_operation_ids = {
        "/users/{user}/recommendations": "recommendations_users__user__recommendations_get",
        "/recommendations": "recommendations_by_query_recommendations_get",
        "/overview": "overview_overview_get",
        "/healthz": "health_healthz_get",
    }
    assert {path: operations[path]["operationId"] for path in expected_operation_ids} == expected_operation_ids
    for path in ("/users/{user}/recommendations", "/recommendations"):
        assert {parameter["name"] for parameter in operations[path]["parameters"]} >= {"user", "k", "exclude", "titles"}
        schema = operations[path]["responses"]["200"]["content"]["application/json"]["schema"]
        assert schema == {"$ref": "#/components/schemas/List"}
    expected_fields = {"items", "scores", "reasons", "fallback", "model", "as_of", "at", "titles"}
    assert document["components"]["schemas"]["List"]["properties"].keys() >= expected_fields


def test_without_a_token_only_loopback_host_headers_are_accepted(client):
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]", "[::1]:8000"):
        assert client.get(LIST_PATH, headers={"Host": host}).status_code == 200
    for host in ("rebound.example:8000", "localhost.example", "127.0.0.1.example"):
        assert {client.get(path, headers={"Host": host}).status_code for path in (LIST_PATH, "/overview")} == {403}


def test_with_a_token_every_data_route_requires_it(token_server_url):
    with httpx.Client(base_url=token_server_url, timeout=60, headers={"Host": "recs.example"}) as client:
        document = client.get("/openapi.json").json()
        assert document["security"] and len(document["paths"]) == 7
        for template in document["paths"].keys() - {"/healthz"}:
            path = template.replace("{name}", "popular")
            for headers in ({}, {"Authorization": f"Bearer {TOKEN[:4]}"}, {"Authorization": f"Basic {TOKEN}"}):
                assert client.get(path, headers=headers).status_code == 401
            assert client.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
        assert {client.get(path).status_code for path in ("/", "/docs", "/healthz", "/static/page.css")} == {200}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "recs.example"])
def test_a_non_loopback_host_requires_a_token(host, tmp_path):
    with pytest.raises(ThawrecError, match="THAWREC_TOKEN"):
        WebSettings(host=host).load_token()
    (token_path := tmp_path / "token").write_text("\n")
    with pytest.raises(ThawrecError, match="printable"):
        WebSettings(host=host, token_file=token_path).load_token()
    token_path.write_text("s3cret \n")
    assert WebSettings(host=host, token_file=token_path).load_token() == "s3cret"


def test_a_port_in_use_is_reported_without_a_traceback():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [THAWREC, "serve", "--port", str(listener.getsockname()[1])]
        process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 1 and "already in use" in process.stderr and "Traceback" not in process.stderr


def test_a_redis_outage_returns_503_until_redis_recovers(dedicated_redis, tmp_path, wait_until):
    redis = dedicated_redis
    redis.stop()
    with run_http_command(tmp_path, "serve", redis=redis.url) as url, httpx.Client(base_url=url, timeout=60) as client:

        def get_status_codes():
            return {client.get(path).status_code for path in (LIST_PATH, "/overview", "/healthz")}

        assert get_status_codes() == {503}
        redis.start()
        wait_until(lambda: get_status_codes() == {200}, "the first connection to Redis")
        for inject_fault, recover in ((redis.pause, redis.resume), (redis.kill, redis.start)):
            inject_fault()
            assert get_status_codes() == {503}
            recover()
            wait_until(lambda: get_status_codes() == {200}, "the reconnection to Redis")
    log = (tmp_path / "server.log").read_text()
    assert "is unavailable" in log and "zoe" not in log
