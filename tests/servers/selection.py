"""A pytest plugin that classifies tests by their fixtures: `--unit` selects those that need no server."""

import re

import pytest

from tests.servers.requirements import IS_CI

SERVER_FIXTURES = {"kafka", "redis_url", "start_server", "start_module_server"}
"""Every other server fixture depends on one of these."""
FORBIDDEN_SKIP_REASON = re.compile("kafka|redis|java|browser|chromium|playwright|node|compose", re.IGNORECASE)


def needs_server(item):
    return not SERVER_FIXTURES.isdisjoint(item.fixturenames)


def pytest_addoption(parser):
    parser.addoption("--unit", action="store_true", help="run only the tests that need neither Kafka nor Redis")


def pytest_collection_modifyitems(config, items):
    if config.getoption("unit"):
        config.hook.pytest_deselected(items=list(filter(needs_server, items)))
        items[:] = [item for item in items if not needs_server(item)]


@pytest.fixture(scope="session")
def allow_servers(pytestconfig):
    """A dependency of `SERVER_FIXTURES`. It covers `request.getfixturevalue`, which collection cannot see."""
    if pytestconfig.getoption("unit"):
        pytest.skip("--unit excludes tests that need a server")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _fail_forbidden_skip((yield), needs_server(item))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_forbidden_skip((yield), is_server_test=False)


def _fail_forbidden_skip(report, is_server_test):
    """In CI, turn a skip into a failure if the test needs a server or the reason matches `FORBIDDEN_SKIP_REASON`."""
    if IS_CI and report.skipped and isinstance(report.longrepr, tuple):
        *_, reason = report.longrepr
        if is_server_test or FORBIDDEN_SKIP_REASON.search(reason):
            report.outcome, report.longrepr = "failed", f"{reason} (this test must not be skipped in CI)"
    return report
