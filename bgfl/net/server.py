"""Answers POST requests. A handler sees a request's head before any of its body is awaited."""

import contextlib
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import NamedTuple

from bgfl.local.buffers import Data
from bgfl.net.stream import MalformedError, Message, Stream, TooLargeError

log = logging.getLogger(__name__)

CONNECTION_LIMIT = 900  # under the usual 1,024 open files


class Answer(NamedTuple):
    status: HTTPStatus
    body: Data = b""
    headers: Mapping[str, str] = {}


def refusal(status: HTTPStatus, reason: object, **headers: str) -> Answer:
    return Answer(status, f"{reason}\n".encode(), {"content-type": "text/plain; charset=utf-8", **headers})


class Request:
    def __init__(self, stream: Stream, message: Message) -> None:
        self.path, self.headers = message.target.decode("latin-1"), message.headers
        self._stream, self._message = stream, message

    def body(self, limit: int) -> Iterator[bytes]:
        if "expect" in self.headers and int(self.headers.get("content-length", 0)) <= limit:
            self._stream.connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        return self._stream.body(self._message, limit)


class Server:
    """A thread for each connection. At the limit, the connection that was answered longest ago makes room."""

    def __init__(
        self,
        listener: socket.socket,
        handle: Callable[[Request], Answer],
        tls: ssl.SSLContext | None = None,
        idle_seconds: float | None = None,
    ) -> None:
        self._listener, self._handle, self._tls, self._idle_seconds = listener, handle, tls, idle_seconds
        self._last_answered: dict[socket.socket, float] = {}
        self._is_stopped = False

    def serve_forever(self) -> None:
        with self._listener:
            while not self._is_stopped:
                with contextlib.suppress(OSError):  # the caller has already gone
                    self._accept()

    def stop(self) -> None:
        self._is_stopped = True
        for connection in (self._listener, *self._last_answered.copy()):
            self._hang_up(connection)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(self._idle_seconds)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        if len(self._last_answered) >= CONNECTION_LIMIT:
            self._hang_up(min(self._last_answered.copy().items(), key=lambda item: item[1])[0])
        self._last_answered[connection] = time.monotonic()
        threading.Thread(target=self._serve, args=[connection], name="connection", daemon=True).start()

    def _hang_up(self, connection: socket.socket) -> None:
        self._last_answered.pop(connection, None)
        with contextlib.suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS, which its own thread is using

    def _serve(self, connection: socket.socket) -> None:
        stream, stays_open = Stream(connection, is_server=True), True
        try:
            with connection, contextlib.suppress(ConnectionError, TimeoutError, ssl.SSLError):
                while stays_open:
                    stays_open = self._answer_next(stream)
        except OSError as error:
            log.warning("a request could not be served: %s", error)
        finally:
            self._last_answered.pop(connection, None)

    def _answer_next(self, stream: Stream) -> bool:
        """Whether the connection can take another request. Closing it leaves a refused body unread."""
        stays_open = False
        try:
            message = stream.next_head()
            self._last_answered[stream.connection] = time.monotonic()
            if "origin" in message.headers:  # a browser sends it with every POST, also after DNS rebinding
                answer = refusal(HTTPStatus.FORBIDDEN, "web pages may not use this port")
            elif message.method == b"POST":
                answer = self._handle(Request(stream, message))
            else:
                answer = refusal(HTTPStatus.METHOD_NOT_ALLOWED, "this is a port of BGFL's that takes only POST")
            stays_open = message.is_whole and message.keeps_alive and answer.status < HTTPStatus.BAD_REQUEST
        except MalformedError as error:
            answer = refusal(HTTPStatus.BAD_REQUEST, error)
        except TooLargeError as error:
            answer = refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error)
        headers = answer.headers if stays_open else {**answer.headers, "connection": "close"}
        stream.send(f"HTTP/1.1 {answer.status.value} {answer.status.phrase}", headers, [answer.body])
        return stays_open
