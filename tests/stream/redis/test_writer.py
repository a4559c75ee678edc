"""`RedisWriter` on a standalone server and on a cluster."""

import asyncio
import uuid
from contextlib import ExitStack, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from scripts.stack import RedisCluster
from tests.servers import wait_until
from tests.support.redis_lists import make_payload, scan_user_ids, write_token_lists
from thawrec.stream.redis.async_reader import AsyncReader
from thawrec.stream.redis.lua_scripts import KeyOutcome
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.writer import RedisWriter

SPECIAL_CHARACTER_IDS = ["*", "a b", "[x]", "{tag}", "}{", "a:b", "user:", "\\", "é😀", "\x00\r\n", "042"]
STATUS, DASHBOARD = b'{"pending_lists": 0}', b'{"rebuilds": []}'


@pytest.fixture(scope="module", params=["standalone", "cluster"])
def url(request, redis_url, start_module_server):
    return redis_url if request.param == "standalone" else start_module_server(RedisCluster).url


@pytest.fixture
def create_writer(url):
    with ExitStack() as stack:

        def create_with_prefix(prefix):
            writer = stack.enter_context(closing(RedisWriter(RedisSettings(redis=url, key_prefix=prefix))))
            stack.callback(writer.clear)
            return writer

        yield create_with_prefix


@pytest.fixture
def writer(create_writer, namespace):
    return create_writer(namespace)


@pytest.fixture
def reader(url, namespace):
    with RedisSettings(redis=url, namespace=namespace).create_reader() as reader:
        yield reader


def scan_keys(reader, namespace):
    return set(reader.get_client().scan_iter(f"{namespace}*", count=10_000))


def test_write_scan_and_find_missing_accept_any_id(writer, reader):
    user_ids = SPECIAL_CHARACTER_IDS + [str(index) for index in range(9000)]
    assert not writer.has_lists()
    assert writer.write_lists(user_ids, [make_payload(user) for user in user_ids], 5) == {}
    assert writer.has_lists()
    assert all(reader.get(user)["items"] == [user] for user in user_ids[:50])
    assert scan_user_ids(writer) == set(user_ids)
    assert writer.check_lists(["nobody", *user_ids, "?"]) == dict.fromkeys(["nobody", "?"], KeyOutcome.MISSING)
    assert (writer.write_lists([], [], 5), writer.delete_lists([], 5), writer.check_lists([])) == ({}, [], {})


def test_write_or_deletion_with_lower_token_is_rejected(writer, reader):
    token = 2**53 - 1
    assert write_token_lists(writer, ["a"], token) == []
    assert write_token_lists(writer, ["b", "a", "c"], token - 1) == ["a"]
    assert writer.delete_lists(["a", "b"], token - 1) == ["a"]
    assert reader.get("a")["clock"] == writer.get_max_fencing_token() == token
    assert write_token_lists(writer, ["a"], token) == []
    assert writer.write_default(make_payload("new"), token)
    assert not writer.write_default(make_payload("old"), token - 1)
    assert reader.get("b")["items"] == ["new"]


def test_deletion_leaves_no_user_id_and_fences_older_writes(writer, reader, namespace):
    write_token_lists(writer, ["zoe-the-erased", "fred"], 5)
    assert writer.delete_lists(["zoe-the-erased", "never-written"], 10) == []
    assert write_token_lists(writer, ["zoe-the-erased", "fred", "never-written"], 9) == [
        "zoe-the-erased",
        "never-written",
    ]
    assert not any(b"zoe" in key + reader.get_client().get(key) for key in scan_keys(reader, namespace))
    assert write_token_lists(writer, ["zoe-the-erased"], 11) == []


def test_key_count_is_constant_under_repeated_deletions(writer, reader, namespace):
    user_ids, key_counts = [str(index) for index in range(100)], set()
    for token in range(5):
        write_token_lists(writer, user_ids, token + 1)
        writer.delete_lists(user_ids[::2], token + 1)
        key_counts.add(len(scan_keys(reader, namespace)))
    assert len(key_counts) == 1


