"""librdkafka's mock cluster, the fallback when Apache Kafka is unavailable."""

from contextlib import contextmanager

import pytest

API_VERSION = (2, 1)  # kafka-python cannot negotiate a version with the mock


@contextmanager
def run_mock_cluster():
    import confluent_kafka
    from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

    cluster_owner = confluent_kafka.Producer({"test.mock.num.brokers": 1})
    (broker,) = cluster_owner.list_topics(timeout=60).brokers.values()
    with pytest.MonkeyPatch.context() as patch:
        for client in (KafkaAdminClient, KafkaConsumer, KafkaProducer):
            patch.setitem(client.DEFAULT_CONFIG, "api_version", API_VERSION)
        yield f"{broker.host}:{broker.port}"
    cluster_owner.close()
