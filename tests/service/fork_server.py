"""Runs `thawrec` commands as forks of a process that has already loaded the kernels.

Each fork is a real process that can be signaled and killed, and starts much faster than a new interpreter.
"""

import multiprocessing
import os
import sys
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch


class ForkedProcess:
    """The subset of `subprocess.Popen` that `Replica` uses. `initializer` is called first in the new process."""

    def __init__(self, arguments, environment, log_path, initializer=None):
        self._process = _get_context().Process(
            target=_run_command, args=(arguments, environment, log_path, initializer), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, "the process did not exit"
        return self.poll()

    def send_signal(self, signal_number):
        if self.poll() is None:
            os.kill(self.pid, signal_number)


@cache
def _get_context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.service.fork_server_preload"])
    path = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(path)):
        forkserver.ensure_running()
    return context


def _run_command(arguments, environment, log_path, initializer):
    from thawrec.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    with log_path.open("a") as log_file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log_file.fileno(), stream.fileno())
    if initializer:
        initializer()
    sys.exit(main(arguments))
