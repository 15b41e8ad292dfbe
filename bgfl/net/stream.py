"""The HTTP messages on one socket, in either direction."""

import socket
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import httptools

from bgfl.local.buffers import Data

_HEAD_LIMIT = 16 << 10
_BODY_PART_SIZE = 1 << 18
_GATHERING_SECONDS = 0.002
"""Kubo sends a file 4 KB at a time, and waking for each costs three times as much as reading it."""


class MalformedError(OSError):
    """The other end does not speak HTTP/1.1."""


class TooLargeError(OSError):
    pass


@dataclass
class Message:
    """Header names are in lower case. `head_size` is about what the head took on the wire."""

    method: bytes = b""
    target: bytes = b""
    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    head_size: int = 20
    has_head: bool = False
    is_whole: bool = False
    keeps_alive: bool = False
    unread: list[bytes] = field(default_factory=list)


class Stream:
    """httptools calls the `on_` methods."""

    def __init__(self, connection: socket.socket, *, is_server: bool) -> None:
        self.connection = connection
        self._parser = httptools.HttpRequestParser(self) if is_server else httptools.HttpResponseParser(self)
        self._arrived: deque[Message] = deque()
        self._latest = Message()

    def send(self, first_line: str, headers: Mapping[str, str], body: Sequence[Data] = ()) -> int:
        """Returns the bytes sent. The socket's time limit applies to each part, so a slow line may take its time."""
        size = sum(map(len, body))
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head = f"{first_line}\r\n{fields}content-length: {size}\r\n\r\n".encode()
        for data in (head, *body) if size > _BODY_PART_SIZE else [b"".join((head, *body))]:
            for at in range(0, len(data), _BODY_PART_SIZE):
                self.connection.sendall(memoryview(data)[at : at + _BODY_PART_SIZE])
        return len(head) + size

    def next_head(self) -> Message:
        received = 0
        while not (self._arrived and self._arrived[0].has_head):
            if received >= _HEAD_LIMIT:
                raise TooLargeError(f"headers may have at most {_HEAD_LIMIT:,} bytes")
            received += self._receive(_HEAD_LIMIT - received)
        return self._arrived.popleft()

    def body(self, message: Message, limit: int) -> Iterator[bytes]:
        """A stated length beyond `limit` is refused before any of the body is awaited."""
        stated, size, on_the_wire, received = int(message.headers.get("content-length", 0)), 0, 0, 0
        while True:
            parts, message.unread = message.unread, []
            size += sum(map(len, parts))
            if max(stated, size) > limit or on_the_wire > 2 * limit + _HEAD_LIMIT:  # chunks have headers and trailers
                raise TooLargeError(f"the body may have at most {limit:,} bytes")
            yield from parts
            if message.is_whole:
                return
            if size > _BODY_PART_SIZE and received < _BODY_PART_SIZE // 4:
                time.sleep(_GATHERING_SECONDS)
            received = self._receive(_BODY_PART_SIZE)
            on_the_wire += received

    def _receive(self, most: int) -> int:
        data = self.connection.recv(most)
        if not data:
            raise ConnectionResetError("the connection was closed")
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._latest.keeps_alive = False  # what follows is in another protocol
        except httptools.HttpParserError as error:
            raise MalformedError("what arrived is not plain HTTP/1.1") from error
        return len(data)

    def on_message_begin(self) -> None:
        self._latest = Message()
        self._arrived.append(self._latest)

    def on_url(self, part: bytes) -> None:
        self._latest.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._latest.headers[name.lower().decode("latin-1")] = value.decode("latin-1")
        self._latest.head_size += len(name) + len(value) + 4

    def on_headers_complete(self) -> None:
        message, parser = self._latest, self._parser
        if isinstance(parser, httptools.HttpRequestParser):
            message.method = parser.get_method()
        else:
            message.status = parser.get_status_code()
        message.has_head, message.keeps_alive = True, parser.should_keep_alive()

    def on_body(self, part: bytes) -> None:
        self._latest.unread.append(part)

    def on_message_complete(self) -> None:
        self._latest.is_whole = True
