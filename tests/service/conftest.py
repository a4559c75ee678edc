from contextlib import ExitStack, closing

import pytest

from tests.service.deployment import Deployment
from tests.service.limited_disk import create_limited_disk


@pytest.fixture
def create_deployment(namespace, tmp_path):
    """A function that creates a `Deployment` on the given servers. Its processes are killed at teardown."""

    def create_deployment(kafka, redis_url, redis_client=None):
        return stack.enter_context(closing(Deployment(kafka, redis_url, namespace, tmp_path, redis_client)))

    with ExitStack() as stack:
        yield create_deployment


@pytest.fixture
def service(create_deployment, kafka, redis_url):
    return create_deployment(kafka, redis_url)


@pytest.fixture
def limited_disk(tmp_path):
    with create_limited_disk(tmp_path / "disk") as disk:
        yield disk
