"""A Kafka-to-Redis echo with no model and no ranking. Arguments: KAFKA REDIS_URL KEY_PREFIX TOPIC..."""

import sys

import orjson
import redis

from .kafka_consumer import create_consumer


def main(bootstrap: str, redis_url: str, key_prefix: str, *topics: str) -> None:
    consumer, client = create_consumer(bootstrap, topics), redis.Redis.from_url(redis_url)
    consumer.poll(timeout_ms=1000)
    print("ready", flush=True)
    while True:
        record_lists = consumer.poll(timeout_ms=1000).values()
        events = [orjson.loads(record.value) for records in record_lists for record in records]
        if events:
            client.mset({key_prefix + event["user"]: b'{"as_of":%f}' % (event.get("ts", 0) / 1000) for event in events})


if __name__ == "__main__":
    main(*sys.argv[1:])
