"""An aiohttp server for POST requests. A handler sees a request's head before its body is awaited."""

import asyncio
import logging
import socket
import ssl
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple, override

from aiohttp import web
from aiohttp.http import HttpProcessingError

from bgfl.local.buffers import Data, slices

CONNECTION_LIMIT = 900  # under the usual 1,024 open files
_SILENCE_SECONDS = 60
_HANDSHAKE_SECONDS = 10
_HEADERS = 48  # of 8 KiB at most
_PART_SIZE = 1 << 18

log = logging.getLogger(__name__)
# aiohttp logs a traceback for each malformed request, and anyone can send those.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

Request = web.BaseRequest


class Answer(NamedTuple):
    status: HTTPStatus
    body: Data = b""
    headers: Mapping[str, str] = {}


type Handler = Callable[[Request], Awaitable[Answer]]


class TooLargeError(Exception):
    pass


def refusal(status: HTTPStatus, reason: object, **headers: str) -> Answer:
    return Answer(status, f"{reason}\n".encode(), {"content-type": "text/plain; charset=utf-8", **headers})


async def body_of(request: Request, limit: int) -> AsyncIterator[bytes]:
    """A stated length beyond `limit` is refused before any of the body is awaited."""
    while max(request.content_length or 0, request.content.total_bytes) <= limit:
        if request.content.at_eof():
            return
        async with asyncio.timeout(_SILENCE_SECONDS):
            part = await request.content.readany()
        if request.content.total_bytes <= limit:
            yield part
    raise TooLargeError(f"the body may have at most {limit:,} bytes")


def in_thread(parts: AsyncIterator[bytes], loop: asyncio.AbstractEventLoop) -> Iterator[bytes]:
    """For a handler that has left the server's `loop` for a thread."""

    async def next_part() -> bytes | None:
        return await anext(parts, None)

    try:
        while (part := asyncio.run_coroutine_threadsafe(next_part(), loop).result(2 * _SILENCE_SECONDS)) is not None:
            yield part
    except CancelledError:
        raise ConnectionAbortedError("the server has stopped") from None


class _Connections(web.Server):
    """At the limit, the connection that was used longest ago makes room."""

    def __init__(self, respond: Callable[[Request], Awaitable[web.StreamResponse]]) -> None:
        super().__init__(respond, access_log=None, logger=log, max_headers=_HEADERS, auto_decompress=False)
        self._by_last_use: OrderedDict[web.RequestHandler, asyncio.Transport] = OrderedDict()

    @override
    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self._by_last_use) >= CONNECTION_LIMIT:
            self._by_last_use.popitem(last=False)[1].abort()
        self._by_last_use[handler] = transport

    @override
    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._by_last_use.pop(handler, None)

    def note_use(self, request: Request) -> None:
        with suppress(KeyError):
            self._by_last_use.move_to_end(request.protocol)


class Server:
    """A handler waits in `asyncio.to_thread`, which has a thread for each connection that needs one."""

    def __init__(self, listener: socket.socket, handle: Handler, tls: ssl.SSLContext | None = None) -> None:
        self._listener, self._handle, self._tls = listener, handle, tls
        self._stopped: Future[None] = Future()
        self._closed = threading.Event()

    def serve_forever(self) -> None:
        asyncio.run(self._serve())

    def stop(self) -> None:
        """From another thread. The port is free when it returns."""
        self._stopped.set_result(None)
        self._closed.wait(_HANDSHAKE_SECONDS)

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(CONNECTION_LIMIT, "request"))
        self._connections = _Connections(self._respond)
        handshake = _HANDSHAKE_SECONDS if self._tls else None
        server = await loop.create_server(
            self._connections, sock=self._listener, backlog=1024, ssl=self._tls, ssl_handshake_timeout=handshake
        )
        try:
            await asyncio.wrap_future(self._stopped)
        finally:
            server.close()
            server.abort_clients()
            self._closed.set()

    async def _respond(self, request: Request) -> web.StreamResponse:
        self._connections.note_use(request)
        answer = await self._answer(request)
        if len(answer.body) <= _PART_SIZE:
            return web.Response(status=answer.status, headers=answer.headers, body=bytes(answer.body))
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        response.content_length = len(answer.body)
        with suppress(ConnectionError, TimeoutError):
            await response.prepare(request)
            for part in slices(answer.body, _PART_SIZE):  # so that a slow reader holds no copy of the whole
                async with asyncio.timeout(_SILENCE_SECONDS):
                    await response.write(part)
            return response
        if request.transport:
            request.transport.abort()
        return response

    async def _answer(self, request: Request) -> Answer:
        if "origin" in request.headers:  # a browser sends it with every POST, also after DNS rebinding
            return refusal(HTTPStatus.FORBIDDEN, "web pages may not use this port")
        if request.method != "POST":
            return refusal(HTTPStatus.METHOD_NOT_ALLOWED, "this is a port of BGFL's that takes only POST")
        try:
            return await self._handle(request)
        except TooLargeError as error:
            return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error)
        except ConnectionError, TimeoutError, web.RequestPayloadError:
            return refusal(HTTPStatus.BAD_REQUEST, "the body did not arrive whole")
