"""Runs a `thawrec` command that serves HTTP in a subprocess."""

import os
import re
import subprocess
from contextlib import contextmanager

from tests.servers import wait_until
from tests.service.deployment import THAWREC, TIMEOUT_SECONDS

TOKEN = "test-token"


@contextmanager
def run_http_command(log_directory, *arguments, **settings):
    """Yield the URL that the command printed. At exit, require exit code 0 after SIGTERM."""
    log_path = log_directory / "server.log"
    environment = os.environ | {f"THAWREC_{name.upper()}": value for name, value in settings.items()}
    command = [THAWREC, *arguments, "--port", "0"]
    with log_path.open("w") as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:

        def find_url():
            if process.poll() is not None:
                raise RuntimeError(log_path.read_text())
            return re.search(r"http://[\d.]+:\d+", log_path.read_text())

        try:
            yield wait_until(find_url, "the server's URL", timeout=TIMEOUT_SECONDS)[0]
            process.terminate()
            assert process.wait(60) == 0, log_path.read_text()
        finally:
            process.kill()
