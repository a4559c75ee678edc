"""A loopback SOCKS5 proxy between a Kafka client and its brokers that can delay or drop produce requests."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

from scripts.stack import HOST

PRODUCE_API_KEY = b"\x00\x00"  # the first field of a request


class FaultProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__((HOST, 0), _ConnectionHandler)
        self.kafka_option = f"proxy_url=socks5://{HOST}:{self.server_address[1]}"
        self.drop_requests = False
        """While true, a produce request closes its connection and never reaches the broker."""
        self.request_received = threading.Event()
        """Set when the first produce request arrives."""
        self.response_received = threading.Event()
        """Set when the broker has responded to the first produce request."""
        self.forwarding_allowed = threading.Event()
        """Clear to delay the first produce request. It is later delivered even if the client has disconnected."""
        self.forwarding_allowed.set()


class _ConnectionHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError, EOFError), socket.create_connection(self._accept_handshake()) as broker:
            self._forward_requests(broker)

    def _accept_handshake(self):
        """Perform the SOCKS5 handshake, and return the requested address."""
        _, method_count = _read_exactly(self.rfile, 2)
        _read_exactly(self.rfile, method_count)
        self.wfile.write(b"\x05\x00")
        host, port = struct.unpack("!4x4sH", _read_exactly(self.rfile, 10))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return socket.inet_ntoa(host), port

    def _forward_requests(self, broker):
        proxy = self.server
        with broker.makefile("rb") as responses:
            while True:
                request = _read_frame(self.rfile)
                is_produce = request[4:6] == PRODUCE_API_KEY
                if is_first := is_produce and not proxy.request_received.is_set():
                    proxy.request_received.set()
                    proxy.forwarding_allowed.wait()
                if is_produce and proxy.drop_requests:
                    return
                broker.sendall(request)
                response = _read_frame(responses)
                if is_first:
                    proxy.response_received.set()
                self.wfile.write(response)


def _read_frame(stream):
    size = _read_exactly(stream, 4)
    return size + _read_exactly(stream, int.from_bytes(size))


def _read_exactly(stream, count):
    if len(data := stream.read(count)) < count:
        raise EOFError
    return data


@contextmanager
def run_fault_proxy():
    with FaultProxy() as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.forwarding_allowed.set()
            proxy.shutdown()
