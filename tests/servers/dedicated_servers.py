"""Servers dedicated to one test, which may stop, kill, pause and restart them. They are killed at teardown."""

from contextlib import ExitStack, contextmanager

import pytest

from scripts.stack import Kafka, Redis, RedisCluster
from tests.servers.requirements import run_server
from tests.servers.secure_servers import SecureKafka, SecureRedis

PERSISTENCE_SETTINGS = {"appendonly": "yes", "appendfsync": "no"}  # data survives SIGKILL


@contextmanager
def _manage_servers(tmp_path_factory):
    def start_server(server_class, **options):
        return stack.enter_context(run_server(server_class(tmp_path_factory.mktemp("server"), **options)))

    with ExitStack() as stack:
        yield start_server


@pytest.fixture
def start_server(allow_servers, tmp_path_factory):
    """A function that starts a server in a new directory: `start_server(Kafka, settings=...)`."""
    with _manage_servers(tmp_path_factory) as start_server:
        yield start_server


@pytest.fixture(scope="module")
def start_module_server(allow_servers, tmp_path_factory):
    """Like `start_server`, for module-scoped fixtures."""
    with _manage_servers(tmp_path_factory) as start_server:
        yield start_server


@pytest.fixture
def dedicated_kafka(start_server):
    return start_server(Kafka)


@pytest.fixture
def kafka_cluster(start_server):
    return start_server(Kafka, broker_count=3)


@pytest.fixture
def dedicated_redis(start_server):
    return start_server(Redis, settings=PERSISTENCE_SETTINGS)


@pytest.fixture
def redis_cluster(start_server):
    return start_server(RedisCluster, settings=PERSISTENCE_SETTINGS)


@pytest.fixture
def replicated_redis_cluster(start_server):
    return start_server(RedisCluster, replicas_per_master=1, settings=PERSISTENCE_SETTINGS)


@pytest.fixture
def secure_redis(start_server):
    return start_server(SecureRedis)


@pytest.fixture(scope="module")
def secure_kafka(start_module_server):
    return start_module_server(SecureKafka)
