"""The kernel cache, and the behavior of numba on which `jit` relies."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import NumbaError

from thawrec.models.numeric.jit import kernel

KERNEL_HEADER = "from thawrec.models.numeric.jit import kernel\n{}\n@kernel\n"
SOURCES = {
    "__init__.py": "",
    "constants.py": "OFFSET = 1\n",
    "unrelated.py": "",
    "callee.py": KERNEL_HEADER.format("from .constants import OFFSET") + "def add(x):\n    return x + OFFSET\n",
    "caller.py": KERNEL_HEADER.format("from . import (\n    callee,\n)") + "def run(x):\n    return callee.add(x)\n",
}
PROGRAM = "from package.caller import run; print(run(10), len(run.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    (directory := tmp_path / "package").mkdir()
    for name, source in SOURCES.items():
        (directory / name).write_text(source)
    return directory


def run_kernel(package, **variables):
    """Call the kernel in a new process. Return its result and the number of cache hits."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | variables
    command = [sys.executable, "-B", "-c", PROGRAM]
    output = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    return tuple(map(int, output.split()))


def test_a_cache_entry_is_invalidated_only_by_a_change_in_its_imports(package):
    assert run_kernel(package) == (11, 0)
    (package / "unrelated.py").write_text("VALUE = 1\n")
    assert run_kernel(package) == (11, 1)
    (package / "constants.py").write_text("OFFSET = 2\n")
    assert run_kernel(package) == (12, 0)
    (package / "callee.py").write_text(SOURCES["callee.py"].replace("x + ", "x * "))
    assert run_kernel(package) == (20, 0)


def test_the_cache_directory_is_respected_and_separates_bounds_checking(package, tmp_path):
    cache_directory = str(tmp_path / "cache")
    assert run_kernel(package, NUMBA_CACHE_DIR=cache_directory) == (11, 0)
    assert run_kernel(package, NUMBA_CACHE_DIR=cache_directory, NUMBA_BOUNDSCHECK="1") == (11, 0)
    assert len(list((tmp_path / "cache").rglob("*.nbi"))) == 4
    assert not list(package.rglob("*.nbi"))


def test_the_configured_cache_locator_is_respected(package, tmp_path):
    variables = {"NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_kernel(package, **variables) == (11, 0)
    assert len(list(package.rglob("*.nbi"))) == 2


def test_kernels_run_when_no_cache_directory_is_writable(package, tmp_path):
    # A file in the position of a directory blocks writes for every user, including root.
    (blocked_path := package / "__pycache__").touch()
    assert run_kernel(package, HOME=str(blocked_path), XDG_CACHE_HOME=str(blocked_path)) == (11, 0)
    assert not list(tmp_path.rglob("*.nbi"))


def test_kernels_are_compiled_without_reference_counting():
    @kernel
    def get_tail(array):
        return array[1:]

    with pytest.raises(NumbaError, match="Only accept returning of array passed into the function"):
        get_tail(np.zeros(2))
