from contextlib import ExitStack, closing

import pytest

from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.kafka.source import KafkaSource


@pytest.fixture
def settings(kafka, namespace):
    return KafkaSettings(kafka=kafka, namespace=namespace)


@pytest.fixture
def open_source():
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(closing(KafkaSource(*args, **options)))
