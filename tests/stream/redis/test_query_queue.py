import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import orjson
import pytest
import redis

from tests.servers import wait_until
from thawrec.stream.queries.list_request import ListRequest
from thawrec.stream.redis import query_queue
from thawrec.stream.redis.async_reader import AsyncReader
from thawrec.stream.redis.query_queue import OutgoingEntry, UnansweredQueryError
from thawrec.stream.redis.query_receiver import QueryReceiver
from thawrec.stream.redis.settings import RedisSettings


@contextmanager
def run_echo_consumer(settings):
    """Answer each request with a list of its user id."""
    stopped, receiver = Event(), QueryReceiver(settings)
    receiver.exchange_entries({}, 0)

    def answer_queries():
        replies = {}
        while not stopped.is_set():
            replies = {
                entry.reply_id: orjson.dumps([{"items": [request.key]} for request in entry.requests])
                for entry in receiver.exchange_entries(replies, 32)
            }

    with closing(receiver), ThreadPoolExecutor(1) as executor:
        future = executor.submit(answer_queries)
        try:
            yield
        finally:
            stopped.set()
            future.result()


def assert_each_query_gets_its_own_answer(settings):
    user_ids = [f'user "{index}" {{x}}' for index in range(100)]

    async def send_queries():
        reader = AsyncReader(**settings.get_redis_options())
        pages = await asyncio.gather(*(reader.get(user_id, filter=["a:b"]) for user_id in user_ids))
        await reader.close()
        return [item for page in pages for item in page["items"]]

    with run_echo_consumer(settings), run_echo_consumer(settings), settings.create_reader() as reader:
        assert reader.get("zoe", seed=[1])["items"] == ["zoe"]
        assert asyncio.run(send_queries()) == user_ids


def test_queries_work_in_a_cluster(redis_cluster):
    assert_each_query_gets_its_own_answer(RedisSettings(redis=redis_cluster.url))


def test_queries_work_under_the_documented_acl_and_at_maxmemory(dedicated_redis):
    dedicated_redis.execute_command("ACL SETUSER app on >secret ~thawrec:* +@all -@dangerous")
    dedicated_redis.execute_command("CONFIG SET maxmemory 1")
    assert_each_query_gets_its_own_answer(RedisSettings(redis=dedicated_redis.url.replace("//", "//app:secret@")))


def test_an_unanswered_query_and_an_unread_reply_leave_no_key(redis_url, namespace):
    settings = RedisSettings(redis=redis_url, namespace=namespace)
    with settings.create_reader() as reader, closing(QueryReceiver(settings)) as receiver:
        with pytest.raises(UnansweredQueryError):
            reader.get("zoe", filter=["a:b"])
        assert receiver.exchange_entries({"unread": b"[]"}, 1) == []
        wait_until(lambda: not reader.get_client().keys(f"{namespace}:*"), "the keys to expire")


def test_the_queue_is_bounded_in_length_and_age(redis_url, namespace):
    settings = RedisSettings(redis=redis_url, namespace=namespace)
    keys = settings.create_reader().keys
    entry = OutgoingEntry.from_requests(keys, [ListRequest("user", "zoe")])
    with redis.from_url(redis_url) as client:
        transaction = client.pipeline().rpush(keys.query_queue, b"1 1 expired []")
        for _ in range(query_queue.MAX_QUEUE_LENGTH + 1):
            transaction.eval(*entry.eval_arguments)
        _, *results = transaction.execute()
    assert results == [1] * query_queue.MAX_QUEUE_LENGTH + [0]
