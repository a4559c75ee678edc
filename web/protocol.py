"""uvicorn's HTTP protocol, with limits on what an unauthenticated connection can consume.

The base class is not a documented API of uvicorn. tests/web/test_protocol.py is its contract test.
"""

import asyncio
from typing import override

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 128 << 10
RESPONSE_TIMEOUT_SECONDS = 15.0
"""The maximum time from the start of a connection, or from its previous response, to the end of its next response."""


class LimitedHttpProtocol(HttpToolsProtocol):
    """Rejects oversized headers, and closes idle and slow connections.

    uvicorn buffers headers without a limit. Its only timeout starts after a response and is canceled by any received
    byte, so it misses a client that sends nothing, sends its request slowly, or does not read the response.
    """

    _header_byte_count = 0
    _response_deadline: float
    _deadline_timer: asyncio.TimerHandle

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._extend_deadline()
        self._check_deadline()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline_timer.cancel()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        self._header_byte_count += len(data)
        super().data_received(data)
        if self._header_byte_count > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request exceeds {MAX_HEADER_BYTES} bytes.")

    @override
    def on_headers_complete(self) -> None:
        self._header_byte_count = 0
        super().on_headers_complete()

    @override
    def on_response_complete(self) -> None:
        self._extend_deadline()
        super().on_response_complete()

    def _extend_deadline(self) -> None:
        """Move the deadline without rescheduling the timer, which would add work to every request."""
        self._response_deadline = self.loop.time() + RESPONSE_TIMEOUT_SECONDS

    def _check_deadline(self) -> None:
        if self.loop.time() < self._response_deadline:
            self._deadline_timer = self.loop.call_at(self._response_deadline, self._check_deadline)
        else:
            self.transport.abort()  # `close` would wait for the client to read the buffered output
