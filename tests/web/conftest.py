import uuid
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import require_program
from tests.web.serving import TOKEN, run_http_command
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.writer import RedisWriter


@pytest.fixture(scope="module")
def redis_options(redis_url):
    return {"redis": redis_url, "namespace": f"test-{uuid.uuid4().hex[:12]}"}


@pytest.fixture
def writer(redis_options):
    with closing(RedisWriter(RedisSettings(**redis_options))) as writer:
        yield writer
        writer.clear()


@pytest.fixture(scope="module")
def server_url(redis_options, tmp_path_factory):
    with run_http_command(tmp_path_factory.mktemp("server"), "serve", **redis_options) as url:
        yield url


@pytest.fixture(scope="module")
def token_server_url(redis_options, tmp_path_factory):
    with run_http_command(tmp_path_factory.mktemp("token-server"), "serve", token=TOKEN, **redis_options) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    executable_path = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, violates the Content-Security-Policy, or requests an external URL."""
    errors = []
    with browser.new_context(viewport={"width": 1366, "height": 800}, timezone_id="UTC") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url))
        yield page
    assert not errors
