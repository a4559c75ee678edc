"""Runs each benchmark in its own process, so that its heap and its failures do not affect the next one."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module

from .commands import ROOT
from .context import BenchmarkContext
from .registry import BenchmarkSpec


def run_isolated(context: BenchmarkContext, spec: BenchmarkSpec) -> None:
    print(f"{context.name}: {spec.summary}", flush=True)
    context.directory.mkdir()
    started_at = time.monotonic()
    process = multiprocessing.get_context("spawn").Process(target=_run_entry_point, args=(context, spec.entry_point))
    process.start()
    try:
        while process.is_alive() and time.monotonic() - started_at < 60 * spec.timeout_minutes:
            process.join(1)
        if process.exitcode is None:
            context.report_failure(f"timed out after {spec.timeout_minutes:g} minutes")
        elif process.exitcode:
            context.report_failure(f"exit status {process.exitcode}")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # includes its child processes
        process.kill()
        process.join()
        shutil.rmtree(context.directory, ignore_errors=True)
    print(f"  ({time.monotonic() - started_at:.0f} s)", flush=True)


def _run_entry_point(context: BenchmarkContext, entry_point: str) -> None:
    os.setsid()
    module_name, _, function_name = f"benchmarks.{entry_point}".partition(":")
    try:
        if function_name:
            getattr(import_module(module_name), function_name)(context)
        else:
            _run_program(context, module_name)
    except Exception as error:
        traceback.print_exc()
        context.report_failure(f"{type(error).__name__}: {error}".splitlines()[0])


def _run_program(context: BenchmarkContext, module_name: str) -> None:
    result = subprocess.run([sys.executable, "-m", module_name], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    print(result.stdout, flush=True)
    context.record_row("program output", verdict="FAILED" if result.returncode else "", output=result.stdout)
