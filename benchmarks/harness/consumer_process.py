"""A `thawrec consume` process, observed through its status in Redis and through the operating system."""

import re
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import psutil

from thawrec.producers.synthetic.dataset import SCALE
from thawrec.stream.redis.reader import Reader

from .commands import build_thawrec_command
from .context import BenchmarkContext

type Status = dict[str, Any]


class ConsumerProcess:
    def __init__(self, context: BenchmarkContext, state_name: str = "state", flags: Sequence[object] = ()) -> None:
        self.reader = Reader(context.redis_url, context.name)
        self.statuses: list[Status] = []
        """Every status read so far, extended with the process's `cpu_seconds` and `rss_bytes` at that time."""
        self.state_directory = context.directory / state_name
        self._log_path = context.directory / f"{state_name}.log"
        server_flags = "--kafka", context.kafka, "--redis", context.redis_url, "--namespace", context.name
        model_flags = "--state-dir", self.state_directory, "--scale", *SCALE, "--strategy", context.strategy
        command = build_thawrec_command("consume", *server_flags, *model_flags, *flags)
        self.launched_at = time.time()
        with self._log_path.open("w") as log_file:
            self._process = psutil.Popen(command, stdout=log_file, stderr=subprocess.STDOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.poll() is None:
            self._process.kill()
            self._process.wait()

    @property
    def cpu_seconds(self) -> float:
        """User and system time of all threads."""
        return sum(self._process.cpu_times()[:2])

    @property
    def peak_rss_bytes(self) -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[0])

    def raise_if_exited(self) -> None:
        if self._process.poll() is not None:
            raise RuntimeError(f"consume exited with status {self._process.returncode}\n{self._read_log_tail()}")

    def poll_status(self) -> Status | None:
        """Return the service's status if it changed since the last call. It is written about once per second."""
        self.raise_if_exited()
        status = self.reader.status()
        if not status or status["at"] <= (self.statuses[-1]["at"] if self.statuses else self.launched_at):
            return None
        if failed_jobs := status["problems"].keys() & {"rebuild", "study", "checkpoint", "compaction"}:
            raise RuntimeError(f"job {failed_jobs.pop()!r} failed\n{self._read_log_tail()}")
        self.statuses.append(status | {"cpu_seconds": self.cpu_seconds, "rss_bytes": self._process.memory_info().rss})
        return self.statuses[-1]

    def wait_for_status(self, condition: Callable[[Status], object]) -> Status:
        while not ((status := self.poll_status()) and condition(status)):
            time.sleep(0.02)
        return status

    def wait_until_settled(self) -> Status:
        return self.wait_for_status(is_settled)

    def wait_for_catch_up(self, event_count: int) -> tuple[Status, Status]:
        """Wait until `event_count` events are processed, and return two statuses between which the process was busy.

        They are the first status and the last one before completion. If those span less than half of the events,
        the second is the first status after completion.
        """
        final_status = self.wait_for_status(lambda status: status["events"] >= event_count)
        if len(self.statuses) < 2:
            raise RuntimeError(f"catch-up of {event_count} events finished before the first status; use more events")
        first, *intermediate = self.statuses[:-1]
        spans_half = intermediate and intermediate[-1]["events"] > event_count / 2
        return first, intermediate[-1] if spans_half else final_status

    def stop(self) -> None:
        self._process.terminate()
        if self._process.wait():
            self.raise_if_exited()

    def _read_log_tail(self) -> str:
        return self._log_path.read_text()[-3000:]


def is_settled(status: Status) -> bool:
    """Return whether the service is serving, with no lag and no pending lists."""
    return status["state"] == "serving" and not status["lag"] and not status["pending_lists"]
