"""Connections within a site: TLS 1.3, on which both ends show a certificate from the site's own authority."""

import logging
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

from bgfl.data.model_file import ModelError
from bgfl.protocol.errors import BgflError, InputError, ProtocolError, UnavailableError
from bgfl.protocol.limits import MAX_MODEL_BYTES, MAX_SPECIFICATION_BYTES
from bgfl.protocol.tensors import Tensors, dump_tensors, load_tensors
from bgfl.split.config import host_and_port
from bgfl.split.messages import KINDS, Failed, SiteMessage

log = logging.getLogger(__name__)
M = TypeVar("M", bound=SiteMessage)

_SIZES = struct.Struct("!II")
_CHUNK = 1 << 16
_HANDSHAKE_SECONDS = 10
_MOST_HANDSHAKES = 128
_KEEPALIVE_SECONDS = 10


class RefusedError(BgflError):
    """The other end is alive, and has said why it will not or could not do something."""


def nothing(*_: object) -> None:
    pass


class Station:
    """One machine's end of its connections. It calls `pause` after each piece of work, before the result leaves."""

    def __init__(self, key: Path, pause: Callable[[], None] = nothing) -> None:
        self.pause = pause
        self._client, self._server = _context(ssl.PROTOCOL_TLS_CLIENT, key), _context(ssl.PROTOCOL_TLS_SERVER, key)
        self._server.num_tickets = 0

    def connect(self, address: str, name: str, patience: float, count: Callable[[int], None] = nothing) -> Wire:
        try:
            raw = socket.create_connection(host_and_port(address), min(patience, _HANDSHAKE_SECONDS))
        except OSError as error:
            raise UnavailableError(f"cannot reach {name} at {address}: {error.strerror or error}") from None
        return Wire(raw, self._client, name, self.pause, count).shake_hands(patience)

    def accept(self, raw: socket.socket, patience: float, count: Callable[[int], None]) -> Wire:
        return Wire(raw, self._server, None, self.pause, count).shake_hands(patience)


