"""Handling of missing external programs: a test is skipped locally, and fails in CI."""

import os
import shutil
from contextlib import contextmanager

import pytest

from scripts.stack import ProgramUnavailableError

IS_CI = os.environ.get("CI", "").lower() in {"true", "1"}


def skip_or_fail(reason):
    """Skip the current test, or fail it in CI."""
    __tracebackhide__ = True
    if IS_CI:
        pytest.fail(f"{reason} (this test must not be skipped in CI)", pytrace=False)
    pytest.skip(reason)


def require_program(*names):
    """Return the path of the first of `names` that is on PATH."""
    __tracebackhide__ = True
    return next(filter(None, map(shutil.which, names)), None) or skip_or_fail(f"{names[0]} is not on PATH")


@contextmanager
def run_server(server):
    """Run `server` for the duration of the block. Call `skip_or_fail` if its program is unavailable."""
    try:
        with server:
            yield server
    except ProgramUnavailableError as error:
        skip_or_fail(str(error))
