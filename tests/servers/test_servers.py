"""The server fixtures behave as the other tests assume."""

import pytest
import redis
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError


def send_record(bootstrap, topic, value, **options):
    producer = KafkaProducer(bootstrap_servers=bootstrap, **options)
    try:
        return producer.send(topic, value, partition=0).get(timeout=120)
    finally:
        producer.close(timeout=5)


def read_records(bootstrap, topic, count, **options):
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, consumer_timeout_ms=120_000, **options)
    consumer.assign([TopicPartition(topic, 0)])
    consumer.seek(TopicPartition(topic, 0), 0)
    values = [next(consumer).value for _ in range(count)]
    consumer.close()
    return values


def test_shared_servers_respond(kafka, redis_url, namespace):
    send_record(kafka, namespace, b"hello")
    assert read_records(kafka, namespace, 1) == [b"hello"]
    assert redis.from_url(redis_url).ping()


@pytest.mark.apache_kafka("transactions")
def test_aborted_transaction_is_hidden(kafka, namespace):
    producer = KafkaProducer(bootstrap_servers=kafka, transactional_id=namespace)
    producer.init_transactions()
    for value, end_transaction in [
        (b"aborted", producer.abort_transaction),
        (b"committed", producer.commit_transaction),
    ]:
        producer.begin_transaction()
        producer.send(namespace, value, partition=0).get(timeout=120)
        end_transaction()
    producer.close()
    assert read_records(kafka, namespace, 1, isolation_level="read_committed") == [b"committed"]


def test_kafka_restarts_with_or_without_data(dedicated_kafka):
    send_record(dedicated_kafka.bootstrap, "topic", b"first")
    dedicated_kafka.restart()
    assert send_record(dedicated_kafka.bootstrap, "topic", b"second").offset == 1
    dedicated_kafka.restart(keep_data=False)
    assert send_record(dedicated_kafka.bootstrap, "topic", b"third").offset == 0


def test_kafka_cluster_survives_leader_failure(kafka_cluster):
    send_record(kafka_cluster.bootstrap, "topic", b"before")
    kafka_cluster.find_leader("topic").kill()
    send_record(kafka_cluster.bootstrap, "topic", b"after")
    assert read_records(kafka_cluster.bootstrap, "topic", 2) == [b"before", b"after"]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_secure_kafka_authenticates_superuser(secure_kafka, mechanism):
    assert (
        send_record(secure_kafka.bootstrap, mechanism, b"in", **secure_kafka.get_client_options(mechanism)).offset == 0
    )


def test_secure_kafka_limited_user_can_write_but_not_create_topics(secure_kafka):
    limited = secure_kafka.get_client_options(username=secure_kafka.limited_username)
    secure_kafka.run_tool("topics", "--create", "--topic", "existing")
    assert send_record(secure_kafka.bootstrap, "existing", b"in", **limited).offset == 0
    with pytest.raises(KafkaError):
        send_record(secure_kafka.bootstrap, "missing", b"out", max_block_ms=2000, **limited)


def test_redis_restarts_with_or_without_data(dedicated_redis):
    client = redis.Redis(port=dedicated_redis.port, host="127.0.0.1")
    client.set("key", "kept")
    dedicated_redis.kill()
    dedicated_redis.start()
    assert client.get("key") == b"kept"
    dedicated_redis.restart(keep_data=False)
    assert client.get("key") is None


def test_secure_redis_requires_password(secure_redis):
    assert redis.from_url(secure_redis.url).ping()
    with pytest.raises(redis.AuthenticationError):
        redis.from_url(secure_redis.url.replace(secure_redis.password, "wrong")).ping()


def test_redis_cluster_fails_over_to_replica(replicated_redis_cluster, wait_until):
    cluster = replicated_redis_cluster
    assert redis.RedisCluster.from_url(cluster.url).set("key", "value")
    cluster.masters[1].kill()
    wait_until(lambda: "role:master" in cluster.replicas[1].execute_command("INFO replication"), "a failover")
