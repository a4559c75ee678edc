"""Runs a module as `python -m` does, and prints which kernels it left out and which it had to compile, as JSON."""

import json
import pkgutil
import runpy
import sys
from importlib import import_module

from numba.extending import is_jitted

PACKAGES = ("thawrec.models", "thawrec.consumers")
EXCLUDED_MODULES = {"thawrec.models.factorization.river_estimator"}  # no command uses the river estimator


def find_kernels():
    module_names = {
        module.name
        for package in PACKAGES
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
    }
    return {
        value
        for name in module_names - EXCLUDED_MODULES
        for value in vars(import_module(name)).values()
        if is_jitted(value)
    }


def find_reachable_kernels(kernels):
    """Return `kernels` and their transitive callees, whose machine code is part of a cached caller's."""
    reachable, pending = set(), set(kernels)
    while pending:
        reachable.add(kernel := pending.pop())
        referenced = map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
        pending |= set(filter(is_jitted, referenced)) - reachable
    return reachable


def get_names(kernels):
    return sorted(f"{kernel.__module__}.{kernel.__name__}" for kernel in kernels)


if __name__ == "__main__":
    runpy.run_module(sys.argv[1], run_name="__main__")
    all_kernels = find_kernels()
    loaded = find_reachable_kernels(kernel for kernel in all_kernels if kernel.signatures)
    compiled = [kernel for kernel in all_kernels if kernel.stats.cache_misses]
    report = {"loaded": get_names(loaded), "omitted": get_names(all_kernels - loaded), "compiled": get_names(compiled)}
    print(json.dumps(report))
