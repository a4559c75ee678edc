"""The lifecycle of local server processes: directories, ports, startup and shutdown."""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 180.0  # a JVM starts slowly on a busy machine

_port_reservations = ExitStack()


class StackError(Exception):
    """A local server could not be set up."""


def is_port_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def find_free_port() -> int:
    """Return a free TCP port below the ephemeral range, so that no client socket takes it while its server restarts.

    The UDP port of the same number stays bound until this process exits. That reserves the port against other
    callers, including those in other processes, before its server starts and while it is stopped.
    """
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        reservation = _port_reservations.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        with suppress(OSError):
            reservation.bind((HOST, port))
            if is_port_free(port):
                return port


def poll_until(condition: Callable[[], object], timeout_seconds: float = TIMEOUT_SECONDS) -> bool:
    """Poll `condition`, and return whether it became truthy within `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Service(ABC):
    """A context manager that starts on entry and is killed on exit."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def kill(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Server(Service):
    """A process that keeps all its files in one directory.

    The process inherits a lock on its pid file. While the lock is held, the PID in the file is valid,
    so `make down` never signals an unrelated process that reused the PID.
    """

    name: str
    ready_log_line: str

    def __init__(self, directory: Path, ports: Sequence[int]) -> None:
        self.directory = directory.resolve()
        self.ports = ports
        self.data_directory = self.directory / "data"
        self.log_path = self.directory / "log"
        self._pid_file = self.directory / "pid"
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare_command(self) -> list[str]:
        """Write the server's configuration and return its command line."""

    @property
    def is_running(self) -> bool:
        with suppress(FileNotFoundError), self._pid_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def check_ports(self) -> None:
        for port in self.ports:
            if not is_port_free(port):
                raise StackError(f"{self.name} cannot listen on {HOST}:{port}: the port is already in use.")

    def launch(self, *, detach: bool = False) -> None:
        """Start the process without waiting for it. Unless `detach` is set, it is killed when this process exits."""
        if self.is_running:
            return
        self.check_ports()
        self.data_directory.mkdir(parents=True, exist_ok=True)
        command = self.prepare_command()
        with self._pid_file.open("w") as pid_file, self.log_path.open("w") as log_file:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
            pid_file.write(str(self._process.pid))
        if not detach:  # the pipe closes even on SIGKILL, so a killed test run leaves no orphaned server
            watchdog_script = f"read _; kill -9 {self._process.pid}"
            self._watchdog = subprocess.Popen(
                ["sh", "-c", watchdog_script], stdin=subprocess.PIPE, start_new_session=True
            )

    def wait_until_ready(self) -> None:
        is_ready = poll_until(lambda: self.ready_log_line in self.log_path.read_text() or not self.is_running)
        if not (is_ready and self.is_running):
            raise StackError(
                f"{self.name} did not start. The end of {self.log_path}:\n{self.log_path.read_text()[-3000:]}"
            )

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def stop(self) -> None:
        """Shut down cleanly."""
        self._send_signal(signal.SIGTERM)
        self.resume()
        poll_until(lambda: not self.is_running, 60)
        self.kill()

    def kill(self) -> None:
        """Send SIGKILL, which simulates a crash."""
        self._send_signal(signal.SIGKILL)
        poll_until(lambda: not self.is_running)
        for child in filter(None, (self._watchdog, self._process)):
            with child:
                child.kill()
        self._watchdog = self._process = None

    def pause(self) -> None:
        """Send SIGSTOP: connections stay open, and requests get no response."""
        self._send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._send_signal(signal.SIGCONT)

    def delete_data(self) -> None:
        """Kill the server and delete its data."""
        self.kill()
        shutil.rmtree(self.data_directory)

    def restart(self, *, keep_data: bool = True) -> None:
        if keep_data:
            self.stop()
        else:
            self.delete_data()
        self.start()

    def _send_signal(self, signal_number: signal.Signals) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                os.killpg(int(self._pid_file.read_text()), signal_number)


class ServerGroup(Service):
    """Servers that start and stop together."""

    nodes: Sequence[Server]

    def start(self) -> None:
        for node in self.nodes:  # all at once, since a quorum's members wait for each other
            node.launch()
        for node in self.nodes:
            node.wait_until_ready()

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def pause(self) -> None:
        for node in self.nodes:
            node.pause()

    def resume(self) -> None:
        for node in self.nodes:
            node.resume()

    def restart(self, *, keep_data: bool = True) -> None:
        for node in self.nodes:
            if keep_data:
                node.stop()
            else:
                node.delete_data()
        self.start()
