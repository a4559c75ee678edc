"""Global test setup: a clean environment, bounds-checked kernels, seeded Hypothesis profiles and server fixtures."""

import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import polling

ROOT = Path(__file__).parent.parent

pytest_plugins = [
    "tests.support.kernel_cache",
    "tests.servers.shared_servers",
    "tests.servers.dedicated_servers",
    "tests.servers.selection",
]

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # must be set before numba is imported
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
for name in [name for name in os.environ if name.upper().startswith("THAWREC_")]:
    if not name.startswith("THAWREC_TEST_"):
        del os.environ[name]

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")


@pytest.fixture
def namespace():
    """A unique prefix for the test's topics, consumer group and Redis keys."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def public_data_directory():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def wait_until():
    return polling.wait_until