def _context(side: ssl._SSLMethod, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    try:
        context.load_cert_chain(key)
        context.load_verify_locations(key)
    except ssl.SSLError:
        raise InputError(f"{key} is not a key file from `bgfl device enrol`") from None
    except OSError as error:
        raise InputError(f"cannot read {key}: {error.strerror}") from None
    return context


class Wire:
    """For one thread at a time. TLS runs in memory, so that `count` sees the very bytes that cross the network."""

    def __init__(
        self,
        raw: socket.socket,
        context: ssl.SSLContext,
        peer: str | None,
        pause: Callable[[], None],
        count: Callable[[int], None],
    ) -> None:
        self._raw, self._pause, self._count = raw, pause, count
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=peer is None, server_hostname=peer)
        self.peer, self.host = peer or "a caller", ""

    def shake_hands(self, patience: float) -> Self:
        deadline = time.monotonic() + min(patience, _HANDSHAKE_SECONDS)
        with self._faults():
            self.host = self._raw.getpeername()[0]
            self._raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option in {"TCP_KEEPIDLE", "TCP_KEEPINTVL"} & vars(socket).keys():
                self._raw.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEPALIVE_SECONDS)
            while not self._tls.version():
                self._raw.settimeout(max(1e-6, deadline - time.monotonic()))
                try:
                    self._tls.do_handshake()
                except ssl.SSLWantReadError:
                    self._flush()
                    self._fill()
                finally:
                    self._flush()  # the last flight, or the alert that tells the other end why it failed
            self._raw.settimeout(patience)
        self.peer = str((self._tls.getpeercert() or {})["subjectAltName"][0][1])
        return self

    def wait_up_to(self, seconds: float | None) -> None:
        with self._faults():
            self._raw.settimeout(seconds)

    def send(self, message: SiteMessage, tensors: Tensors | None = None) -> None:
        head, body = (
            type(message).__name__.encode() + b" " + message.to_bytes(),
            dump_tensors(tensors) if tensors else b"",
        )
        if len(body) > MAX_MODEL_BYTES:
            raise InputError(f"{len(body):,} bytes are too many for one message; lower training.batch_size")
        with self._faults():
            self._tls.write(_SIZES.pack(len(head), len(body)) + head + body)
            self._pause()
            self._flush()

    def receive(self, *kinds: type[M]) -> tuple[M, Tensors]:
        with self._faults():
            head_size, body_size = _SIZES.unpack(self._read(_SIZES.size))
            if head_size > 2 * MAX_SPECIFICATION_BYTES or body_size > MAX_MODEL_BYTES:
                raise ProtocolError(f"{self.peer} sent a message that is too large")
            name, _, fields = self._read(head_size).partition(b" ")
            body = self._read(body_size)
            kind = KINDS.get(name.decode(errors="replace"))
            if kind is None or not issubclass(kind, (*kinds, Failed)):
                raise ProtocolError(f"{self.peer} sent {name[:20]!r} out of turn")
            message = kind.from_bytes(fields)
            tensors = load_tensors(body) if body else {}
        if isinstance(message, Failed):
            raise RefusedError(f"{self.peer}: {''.join(filter(str.isprintable, message.reason))}")
        return message, tensors  # type: ignore[return-value]

    def close(self) -> None:
        """Any thread may call it, and one that is waiting on the connection then fails."""
        with suppress(OSError):
            self._raw.shutdown(socket.SHUT_RDWR)
        self._raw.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            if not self._tls.pending() and not self._incoming.pending:
                self._fill()
            try:
                parts.append(self._tls.read(min(size, _CHUNK)))
            except ssl.SSLWantReadError:
                continue
            if not parts[-1]:
                raise ConnectionError("it hung up")
            size -= len(parts[-1])
        return b"".join(parts)

    def _fill(self) -> None:
        if not (data := self._raw.recv(_CHUNK)):
            raise ConnectionError("it hung up")
        self._count(len(data))
        self._incoming.write(data)

    def _flush(self) -> None:
        while data := self._outgoing.read(16 * _CHUNK):
            self._raw.sendall(data)
            self._count(len(data))

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except ProtocolError:
            self.close()
            raise
        except ssl.SSLCertVerificationError as error:
            self.close()
            raise RefusedError(f"{self.peer} has no fitting key from this site: {error.verify_message}") from None
        except OSError as error:
            self.close()
            raise UnavailableError(f"lost {self.peer}: {error.strerror or error}") from None


class Listener:
    """Gives each connection from the site to `serve`, in a thread of its own, and closes it afterwards."""

    def __init__(
        self,
        station: Station,
        address: str,
        serve: Callable[[Wire], None],
        count: Callable[[int], None] = nothing,
    ) -> None:
        host, port = host_and_port(address)
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise InputError(f"cannot listen on {address}: {error.strerror}") from None
        self.port: int = self._socket.getsockname()[1]
        self._station, self._serve, self._count = station, serve, count
        self._open: set[Wire] = set()
        self._handshakes = threading.Semaphore(_MOST_HANDSHAKES)
        threading.Thread(target=self._accept, name="site listener", daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        for connection in list(self._open):
            connection.close()

    def _accept(self) -> None:
        while self._socket.fileno() >= 0 and self._handshakes.acquire():
            try:
                threading.Thread(target=self._attend, args=self._socket.accept()[:1], daemon=True).start()
            except OSError:
                self._handshakes.release()
                time.sleep(0.05)  # closed, or out of file descriptors for now

    def _attend(self, raw: socket.socket) -> None:
        try:
            connection = self._station.accept(raw, _HANDSHAKE_SECONDS, self._count)
        except BgflError as error:
            log.debug("%s", error)
            return
        finally:
            self._handshakes.release()
        self._open.add(connection)
        try:
            self._serve(connection)
        except Exception as error:
            with suppress(BgflError):
                connection.send(failure(error))
        finally:
            self._open.discard(connection)
            connection.close()


def failure(error: Exception) -> Failed:
    """What to tell the other end. An error from within a model may quote rows, so its words stay in the log."""
    if isinstance(error, BgflError) and not isinstance(error, ModelError):
        log.info("%s", error)
        return Failed(reason=str(error)[:1000])
    log.error("the work failed", exc_info=error)
    return Failed(reason=f"the work failed with {type(error).__name__}; its log says why")
