"""The writer and the readers under outages, resharding, failover and authentication."""

import asyncio
from contextlib import ExitStack, closing, suppress

import pytest
import redis
from redis.crc import key_slot

from scripts.stack import HOST, Redis, find_free_port
from tests.servers import wait_until
from tests.support.redis_lists import make_payload, scan_user_ids, write_token_lists
from thawrec.stream.errors import ThawrecError, UnavailableError
from thawrec.stream.redis.async_reader import AsyncReader
from thawrec.stream.redis.lua_scripts import KeyOutcome
from thawrec.stream.redis.reader import Reader
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.writer import RedisWriter

USER_IDS = [str(index) for index in range(300)]


class Clients:
    """A writer and both readers on one URL."""

    def __init__(self, stack, url, **options):
        settings = RedisSettings(redis=url, **options)
        self.writer = stack.enter_context(closing(RedisWriter(settings)))
        self.reader = stack.enter_context(settings.create_reader())
        self.runner = stack.enter_context(asyncio.Runner())
        self.async_reader = AsyncReader(**settings.get_redis_options())
        stack.callback(lambda: self.runner.run(self.async_reader.close()))

    def get_async(self, user):
        return self.runner.run(self.async_reader.get(user))

    def wait_for_round_trip(self, token):
        """Wait until every list can be written, and read back by both readers."""
        wait_until_available(lambda: not write_token_lists(self.writer, USER_IDS, token))
        for get in (self.reader.get, self.get_async):
            wait_until_available(lambda get=get: all(get(user)["items"] == [str(token)] for user in USER_IDS))


@pytest.fixture
def create_clients():
    with ExitStack() as stack:
        yield lambda url, **options: Clients(stack, url, **options)


def wait_until_available(condition):
    def evaluate_condition():
        with suppress(UnavailableError):
            return condition()

    return wait_until(evaluate_condition, timeout=60)


def test_outage_raises_unavailable_and_clients_reconnect(dedicated_redis, create_clients):
    clients = create_clients(dedicated_redis.url)
    clients.wait_for_round_trip(1)
    for token, (start_outage, end_outage) in enumerate(
        [(dedicated_redis.pause, dedicated_redis.resume), (dedicated_redis.kill, dedicated_redis.start)], 2
    ):
        start_outage()
        for call in (
            clients.writer.check_lists,
            clients.writer.check_lists,
            clients.reader.titles,
            clients.get_async,
        ):
            with pytest.raises(UnavailableError, match=f"{HOST}:{dedicated_redis.port}"):
                call("1")
        end_outage()
        clients.wait_for_round_trip(token)
    dedicated_redis.execute_command("SCRIPT FLUSH")
    assert write_token_lists(clients.writer, USER_IDS, 9) == []


def test_readers_succeed_on_first_call_after_restart(dedicated_redis, create_clients):
    clients = create_clients(dedicated_redis.url)
    clients.wait_for_round_trip(1)
    dedicated_redis.restart()
    assert clients.reader.get("1")["items"] == clients.get_async("1")["items"] == ["1"]


def test_redis_may_start_after_its_clients(start_server, create_clients):
    port = find_free_port()
    clients = create_clients(f"redis://{HOST}:{port}")
    for call in (clients.writer.check_lists, clients.reader.get, clients.get_async):
        with pytest.raises(UnavailableError):
            call("1")
    start_server(Redis, port=port)
    clients.wait_for_round_trip(1)


def test_full_redis_rejects_only_new_lists_and_titles(dedicated_redis, create_clients):
    clients = create_clients(dedicated_redis.url)
    writer, reader = clients.writer, clients.reader
    write_token_lists(writer, ["erased", "retained"], 1)
    writer.write_titles({"withdrawn": "Title"})
    dedicated_redis.execute_command("CONFIG SET maxmemory 1")

    rejections = writer.write_lists(["new", "retained", "newer"], [make_payload("i")] * 3, 2)
    assert rejections == dict.fromkeys(["new", "newer"], KeyOutcome.OUT_OF_MEMORY)
    assert reader.get("retained")["items"] == ["i"]
    assert writer.delete_lists(["erased"], 3) == []
    assert not writer.write_titles({"new": "Title", "withdrawn": None})
    assert (scan_user_ids(writer), reader.titles(["new", "withdrawn"])) == ({"retained"}, {})
    writer.write_status("one", b'{"pending_lists": 2}', 60, b'{"pending_lists": 2}')
    assert reader.replicas() == {"one": reader.status()} == {"one": {"pending_lists": 2}}
    assert not writer.detect_data_loss()
    assert writer.is_out_of_memory

    dedicated_redis.execute_command("CONFIG SET maxmemory 0")
    assert write_token_lists(writer, ["erased", "retained"], 2) == ["erased"]  # the deletion was fenced
    assert not writer.detect_data_loss()
    assert not writer.is_out_of_memory


def test_server_that_hides_its_cluster_but_rejects_cross_slot_commands(start_server, create_clients):
    server = start_server(Redis, settings={"cluster-enabled": "yes", "cluster-port": find_free_port()})
    server.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
    wait_until(lambda: "cluster_state:ok" in server.execute_command("CLUSTER INFO"))
    server.execute_command("ACL SETUSER default -cluster")
    clients = create_clients(server.url)

    async def get_concurrently():
        return await asyncio.gather(*map(clients.async_reader.get, USER_IDS))

    assert write_token_lists(clients.writer, USER_IDS, 5) == []
    assert [document["items"] for document in clients.runner.run(get_concurrently())] == [["5"]] * len(USER_IDS)
    assert create_clients(server.url).writer.delete_lists(USER_IDS[:2], 7) == []
    assert write_token_lists(clients.writer, USER_IDS, 6) == USER_IDS[:2]
    clients.writer.clear()
    assert clients.reader.get_client().dbsize() == 0


