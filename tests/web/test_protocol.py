"""The contract test of `LimitedHttpProtocol` against the installed uvicorn, on real sockets."""

import select
import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from thawrec.web import protocol
from thawrec.web.server import Server

REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST_HEADERS = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def address():
    routes = [Route("/", lambda _: Response(b"ok")), Route("/large", lambda _: Response(bytes(32 << 20)))]
    with Server(Starlette(routes=routes), "127.0.0.1", 0) as server:
        yield "127.0.0.1", urlsplit(server.url).port


@pytest.fixture
def client(address, monkeypatch):
    monkeypatch.setattr(protocol, "RESPONSE_TIMEOUT_SECONDS", 0.3)
    with socket.create_connection(address, timeout=60) as client:
        yield client


def is_closed_by_peer(client):
    """Discard the received data, and return whether the end of the stream was reached."""
    try:
        return bool(select.select([client], [], [], 0.05)[0]) and not client.recv(1 << 16)
    except ConnectionError:
        return True


@pytest.mark.parametrize(
    ("initial_data", "repeated_data"),
    [
        pytest.param(b"", b"", id="no request"),
        pytest.param(b"GET / HT", b"", id="incomplete request line"),
        pytest.param(b"GET / HTTP/1.1\r\nCookie: ", b"a", id="slow header"),
        pytest.param(REQUEST + b"GET / HTTP/1.1\r\nCookie: ", b"a", id="slow second request"),
        pytest.param(REQUEST, b"\r\n", id="blank lines after a request"),
        pytest.param(POST_HEADERS % 100_000, b"a", id="slow body"),
    ],
)
def test_an_idle_or_slow_connection_is_closed(client, initial_data, repeated_data, wait_until):
    def send_and_check_closed():
        with suppress(ConnectionError):
            client.sendall(repeated_data)
        return is_closed_by_peer(client)

    client.sendall(initial_data)
    assert wait_until(send_and_check_closed, "the server to close the connection")


def test_a_client_that_does_not_read_the_response_is_disconnected(address, monkeypatch, wait_until):
    def has_server_socket():
        return any(connection.raddr == client.getsockname() for connection in psutil.Process().net_connections())

    monkeypatch.setattr(protocol, "RESPONSE_TIMEOUT_SECONDS", 2)
    with socket.create_connection(address, timeout=60) as client:
        client.sendall(REQUEST.replace(b"/", b"/large", 1))
        assert client.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: not has_server_socket(), "the server to close its socket")


def test_an_active_connection_outlives_the_timeout(address, monkeypatch):
    monkeypatch.setattr(protocol, "RESPONSE_TIMEOUT_SECONDS", 2)
    with closing(HTTPConnection(*address, timeout=60)) as connection:
        connection.connect()
        initial_socket, deadline = connection.sock, time.monotonic() + 2.5
        while time.monotonic() < deadline:
            time.sleep(0.05)
            connection.request("GET", "/")
            assert connection.getresponse().read() == b"ok"
        assert connection.sock is initial_socket


def test_an_oversized_header_is_rejected_before_it_ends(address):
    with socket.create_connection(address, timeout=60) as client:
        client.sendall(b"GET / HTTP/1.1\r\nCookie: ".ljust((128 << 10) + 1, b"a"))
        assert client.recv(1000).startswith(b"HTTP/1.1 400")


def test_the_header_limit_applies_to_each_request_separately(address):
    with closing(HTTPConnection(*address, timeout=60)) as connection:
        for _ in range(5):
            connection.request("GET", "/", headers={"Cookie": "a" * 50_000})
            assert connection.getresponse().read() == b"ok"