@given(st.lists(st.tuples(st.booleans(), st.lists(st.sampled_from("abc"), unique=True), st.integers(0, 6))))
def test_older_state_never_replaces_newer_in_any_order(url, operations):
    settings = RedisSettings(redis=url, namespace=f"test-{uuid.uuid4().hex}")
    with closing(RedisWriter(settings)) as writer, settings.create_reader() as reader:
        applied_operations, max_token = {}, 0
        for is_deletion, user_ids, token in operations:
            rejected_user_ids = (
                writer.delete_lists(user_ids, token) if is_deletion else write_token_lists(writer, user_ids, token)
            )
            assert not (rejected_user_ids and token >= max_token)
            max_token = max(max_token, token)
            for user in set(user_ids) - set(rejected_user_ids):
                was_deleted, previous_token = applied_operations.get(user, (False, 0))
                assert token >= previous_token or (is_deletion and was_deleted)
                applied_operations[user] = is_deletion, max(token, previous_token)
        for user, (is_deleted, token) in applied_operations.items():
            assert reader.get(user)["items"] == ([] if is_deleted else [str(token)])
        writer.clear()


def test_resetting_tokens_keeps_lists_and_accepts_low_tokens(writer, reader):
    user_ids = [str(index) for index in range(2000)]
    write_token_lists(writer, user_ids, 900)
    writer.write_default(make_payload("popular"), 900)
    writer.delete_lists(["0"], 901)
    assert writer.get_max_fencing_token() == 901
    writer.reset_fencing_tokens()
    assert writer.get_max_fencing_token() == 0
    assert (reader.get("0")["items"], reader.get("1")["items"]) == (["popular"], ["900"])
    assert write_token_lists(writer, user_ids, 1) == []
    assert writer.write_default(make_payload("popular"), 1)


def test_replica_statuses_expire_and_leader_writes_service_status(writer, reader):
    assert (reader.status(), reader.replicas(), reader.dashboard()) == (None, {}, None)
    writer.write_status("leader", b'{"pending_lists": 1}', 60, b'{"pending_lists": 3}')
    writer.write_status("follower", b'{"pending_lists": 2}', 60)
    assert (reader.status(), reader.replicas()) == (
        {"pending_lists": 3},
        {"leader": {"pending_lists": 1}, "follower": {"pending_lists": 2}},
    )
    writer.write_status("follower", STATUS, 0.01)
    wait_until(lambda: list(reader.replicas()) == ["leader"])
    writer.write_status("leader", STATUS, 60, STATUS)
    assert reader.get_client().smembers(writer.keys.replicas) == {b"leader"}
    writer.delete_status("leader")
    assert reader.replicas() == {}


def test_titles_and_dashboard_round_trip(writer, reader):
    writer.write_titles({str(item): f"Tïtle {item}" for item in range(2500)})
    writer.write_titles({"1": None, "2": "New", "unknown": None})
    writer.write_titles({})
    assert reader.titles(["1", "2", "2499"]) == {"2": "New", "2499": "Tïtle 2499"}
    assert reader.titles([]) == {}
    writer.write_dashboard(DASHBOARD)
    assert reader.dashboard() == {"rebuilds": []}


@pytest.mark.parametrize("suffix", ["", "*", "[a-z]", "?"])
def test_clear_deletes_only_its_own_prefix(create_writer, reader, namespace, suffix):
    def write_all_key_types(writer):
        write_token_lists(writer, SPECIAL_CHARACTER_IDS, 1)
        writer.write_default(make_payload("i"), 1)
        writer.delete_lists(["deleted"], 2)
        writer.write_status("one", STATUS, 60, STATUS)
        writer.write_titles({"i": "Title"})
        writer.write_dashboard(DASHBOARD)
        writer.claim_prefix(b'{"ratings_topic": "ratings"}')

    for other_suffix in ("b", ":b", ":default"):
        write_all_key_types(create_writer(namespace + other_suffix))
    reader.get_client().set(f"{namespace}:not-ours", "", ex=600)
    foreign_keys = scan_keys(reader, namespace)
    writer = create_writer(namespace + suffix)
    write_all_key_types(writer)
    added_keys = scan_keys(reader, namespace) - foreign_keys
    assert writer.clear() == len(added_keys)
    assert scan_keys(reader, namespace) == foreign_keys


