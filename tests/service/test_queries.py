"""Item, category and named lists, and queries, from `consume` to HTTP."""

import json

import httpx

from tests.service.event_generators import GENRES, ITEMS_PER_GENRE, generate_genre_ratings
from tests.web.serving import run_http_command

CATALOG = [
    {"item": f"{genre}-{index}", "categories": [["Music", genre.title()]], "attributes": {"parity": str(index % 2)}}
    for genre in GENRES
    for index in range(ITEMS_PER_GENRE)
]
PLAIN_PATHS = ["/users/zoe/recommendations?k=5", "/items/jazz-1/similar", "/lists/new", "/lists/category:JAZZ?k=3"]


def test_two_replicas_publish_every_list_and_answer_queries(service, redis_url, tmp_path):
    service.send_events("items", CATALOG, per_record=100)
    service.send_events("ratings", generate_genre_ratings(), per_record=1000)
    replicas = [service.fork_replica("--checkpoint-seconds", 1, state_name=name) for name in ("first", "second")]
    service.wait_until_idle()  # a rebuild would change the model between pages
    service.wait_for_replica_count(2, items=len(CATALOG))
    suffixes = [
        *(f"item:{event['item']}" for event in CATALOG),
        "list:trending",
        "list:popular",
        "category:Music > Jazz",
    ]
    assert all(service.get_json(suffix)["items"] for suffix in suffixes)

    with (
        run_http_command(tmp_path, "serve", redis=redis_url, namespace=service.namespace) as url,
        httpx.Client(base_url=url, timeout=60) as client,
    ):

        def get_items(path):
            return service.wait_until(lambda: (response := client.get(path)).is_success and response, path).json()[
                "items"
            ]

        odd_punk_items = {f"punk-{index}" for index in range(1, ITEMS_PER_GENRE, 2)}
        for path in ("/users/nobody/recommendations", "/recommendations", "/items/jazz-1/similar", "/lists/popular"):
            assert set(get_items(f"{path}?filter=category:punk&filter=-parity:0&k=50")) == odd_punk_items
        for path in ("/users/jazz-fan-1/recommendations", "/items/jazz-1/similar", "/lists/category:music"):
            pages = [get_items(f"{path}?k=15"), *(get_items(f"{path}?k=15&offset={offset}") for offset in (15, 30))]
            assert len({item for page in pages for item in page}) == 45, (path, pages)
        assert set(get_items("/recommendations?candidate=jazz-1&candidate=punk-2&candidate=none")) == {
            "jazz-1",
            "punk-2",
        }
        assert all(item.startswith("punk") for item in get_items("/recommendations?seed=punk-1&seed=punk-2&k=5"))
        output = service.run_command("get", "--similar", "jazz-1", "--filter=-category:Jazz", "--json").stdout
        assert {item[:4] for item in json.loads(output)["items"]} == {"punk"}

        for replica in replicas:
            replica.stop()
        assert all(client.get(path).json()["items"] for path in PLAIN_PATHS)
        response = client.get("/users/zoe/recommendations?filter=category:punk")
        assert (response.status_code, response.json()) == (503, {"detail": "no consumer answered"})
    service.run_command("reset", "--yes")
    service.wait_until(lambda: not service.get_all_keys(), "the query queue to expire")


def test_catalog_lists_obey_withdrawal_and_are_reconciled(service):
    prefix = service.key_prefix
    for group in ("item", "category"):
        service.redis.set(f"{prefix}:{group}:orphan", '{"clock":0,"items":[]}')
    service.redis.set(f"{prefix}:item:jazz-2", "another application's")
    service.send_events("items", CATALOG, per_record=100)
    service.fork_replica()
    service.wait_until(
        lambda: "item:jazz-2" in service.wait_until_settled()["problems"].get("foreign keys", ""), "a report"
    )
    assert service.redis.get(f"{prefix}:item:jazz-2") == b"another application's"
    service.wait_until(
        lambda: not service.redis.exists(f"{prefix}:item:orphan", f"{prefix}:category:orphan"), "deletion"
    )

    keys = [f"{prefix}:{suffix}" for suffix in ("item:jazz-1", "list:new", "category:Jazz")]
    assert service.redis.delete(*keys) == 3
    service.wait_until(lambda: service.redis.exists(*keys) == 3, "the lists to be restored")

    withdrawn_item = service.get_json("category:Jazz")["items"][0]
    service.send_events("items", [{"item": withdrawn_item, "deleted": True}])
    service.wait_until_settled(items=len(CATALOG) - 1)
    list_keys = [key for key in service.get_all_keys() if key.split(":")[1] in ("item", "list", "category")]
    assert f"{prefix}:item:{withdrawn_item}" not in list_keys
    assert not any(f'"{withdrawn_item}"'.encode() in payload for payload in service.redis.mget(list_keys))


def test_an_unusable_queue_is_reported_and_lists_are_still_published(create_deployment, kafka, dedicated_redis):
    dedicated_redis.execute_command("ACL SETUSER default -blpop")
    service = create_deployment(kafka, dedicated_redis.url)
    service.send_events("items", CATALOG, per_record=100)
    service.fork_replica()
    service.wait_until(lambda: "blpop" in service.wait_until_settled()["problems"].get("queries", ""), "the problem")
    assert service.get_json("list:new")["items"]
