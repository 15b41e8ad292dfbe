"""POST requests to one server, over connections that are kept alive."""

import socket
import ssl
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from bgfl.local.buffers import Data, gather
from bgfl.net.stream import Message, Stream, TooLargeError

_CONNECT_SECONDS = 3
_IDLE_CONNECTIONS = 2
_PORTS = {"http": 80, "https": 443}


class Reply(NamedTuple):
    """`sent` is the request's size on the wire."""

    stream: Stream
    head: Message
    sent: int

    def read(self, limit: int) -> bytes:
        return b"".join(self.stream.body(self.head, limit))

    def read_large(self, size: int) -> memoryview:
        """A body of at most `size` bytes, which is about what is expected."""
        return gather(self.stream.body(self.head, size), size)


class Client:
    """Safe to share between threads. A malformed `url` is a ValueError, and whatever fails later an OSError.

    A request may be sent twice, if the server had closed the connection that was kept for it.
    """

    def __init__(self, url: str, certificate: str | None = None, *, window: int = 0) -> None:
        """`window` caps the bytes that the server can send ahead of their being read."""
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or not parts.hostname:
            raise ValueError(f"{url!r:.100} is not an http or https address")
        self._address = parts.hostname.encode("idna").decode(), parts.port or _PORTS[parts.scheme]
        self.host = quote(parts.netloc.rpartition("@")[2], ":[]")
        self.path = quote(parts.path + f"?{parts.query}" * bool(parts.query), "/?&=%:@+,;")
        self._tls = ssl.create_default_context(cadata=certificate) if parts.scheme == "https" else None
        self._window = window
        self._idle: list[Stream] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def post(self, path: str, headers: Mapping[str, str], body: Sequence[Data], timeout: float) -> Iterator[Reply]:
        """`timeout` is the longest silence."""
        request = f"POST {path} HTTP/1.1\r\nhost: {self.host}", headers, body, timeout
        with self._lock:
            kept = self._idle.pop() if self._idle else None
        reply = None
        if kept:
            with suppress(ConnectionError, ssl.SSLEOFError):
                reply = _exchange(kept, *request)
        reply = reply or _exchange(self._connect(timeout), *request)
        try:
            yield reply
        finally:
            self._keep_or_close(reply)

    def _connect(self, timeout: float) -> Stream:
        connection = socket.create_connection(self._address, min(timeout, _CONNECT_SECONDS))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._window:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self._window)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_hostname=self._address[0])
        return Stream(connection, is_server=False)

    def _keep_or_close(self, reply: Reply) -> None:
        with self._lock:
            if reply.head.is_whole and reply.head.keeps_alive and len(self._idle) < _IDLE_CONNECTIONS:
                self._idle.append(reply.stream)
                return
        reply.stream.connection.close()


def reason(error: OSError) -> str:
    return f"it answered too much: {error}" if isinstance(error, TooLargeError) else error.strerror or str(error)


def _exchange(stream: Stream, start: str, headers: Mapping[str, str], body: Sequence[Data], timeout: float) -> Reply:
    sent = 0
    try:
        stream.connection.settimeout(timeout)
        with suppress(ConnectionError):  # a server that refuses a large body hangs up, but first says why
            sent = stream.send(start, headers, body)
        head = stream.next_head()
        if head.status < HTTPStatus.OK:
            raise ConnectionAbortedError(f"it answered HTTP {head.status}, which was not asked for")
    except BaseException:
        stream.connection.close()
        raise
    return Reply(stream, head, sent)


def _close_all(streams: list[Stream]) -> None:
    for stream in streams:
        stream.connection.close()