@pytest.mark.parametrize("fixture", ["dedicated_redis", "redis_cluster"])
def test_every_writer_detects_each_data_loss_once(request, fixture, create_clients):
    server = request.getfixturevalue(fixture)
    node = server if fixture == "dedicated_redis" else server.masters[2]
    writers = [create_clients(server.url).writer for _ in range(2)]
    for writer in writers:
        write_token_lists(writer, USER_IDS, 1)
    for cause_data_loss in (lambda: node.execute_command("FLUSHALL"), node.restart):
        cause_data_loss()
        for writer in writers:
            wait_until_available(writer.detect_data_loss)
            assert not writer.detect_data_loss()


def test_clients_survive_resharding(redis_cluster, create_clients):
    clients = create_clients(redis_cluster.url)
    writer = clients.writer
    clients.wait_for_round_trip(1)
    user = next(user for user in USER_IDS if key_slot(writer.keys.format_user_key(user).encode()) < 5000)
    writer.delete_lists([user], 2)
    clients.wait_for_round_trip(2)
    source, target = redis_cluster.masters[:2]
    source_id, target_id = (node.execute_command("CLUSTER MYID").split()[1] for node in (source, target))

    for slot in (key_slot(writer.keys.format_user_key(user).encode()), 0):  # the first slot holds the node's sentinel
        target.execute_command(f"CLUSTER SETSLOT {slot} IMPORTING {source_id}")
        source.execute_command(f"CLUSTER SETSLOT {slot} MIGRATING {target_id}")
        for key in source.execute_command(f"CLUSTER GETKEYSINSLOT {slot} 100").split()[2::2]:
            source.execute_command(f"MIGRATE {HOST} {target.port} {key} 0 5000")
            assert set(write_token_lists(writer, USER_IDS, 2)) <= {user}
            assert clients.reader.get(user)["items"] == clients.get_async(user)["items"] == ["2"]
            writer.detect_data_loss()
        for node in (target, source, redis_cluster.masters[2]):
            node.execute_command(f"CLUSTER SETSLOT {slot} NODE {target_id}")
        writer.detect_data_loss()
        assert write_token_lists(writer, USER_IDS, 2) == []

    clients.wait_for_round_trip(3)
    assert scan_user_ids(writer) == set(USER_IDS)
    writer.detect_data_loss()
    assert not writer.detect_data_loss()
    source.execute_command("FLUSHALL")
    assert writer.detect_data_loss()


def test_clients_survive_failover_of_the_node_in_the_url(replicated_redis_cluster, create_clients):
    clients = create_clients(replicated_redis_cluster.url)
    clients.wait_for_round_trip(1)
    replicated_redis_cluster.masters[0].kill()
    clients.wait_for_round_trip(2)
    assert clients.writer.detect_data_loss()
    assert scan_user_ids(clients.writer) == set(USER_IDS)


def test_clients_survive_planned_failover(replicated_redis_cluster, create_clients):
    clients = create_clients(replicated_redis_cluster.url)
    clients.wait_for_round_trip(1)
    replica = replicated_redis_cluster.replicas[1]
    replica.execute_command("CLUSTER FAILOVER")
    wait_until(lambda: "role:master" in replica.execute_command("INFO replication"))
    wait_until_available(clients.writer.detect_data_loss)
    clients.wait_for_round_trip(2)


def test_tls_with_password_from_url_environment_or_file(secure_redis, create_clients, tmp_path, monkeypatch):
    url_without_password = secure_redis.url.replace(f":{secure_redis.password}@", "")
    (tmp_path / "password").write_text(secure_redis.password + "\n")
    create_clients(secure_redis.url).wait_for_round_trip(1)
    create_clients(url_without_password, redis_password_file=tmp_path / "password").wait_for_round_trip(2)
    monkeypatch.setenv("THAWREC_REDIS_PASSWORD", secure_redis.password)
    create_clients(url_without_password).wait_for_round_trip(3)
    settings = RedisSettings(redis=secure_redis.url)
    assert secure_redis.password not in f"{settings!r} {settings.model_dump()}"
    with pytest.raises(UnavailableError, match="password") as error_info:
        Reader(url_without_password, password="hunter2").get("1")
    assert "hunter2" not in str(error_info.value)


def test_acl_user_needs_no_dangerous_commands(dedicated_redis, create_clients):
    with redis.Redis(HOST, dedicated_redis.port) as admin:
        admin.execute_command("ACL SETUSER app on >secret ~thawrec:* +@all -@dangerous -cluster")
    clients = create_clients(f"redis://app:secret@{HOST}:{dedicated_redis.port}")
    clients.wait_for_round_trip(1)
    dedicated_redis.execute_command("FLUSHALL")
    assert clients.writer.detect_data_loss()


@pytest.mark.parametrize(
    "url", ["hunter2:6379", "redis://:hunter2/x@127.0.0.1", "redis://app:12#hunter2@127.0.0.1", "redis://[hunter2"]
)
def test_invalid_url_is_rejected_without_quoting_it(url):
    with pytest.raises(ThawrecError, match="Redis URL") as error_info:
        Reader(url)
    assert "hunter2" not in str(error_info.value)
