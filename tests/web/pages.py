"""Helpers for the browser tests."""

import json
import time

from tests.web.statuses import make_status


def write_status(writer, **overrides):
    """By default the status is dated ahead, so that it does not become stale during a test."""
    payload = json.dumps(make_status(**{"at": time.time() + 600} | overrides)).encode()
    writer.write_status("one", payload, 600, payload)


def assert_no_horizontal_overflow(page):
    for width in (1366, 768, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