@pytest.mark.parametrize("prefix", ["a:user", "a:fence:b", "{a}"])
def test_ambiguous_key_prefix_is_rejected(prefix):
    with pytest.raises(ValidationError):
        RedisSettings(key_prefix=prefix)


def test_exception_in_payload_iterator_leaves_no_unread_reply(writer):
    def generate_payloads():
        yield from map(make_payload, user_ids[:-1])
        raise MemoryError

    user_ids = [str(index) for index in range(3000)]
    with pytest.raises(MemoryError):
        writer.write_lists(user_ids, generate_payloads(), 5)
    assert list(writer.check_lists(["nobody", user_ids[-1]])) == ["nobody", user_ids[-1]]


FOREIGN_VALUES = {
    "text": ("set", "open"),
    "empty": ("set", ""),
    "similar JSON": ("set", '{"clock":7,"timezone":"UTC"}'),
    "hash": ("hset", "field", "value"),
    "set": ("sadd", "member"),
    "list": ("rpush", "element"),
}


@pytest.mark.parametrize("value_type", FOREIGN_VALUES)
def test_foreign_keys_are_never_changed_or_returned(writer, reader, url, namespace, value_type):
    async def get_async():
        async_reader = AsyncReader(url, namespace)
        try:
            return await async_reader.get("42:cart")
        finally:
            await async_reader.close()

    client, (command, *arguments) = reader.get_client(), FOREIGN_VALUES[value_type]
    suffixes = {"user:42:cart", "default", "status", "dashboard", "clock", "deployment", "replica:one", "replica:other"}
    suffixes |= {"fence:{0}", "fence:gate", "mark:{0}", "mark:spam", "titles", "replicas"}
    suffixes.discard({"hash": "titles", "set": "replicas"}.get(value_type))
    keys = [f"{namespace}:{suffix}" for suffix in suffixes]
    for key in keys:
        getattr(client, command)(key, *arguments)
    dumps = list(map(client.dump, keys))

    assert (writer.has_lists(), writer.get_max_fencing_token(), writer.get_prefix_owner()) == (False, 0, None)
    assert writer.write_lists(["42:cart", "42"], [make_payload("i")] * 2, 9) == {"42:cart": KeyOutcome.FOREIGN}
    assert writer.check_lists(["42:cart", "42"]) == {"42:cart": KeyOutcome.FOREIGN}
    assert not writer.write_default(make_payload("i"), 9)
    assert writer.write_titles({"i": "Title", "field": None}) == (value_type == "hash")
    assert writer.claim_prefix(b'{"ratings_topic": "ratings"}') is None
    writer.write_status("one", STATUS, 60, STATUS)
    writer.write_dashboard(DASHBOARD)
    assert writer.count_titles() == (1 if value_type == "hash" else None)
    assert {f"{namespace}:{suffix}" for suffix in ("default", "status", "dashboard", "clock")} <= writer.foreign_keys
    assert (reader.status(), reader.dashboard(), reader.replicas(), reader.titles(["x"])) == (None, None, {}, {})
    assert reader.get("42")["items"] == ["i"]
    for recommendations in (reader.get("42:cart"), asyncio.run(get_async())):
        assert (recommendations["items"], recommendations["fallback"]) == ([], True)

    assert writer.delete_lists(["42:cart", "42"], 10) == []
    assert writer.check_lists(["42"]) == {"42": KeyOutcome.MISSING}
    writer.delete_status("one")
    writer.reset_fencing_tokens()
    writer.clear()
    assert list(map(client.dump, keys)) == dumps
    client.delete(*keys, writer.keys.titles)


def test_clear_keeps_collections_under_a_prefix_that_thawrec_never_used(writer, reader):
    reader.get_client().hset(writer.keys.titles, "mr", "Mister")
    reader.get_client().sadd(writer.keys.replicas, "db-1")
    assert writer.clear() == 0
    assert reader.get_client().delete(writer.keys.titles, writer.keys.replicas) == 2
