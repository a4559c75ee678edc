import time

import pytest


def wait_until(condition, description="a condition", *, timeout=120.0, interval=0.05):
    """Poll `condition` until it returns a truthy value, and return that value.

    An `AssertionError` from `condition` counts as a falsy result. The test fails after `timeout` seconds.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
        except AssertionError as error:
            result = error
        if time.monotonic() > deadline:
            pytest.fail(f"timed out after {timeout:g} s waiting for {description}; last result: {result!r}")
        time.sleep(interval)
