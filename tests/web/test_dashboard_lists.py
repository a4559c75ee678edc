"""The dashboard's lists, filter, reasons and quality panels, in headless Chromium."""

import json
import re
from contextlib import closing

from playwright.sync_api import expect

from tests.service.deployment import Deployment
from tests.service.event_generators import generate_genre_ratings
from tests.service.test_queries import CATALOG
from tests.support.redis_lists import make_payload
from tests.web.pages import assert_no_horizontal_overflow, write_status
from tests.web.serving import run_http_command
from thawrec.models.ranking.reasons import REASON_CODES


def test_every_reason_code_is_explained_and_a_cause_has_its_title(page, server_url, writer):
    write_status(writer)
    fields = {"reasons": REASON_CODES, "because": ["liked"] + [None] * (len(REASON_CODES) - 1)}
    writer.write_lists(["zoe"], [json.dumps(json.loads(make_payload(*REASON_CODES)) | fields).encode()], 1)
    writer.write_titles({"liked": "<b>Up</b>"})
    page.goto(f"{server_url}/#user=zoe")
    expect(page.locator("#list .note")).to_have_text(["because you liked <b>Up</b>"])
    assert page.locator("#reasons dt").all_inner_texts() == sorted(REASON_CODES)
    assert all(page.locator("#reasons dd").all_inner_texts())


def test_a_consumer_fills_the_lists_and_the_experiment(page, kafka, redis_url, namespace, tmp_path):
    def look_up_list(kind, key="", terms=""):
        page.get_by_label("List", exact=True).select_option(kind)
        if key:
            page.locator("#list-key").fill(key)
        page.get_by_label("Filter").fill(terms)
        page.get_by_label("Filter").press("Enter")

    with (
        closing(Deployment(kafka, redis_url, namespace, tmp_path)) as service,
        run_http_command(tmp_path, "serve", redis=redis_url, namespace=namespace) as url,
    ):
        service.send_events("items", CATALOG, per_record=100)
        service.send_events("ratings", generate_genre_ratings(), per_record=1000)
        replica = service.fork_replica("--experiment", "tosocial=50,popularity=50")
        page.goto(url)
        caption = page.locator("#list-caption")
        expect(page.locator("#variants td:first-child")).to_have_text(["tosocial (control)", "popularity"])
        expect(page.locator("#segments td:first-child")).to_have_text(["all", "new", "cold", "warm"])
        for kind, key, expected in (
            ("item", "jazz-1", "Similar to"),
            ("category", "jazz", "In jazz"),
            ("new", "", "New"),
        ):
            look_up_list(kind, key)
            expect(caption).to_contain_text(expected)
        look_up_list("popular", terms="category:punk; -parity:0")
        expect(page.locator("#list bdi").first).to_have_text(re.compile(r"punk-\d*[13579]$"))
        assert_no_horizontal_overflow(page)
        look_up_list("popular", terms="punk")
        expect(caption).to_contain_text("HTTP 422: filter: ")
        replica.stop()
        look_up_list("trending", terms="category:punk")
        expect(caption).to_contain_text("HTTP 503: no consumer answered")
        page.goto(f"{url}/docs")
        form = page.locator("form", has_text="/lists/{name}")
        form.get_by_label("name", exact=True).fill("category:jazz")
        form.get_by_role("button", name="Try it").click()
        expect(form.locator("pre")).to_contain_text('"jazz-')
        form.get_by_label("filter", exact=True).fill("punk")
        form.get_by_role("button", name="Try it").click()
        expect(form.locator("pre")).to_contain_text("filter=punk\n422")


def test_a_variant_shows_its_interval_and_its_difference(page, server_url, writer):
    control = dict.fromkeys(["ndcg", "click_through_rate", "conversion_rate"])
    control |= {"users": 900, "hit_rate": 0.2, "intervals": {"hit_rate": [0.18, 0.22]}, "differences": {}}
    variant = control | {"differences": {"hit_rate": {"estimate": -0.1, "interval": [-0.15, -0.05]}}}
    write_status(writer)
    overview = page.request.get(f"{server_url}/overview").json()
    overview["status"]["experiment"] = {"control": "blend", "winner": "blend", "confidence": 0.95}
    overview["status"]["variants"] = {"blend": control, "popularity": variant}
    page.route("**/overview", lambda route: route.fulfill(json=overview))
    page.goto(server_url)
    expect(page.locator("#experiment-note")).to_contain_text("The winner is blend. 95% intervals")
    expect(page.locator("#variants tr").last).to_contain_text("20.0% (18.0% to 22.0%)difference -15.0% to -5.0%")
