"""The dashboard, in headless Chromium."""

import json
import re
import time
from contextlib import closing
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.redis_lists import make_payload
from tests.web.pages import assert_no_horizontal_overflow, write_status
from tests.web.serving import TOKEN, run_http_command
from thawrec.producers.synthetic.catalog import GENRES
from thawrec.stream.redis.settings import RedisSettings
from thawrec.stream.redis.writer import RedisWriter

MARKUP = "<img src=x onerror=alert(1)>" + "W" * 200
PHONE_VIEWPORT = {"width": 360, "height": 640}
OVERVIEW_URL = re.compile("/overview$")


def write_dashboard(writer, **overrides):
    writer.write_dashboard(
        json.dumps({"points": [], "rebuilds": [], "clusters": [], "weights": {}} | overrides).encode()
    )


def look_up_user(page, user_id):
    page.get_by_label("User ID").fill(user_id)
    page.get_by_role("button", name="Look up").click()


def submit_token(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Open").click()


def is_own_list(document):
    return bool(document.get("items")) and not document["fallback"]


def test_the_live_demo_fills_every_panel(page, tmp_path, wait_until):
    with run_http_command(tmp_path, "demo", "--serve") as url:
        page.goto(url)
        expect(page.locator("#state")).to_have_text("serving")
        expect(page.locator("#generated")).to_be_visible()
        selectors = "#chart .rebuild", "#clusters li", "#replicas td", "#rejections code", "#weights td", "#list li"
        for selector in selectors:
            expect(page.locator(selector).first).to_be_visible()
        expect(page.locator("#last-rebuild")).to_have_text(re.compile(r"Last rebuild: .*\d\d:\d\d:\d\d \(.*At event"))
        event_count = page.locator(".tile .note").first
        expect(event_count).not_to_have_text(event_count.inner_text())
        look_up_user(page, "u0")
        expect(page.locator("#list-caption")).to_contain_text("For u0")
        first_item = page.locator("#list li").first.inner_text()
        assert any(noun in first_item for genre in GENRES for noun in genre.nouns.split())
        for path in (
            "/lists/category:fiction",
            "/items/i0/similar",
            "/users/u0/recommendations?filter=category:fiction",
        ):
            wait_until(lambda path=path: is_own_list(page.request.get(url + path).json()), path, timeout=120)
        assert_no_horizontal_overflow(page)
    expect(page.locator("#notices")).to_have_text("The web server is unreachable.")


def test_ids_and_titles_are_not_parsed_as_markup(page, server_url, writer):
    write_status(writer, problems={"rebuild": MARKUP})
    cluster = {"size": 3, "items": [{"item": MARKUP, "title": None, "consensus": 4.5, "likes": 2}]}
    write_dashboard(writer, clusters=[cluster])
    writer.write_lists([MARKUP, ".."], [make_payload("i1", "constructor"), make_payload("dots")], 1)
    writer.write_titles({"i1": MARKUP})
    page.goto(server_url)
    look_up_user(page, MARKUP)
    expect(page.locator("#list bdi")).to_have_text([MARKUP, "constructor"])
    expect(page.locator("#list .reason")).to_have_text(["r-i1", "r-constructor"])
    for selector in ("#list-caption", "#clusters", "#notices"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 1  # the logo
    assert_no_horizontal_overflow(page)
    look_up_user(page, "..")
    expect(page.locator("#list bdi")).to_have_text(["dots"])


def test_a_missing_or_stale_status_is_not_shown_as_serving(page, server_url, writer):
    page.goto(server_url)
    expect(page.locator("#state")).to_have_text("no service")
    write_status(writer, at=time.time() - 600)
    expect(page.locator("#state")).to_have_text("silent")
    expect(page.locator("#replicas .pill")).to_have_text("silent")
    expect(page.locator("#notices")).to_contain_text("These figures are stale")


def test_the_time_and_cause_of_the_last_rebuild_are_visible(page, server_url, writer):
    write_status(writer)
    page.goto(server_url)
    expect(page.get_by_text("No rebuild yet.")).to_be_visible()
    rebuild = {"events": 10, "cause": "threshold", "diff_before": 9, "threshold": 8, "diff_after": 2}
    write_dashboard(writer, rebuilds=[rebuild, rebuild | {"events": 1200, "cause": "drift"}], rebuilt_at=1_700_000_000)
    expected_text = r"Last rebuild: Nov 14, 2023.* 22:13:20 \(.* days ago\)\. At event 1,200, the running error rose"
    expect(page.get_by_text(re.compile(expected_text))).to_be_visible()


@pytest.mark.parametrize(
    ("overrides", "expected_notice"),
    [
        ({"events": 1000, "rejected": 900_000}, "99.9% of all events were rejected"),
        ({"lag": 4_200_000}, "The lag is 4,200,000 records"),
        ({"problems": {"checkpoint": "disk full"}}, "Problem with checkpoint: disk full"),
    ],
)
def test_a_service_with_warnings_is_shown_as_degraded(page, server_url, writer, overrides, expected_notice):
    write_status(writer, **overrides)
    page.goto(server_url)
    states = page.locator("#state, #replicas .pill")
    expect(states).to_have_text(["degraded", "degraded"])
    expect(states).to_have_class(["pill warning", "pill warning"])
    expect(page.locator("#notices")).to_contain_text(expected_notice)
    write_status(writer, events=1000, rejected=3, lag=50)
    expect(states).to_have_class(["pill success", "pill success"])
    expect(page.locator("#notices")).to_be_empty()


def test_during_an_outage_replicas_are_unknown_and_the_list_ages(page, dedicated_redis, tmp_path):
    with run_http_command(tmp_path, "serve", redis=dedicated_redis.url) as url:
        with closing(RedisWriter(RedisSettings(redis=dedicated_redis.url))) as writer:
            write_status(writer)
            payload = json.loads(make_payload("i1")) | {"at": time.time() + 600}
            writer.write_lists(["zoe"], [json.dumps(payload).encode()], 1)
        page.goto(f"{url}/#user=zoe")
        caption = page.locator("#list-caption")
        expect(caption).to_have_text("For zoe, written just now")
        dedicated_redis.stop()
        expect(page.locator("#notices")).to_have_text("The web server returned HTTP 503: Redis is unavailable.")
        expect(page.locator("#replicas .pill")).to_have_text("unknown")
        page.clock.set_system_time(time.time() + 600 + 5 * 3600)
        expect(caption).to_contain_text("For zoe, written 5 h ago")
        expect(caption).to_contain_text("The refresh failed.")

        look_up_user(page, "fred")
        expect(caption).to_have_text("The lookup failed. The web server returned HTTP 503: Redis is unavailable.")
        expect(page.locator("#list li")).to_have_count(0)


def test_a_failed_lookup_clears_the_list_and_leaves_the_other_panels_current(page, server_url, writer):
    write_status(writer)
    writer.write_lists(["zoe"], [make_payload("i1")], 1)
    page.goto(f"{server_url}/#user=zoe")
    expect(page.locator("#list bdi")).to_have_text(["i1"])
    look_up_user(page, "u" * 70_000)  # exceeds the URL limit
    expect(page.locator("#list-caption")).to_contain_text("The lookup failed. The web server returned HTTP 400")
    expect(page.locator("#list li")).to_have_count(0)
    expect(page.locator("#state")).to_have_text("serving")


@pytest.mark.parametrize(
    ("response", "expected_notice"),
    [
        ({"status": 403, "json": {"detail": "wrong host"}}, "The web server returned HTTP 403: wrong host."),
        ({"status": 502, "body": "<h1>proxy</h1>"}, "The web server returned HTTP 502: Bad Gateway."),
        ({"status": 200, "body": "<h1>login</h1>"}, "The web server returned HTTP 200: the body is not JSON."),
    ],
)
def test_an_http_error_is_named(page, server_url, response, expected_notice):
    page.route(OVERVIEW_URL, lambda route: route.fulfill(**response))
    page.goto(server_url)
    expect(page.locator("#notices")).to_have_text(expected_notice)


def test_a_rejected_token_keeps_the_focus_and_an_accepted_one_is_stored(page, token_server_url, writer):
    write_status(writer, ratings=1234)
    page.goto(token_server_url)
    submit_token(page, "wrong")
    expect(page.locator("#token-error")).to_have_text("That token was rejected.")
    expect(page.get_by_label("Token")).to_be_focused()
    submit_token(page, TOKEN)
    expect(page.locator("main")).to_be_visible()
    expect(page.locator("#sign-in")).to_be_hidden()
    page.reload()
    expect(page.locator("#counts")).to_contain_text("1,234 ratings")


def test_a_non_ascii_token_from_the_docs_page_leads_to_the_sign_in_form(page, token_server_url, writer):
    write_status(writer)
    page.goto(f"{token_server_url}/docs")
    page.get_by_placeholder("Token").fill("test–token")
    expect(page.locator("#token-error")).to_contain_text("printable ASCII")
    page.get_by_role("link", name="Dashboard").click()
    expect(page.locator("#sign-in #token-error")).to_contain_text("printable ASCII")
    submit_token(page, TOKEN)
    expect(page.locator("#state")).to_have_text("serving")


def test_whitespace_is_trimmed_unless_the_exact_id_has_a_list(page, server_url, writer):
    write_status(writer)
    writer.write_lists(["u42", "u7", "u7 "], [make_payload("trimmed"), make_payload("other"), make_payload("exact")], 1)
    page.goto(server_url)
    for user_id, expected_item in ("u42 ", "trimmed"), ("u7 ", "exact"):
        look_up_user(page, user_id)
        expect(page.locator("#list bdi")).to_have_text([expected_item])


def test_a_new_lookup_resets_the_scroll_position_and_a_refresh_does_not(page, server_url, writer):
    item_ids = [f"i{index}" for index in range(50)]
    write_status(writer)
    writer.write_lists(["zoe", "fred"], [make_payload(*item_ids)] * 2, 1)
    page.goto(f"{server_url}/#user=zoe")
    scroller = page.locator("#list-scroller")
    expect(page.locator("#list li")).to_have_count(50)
    scroller.evaluate("element => element.scrollTop = 300")
    writer.write_lists(["zoe"], [make_payload(*item_ids, "last")], 2)
    expect(page.locator("#list li")).to_have_count(51)
    expect(scroller).to_have_js_property("scrollTop", 300)
    look_up_user(page, "fred")
    expect(page.locator("#list-caption")).to_contain_text("For fred")
    expect(scroller).to_have_js_property("scrollTop", 0)


@pytest.mark.parametrize(
    ("selector", "expected_text"),
    [("#replicas td", "one"), ("#list li:last-child bdi", "i3"), ("#counts span:nth-child(2)", "1,000 ratings")],
)
def test_a_refresh_preserves_the_text_selection(page, server_url, writer, selector, expected_text):
    write_status(writer, ratings=999)
    writer.write_default(make_payload("i1", "i2", "i3"), 1)
    page.goto(server_url)
    page.locator(selector).first.evaluate(
        "({firstChild: text}) => getSelection().setBaseAndExtent(text, 0, text, text.length)"
    )
    writer.write_default(make_payload("i0", "i4", "i2", "i3"), 2)
    write_status(writer, ratings=1000, lag=7)
    expect(page.locator("#replicas td").nth(3)).to_have_text("7")
    expect(page.locator("#list bdi")).to_have_text(["i0", "i4", "i2", "i3"])
    assert page.evaluate("getSelection().toString()") == expected_text


def test_a_reordered_list_is_rendered_in_its_new_order(page, server_url, writer):
    write_status(writer)
    page.goto(server_url)
    for fencing_token, item_ids in enumerate(["abcd", "dabc", "bxd", "db"], 1):
        writer.write_default(make_payload(*item_ids), fencing_token)
        expect(page.locator("#list .reason")).to_have_text([f"r-{item_id}" for item_id in item_ids])


def test_on_a_phone_a_user_link_scrolls_to_the_list(page, server_url, writer):
    write_status(writer)
    writer.write_lists(["u42"], [make_payload("i1")], 1)
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{server_url}/#user=u42")
    expect(page.locator("#list li")).to_be_in_viewport(ratio=1)


def test_table_headings_do_not_overlap_at_any_width(page, server_url, writer):
    segments = "new", "new, linked", "cold", "cold, linked", "warm", "warm, linked"
    write_status(writer)
    write_dashboard(
        writer, weights={segment: {f"feature {index}": -0.25 for index in range(26)} for segment in segments}
    )
    page.goto(server_url)
    expect(page.locator("#weights td").first).to_be_visible()
    get_text_bounds = """headings => headings.map(heading => {
        const range = new Range();
        range.selectNodeContents(heading);
        const {left, right} = range.getBoundingClientRect();
        return [left, right];
    })"""
    for width in (320, 360, 390, 441, 768, 880, 1366):
        page.set_viewport_size({"width": width, "height": 640})
        for header_row in page.locator("thead tr:visible").all():
            bounds = header_row.locator("th").evaluate_all(get_text_bounds)
            assert min(left - right for (_, right), (left, _) in pairwise(bounds)) >= 4, width
