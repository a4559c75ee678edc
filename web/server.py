"""A uvicorn server that binds its port on construction, so that a conflict is reported before any slow work."""

import os
import socket
from threading import Thread
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from ..stream.errors import ThawrecError
from .protocol import LimitedHttpProtocol

_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS = 3


class Server:
    """Call `run`, which returns on SIGTERM or Ctrl-C, or use it as a context manager to serve from a thread.

    Args:
        app: The application to serve.
        host: The listen address.
        port: The listen port, or 0 for a free one. `url` has the actual port.
        port_flag: The flag that error messages name as the source of `port`.

    Raises:
        ThawrecError: The address cannot be bound.
    """

    def __init__(self, app: ASGIApp, host: str, port: int, port_flag: str = "--port") -> None:
        try:
            self._socket = _create_listening_socket(host, port)
        except OSError as error:
            cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            message = f"cannot listen on {host} port {port}: {cause}; check the host and {port_flag}"
            raise ThawrecError(message) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            app,
            access_log=False,  # request paths contain user IDs
            log_config=None,
            proxy_headers=False,
            server_header=False,
            ws="none",
            http=LimitedHttpProtocol,
            timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread = Thread(target=self.run, name="thawrec-http", daemon=True)

    def run(self) -> None:
        self._server.run([self._socket])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()


def _create_listening_socket(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Accepted sockets inherit this. asyncio sets it only on sockets that it created, and without it Nagle's
    # algorithm delays a response by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
