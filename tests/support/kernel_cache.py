"""A pytest plugin that lets xdist workers share numba's cache, which is not safe for concurrent writers.

Two processes that compile different signatures of one kernel can save both under the same file name. The controller
therefore compiles the product's kernels before the workers start, and the workers compile any others under a lock.
"""

import subprocess
import sys

import pytest
from filelock import FileLock


def is_xdist_controller(config):
    return config.getoption("dist") != "no" and not hasattr(config, "workerinput")


@pytest.hookimpl(tryfirst=True)  # before xdist starts the workers
def pytest_sessionstart(session):
    config = session.config
    if is_xdist_controller(config):
        subprocess.run([sys.executable, "-m", "thawrec.consumers.runtime.precompile"], check=True)
    elif hasattr(config, "workerinput"):
        _serialize_compilation(FileLock(config.cache.mkdir("kernels") / "compiler.lock"))


def _serialize_compilation(lock):
    """Hold `lock` together with numba's compiler lock, which spans the cache lookup, compilation and cache write."""
    from numba.core import event  # not before conftest.py has set NUMBA_BOUNDSCHECK

    class CompilerLockListener(event.Listener):
        def on_start(self, _event):
            lock.acquire()

        def on_end(self, _event):
            lock.release()

    event.register("numba:compiler_lock", CompilerLockListener())
