import pytest
from kafka import KafkaAdminClient
from kafka.errors import UnknownTopicOrPartitionError

from thawrec.stream.kafka.clients import create_topics


@pytest.mark.apache_kafka("topic creation")
def test_create_topics_waits_for_the_metadata_of_a_concurrently_created_topic(settings, monkeypatch):
    topic = settings.get_topic("ratings")
    create_topics(settings, [topic])
    stale_responses = [[{"name": topic, "error_code": UnknownTopicOrPartitionError.errno}]] * 3
    describe_topics = KafkaAdminClient.describe_topics

    def describe_with_stale_metadata(admin, topics):
        return stale_responses.pop() if stale_responses else describe_topics(admin, topics)

    monkeypatch.setattr(KafkaAdminClient, "describe_topics", describe_with_stale_metadata)
    create_topics(settings, [topic])
    assert stale_responses == []
