"""HTTP for JSON-RPC and nothing else. Nodes poll it constantly, so a request costs one read and one write."""

import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Callable
from http import HTTPStatus

import httptools

REQUEST_LIMIT = 2 << 20
CONNECTION_LIMIT = 900  # under the usual 1,024 open files
_HEADER_LIMIT = 16 << 10
_READ_SIZE = 1 << 16


class _RefusalError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        self.response = _http(status, f"{reason}\n".encode(), b"Content-Type: text/plain\r\nConnection: close")


_TOO_LARGE = (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request may have at most {REQUEST_LIMIT:,} bytes")


def _http(status: HTTPStatus, body: bytes, headers: bytes = b"Content-Type: application/json") -> bytes:
    return b"HTTP/1.1 %d %s\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (
        status,
        status.phrase.encode(),
        headers,
        len(body),
        body,
    )


class _Exchange:
    """One connection's requests; httptools calls the `on_` methods."""

    def __init__(self, connection: socket.socket, answer: Callable[[bytes], bytes]) -> None:
        self._connection = connection
        self._answer = answer
        self._parser = httptools.HttpRequestParser(self)
        self._body = bytearray()
        self._received = 0
        self._keep_alive = True

    def run(self) -> None:
        try:
            while self._keep_alive and (data := self._connection.recv(_READ_SIZE)):
                self._received += len(data)
                if self._received > REQUEST_LIMIT + _HEADER_LIMIT:
                    raise _RefusalError(*_TOO_LARGE)
                self._feed(data)
        except _RefusalError as refusal:
            self._connection.sendall(refusal.response)

    def _feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:
            raise error.__context__ or error from None
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise _RefusalError(HTTPStatus.BAD_REQUEST, "this port takes JSON-RPC over plain HTTP/1.1") from error

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"content-length" and int(value) > REQUEST_LIMIT:
            raise _RefusalError(*_TOO_LARGE)
        if name == b"origin":  # a browser sends it with every POST, also after DNS rebinding
            raise _RefusalError(HTTPStatus.FORBIDDEN, "web pages may not use this chain")
        if name == b"expect":
            self._connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self._parser.get_method() != b"POST":
            raise _RefusalError(HTTPStatus.METHOD_NOT_ALLOWED, "this is a BGFL chain, which takes JSON-RPC by POST")
        self._connection.sendall(_http(HTTPStatus.OK, self._answer(bytes(self._body))))
        self._keep_alive = self._parser.should_keep_alive()
        self._body.clear()
        self._received = 0


class Server:
    """A thread for each connection. At the limit, the connection that was answered longest ago makes room."""

    def __init__(self, listener: socket.socket, answer: Callable[[bytes], bytes], tls: ssl.SSLContext | None) -> None:
        self._listener = listener
        self._answer = answer
        self._tls = tls
        self._last_answered: dict[socket.socket, float] = {}

    def serve_forever(self) -> None:
        while True:
            with contextlib.suppress(OSError):  # the caller has already gone
                self._accept()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        if len(self._last_answered) >= CONNECTION_LIMIT:
            stalest, _ = min(self._last_answered.copy().items(), key=lambda item: item[1])
            self._last_answered.pop(stalest, None)
            with contextlib.suppress(OSError):
                socket.socket.shutdown(stalest, socket.SHUT_RDWR)  # beneath TLS, which its own thread is using
        self._last_answered[connection] = time.monotonic()
        threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        def answer(body: bytes) -> bytes:
            self._last_answered[connection] = time.monotonic()
            return self._answer(body)

        try:
            with connection, contextlib.suppress(OSError):
                _Exchange(connection, answer).run()
        finally:
            self._last_answered.pop(connection, None)
