"""The Kafka and Redis that all tests share. Tests are isolated by `namespace`, and must never stop or flush them."""

import os
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from scripts.stack import Kafka, ProgramUnavailableError, Redis, programs
from tests.servers.mock_kafka import API_VERSION, run_mock_cluster
from tests.servers.requirements import IS_CI, run_server, skip_or_fail
from tests.support.kernel_cache import is_xdist_controller


@cache
def get_local_kafka_error():
    try:
        programs.find_java()
        programs.get_kafka_classpath()
    except ProgramUnavailableError as error:
        return str(error)
    return None


def is_mock_cluster():
    return not os.environ.get("THAWREC_TEST_KAFKA") and get_local_kafka_error() is not None


@pytest.hookimpl(tryfirst=True)  # before xdist starts the workers, which inherit the environment
def pytest_sessionstart(session):
    """Start one Kafka and one Redis for all xdist workers. The fixtures handle a server that is unavailable."""
    config = session.config
    if not is_xdist_controller(config) or config.getoption("unit"):
        return
    stack = ExitStack()
    config.add_cleanup(stack.close)
    directory = Path(stack.enter_context(TemporaryDirectory(prefix="thawrec-test-")))
    if not os.environ.get("THAWREC_TEST_KAFKA") and not get_local_kafka_error():
        os.environ["THAWREC_TEST_KAFKA"] = stack.enter_context(Kafka(directory / "kafka")).bootstrap
    if not os.environ.get("THAWREC_TEST_REDIS"):
        with suppress(ProgramUnavailableError):
            os.environ["THAWREC_TEST_REDIS"] = stack.enter_context(Redis(directory / "redis")).url


@pytest.fixture(scope="session")
def kafka(allow_servers, tmp_path_factory):
    """A bootstrap address."""
    if address := os.environ.get("THAWREC_TEST_KAFKA"):
        yield address
    elif not get_local_kafka_error():
        with Kafka(tmp_path_factory.mktemp("kafka")) as cluster:
            yield cluster.bootstrap
    elif IS_CI:
        skip_or_fail(get_local_kafka_error())
    else:
        with run_mock_cluster() as bootstrap:
            yield bootstrap


@pytest.fixture(scope="session")
def redis_url(allow_servers, tmp_path_factory):
    if address := os.environ.get("THAWREC_TEST_REDIS"):
        yield address
    else:
        with run_server(Redis(tmp_path_factory.mktemp("redis"))) as server:
            yield server.url


@pytest.fixture(autouse=True)
def _mock_cluster_api_version(request):
    if "kafka" in request.fixturenames and is_mock_cluster():
        version = ".".join(map(str, API_VERSION))
        request.getfixturevalue("monkeypatch").setenv("THAWREC_KAFKA_OPTION", f"api_version={version}")


def pytest_runtest_setup(item):
    marker = item.get_closest_marker("apache_kafka")
    if marker and is_mock_cluster():
        skip_or_fail(f"needs Apache Kafka, since the mock cluster lacks {marker.args[0]}")


def pytest_terminal_summary(terminalreporter):
    if get_local_kafka_error.cache_info().currsize and (reason := get_local_kafka_error()) and not IS_CI:
        terminalreporter.section("Apache Kafka was NOT tested", yellow=True, bold=True)
        terminalreporter.line(f"{reason}\nTests that support it ran on librdkafka's mock cluster.")
