"""The /docs page, in headless Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.redis_lists import make_payload
from tests.web.pages import assert_no_horizontal_overflow
from tests.web.serving import TOKEN


@pytest.fixture
def route_form(page, token_server_url):
    """The form of the route with the ID in the path, after the token was entered. The URL has a trailing slash."""
    page.goto(f"{token_server_url}/docs/")
    page.get_by_placeholder("Token").fill(TOKEN)
    return page.locator("form", has_text="/users/{user}/recommendations")


def submit_form(form, **values):
    for name, value in values.items():
        form.get_by_label(name, exact=True).fill(value)
    form.get_by_role("button", name="Try it").click()
    return form.locator("pre")


def test_the_id_is_encoded_once_and_exclude_allows_spaces(page, route_form, writer):
    writer.write_lists(["a/b"], [make_payload("i1", "i2", "i7")], 1)
    assert "percent-encoded" not in route_form.inner_text()  # a user who follows that would encode the ID twice
    output = submit_form(route_form, user="a/b", exclude="i1, i7")
    expect(output).to_contain_text("200 OK")
    request, body = output.inner_text().split("\n\n")
    assert request.startswith("GET /users/a%2Fb/recommendations?")
    assert json.loads(body)["items"] == ["i2"]
    assert_no_horizontal_overflow(page)


def test_an_empty_or_dot_id_is_not_sent(route_form):
    expect(submit_form(route_form, user="")).to_be_empty()
    assert route_form.get_by_label("user").evaluate("input => input.validity.valueMissing")
    expect(submit_form(route_form, user="..")).to_contain_text("Use the route that has the ID in the query")


def test_failures_are_described_without_exception_names(page, route_form):
    expect(submit_form(route_form, user="zoe", k="1" * 70_000)).to_contain_text("400 Bad Request")  # not JSON
    page.get_by_placeholder("Token").fill("test–token")
    expect(submit_form(route_form, k="")).to_contain_text("401 Unauthorized")
    page.context.set_offline(True)
    expect(submit_form(route_form)).to_have_text("The web server is unreachable.")


def test_the_token_is_shared_with_the_dashboard(page, route_form):
    page.get_by_role("link", name="Dashboard").click()
    expect(page.locator("#state")).to_have_text("no service")
