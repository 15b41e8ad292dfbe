"""The HTTP endpoint at which members reach this node when it leads."""

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, TypeVar

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from bgfl.leader.desk import Desk, NotLeaderError, ReplayError
from bgfl.leader.post import Post
from bgfl.node.links import NONCE, STAMP, TICKET, WORK, hold_seconds
from bgfl.protocol.errors import BgflError, InputError, ProtocolError
from bgfl.protocol.messages import SignedStamp, SignedTicket, Ticket

T = TypeVar("T")
_MAX_HEADER_BYTES = 16_384
_MAX_MEMBERS_WAITING = 1024


class Server:
    """`find` gives this node's post and desk in a task. Nothing of a body is read before its ticket is checked."""

    def __init__(self, host: str, port: int, find: Callable[[int], tuple[Post, Desk] | None]) -> None:
        try:
            self._socket = socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0])
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self._find = find
        self._threads = ThreadPoolExecutor(_MAX_MEMBERS_WAITING, "desk")
        app = Starlette(routes=[Route("/tasks/{task:int}/{action}", self._handle, methods=["POST"])])
        config = uvicorn.Config(
            app,
            http="h11",  # the one that bounds the size of headers
            h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            server_header=False,
            date_header=False,
            proxy_headers=False,
            timeout_keep_alive=60,
        )
        self._server = uvicorn.Server(config)

    def start(self) -> None:
        threading.Thread(target=self._server.run, args=([self._socket],), name="server", daemon=True).start()

    def stop(self) -> None:
        self._server.should_exit = self._server.force_exit = True

    async def _handle(self, request: Request) -> Response:
        found = self._find(request.path_params["task"])
        if found is None:
            return _refusal(HTTPStatus.NOT_FOUND, "this node is not at work on that task")
        post, desk = found
        try:
            signed = SignedTicket.from_bytes(request.headers.get(TICKET, "").encode())
            desk.admit(signed)
        except ReplayError as error:
            return _refusal(HTTPStatus.UNAUTHORIZED, error, {NONCE: desk.nonce})
        except ProtocolError as error:
            return _refusal(HTTPStatus.FORBIDDEN, error)
        ticket = signed.message
        if ticket.action != request.path_params["action"]:
            return _refusal(HTTPStatus.FORBIDDEN, "the ticket is for another action")
        if ticket.size > post.context.store.size_limit:
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the update is larger than the model")
        try:
            return await self._act(request, ticket, post, desk)
        except NotLeaderError as error:
            return _refusal(HTTPStatus.CONFLICT, error)
        except ProtocolError as error:
            return _refusal(HTTPStatus.UNPROCESSABLE_ENTITY, error)
        except (BgflError, ClientDisconnect) as error:
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, error)

    async def _act(self, request: Request, ticket: Ticket, post: Post, desk: Desk) -> Response:
        if ticket.action == "ping":
            await self._in_thread(desk.hear_from, ticket.seat)
        elif ticket.action == "update":
            stamp = SignedStamp.from_bytes(request.headers.get(STAMP, "").encode())
            if stamp.message.seat != ticket.seat or request.headers.get("content-length") != str(ticket.size):
                raise ProtocolError("the update is not the one that the ticket admits")
            if "transfer-encoding" in request.headers:
                raise ProtocolError("an update must state its length")
            await self._in_thread(desk.check, stamp)
            await self._in_thread(desk.receive, stamp, await request.body())
        elif assignment := await self._in_thread(desk.work_for, ticket.seat, hold_seconds(post)):
            return Response(assignment.sealed_weights, headers={WORK: assignment.work.model_dump_json()})
        return Response(status_code=HTTPStatus.NO_CONTENT)

    async def _in_thread(self, call: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)


def _refusal(status: HTTPStatus, reason: object, headers: dict[str, str] | None = None) -> Response:
    """Closing the connection leaves the body unread."""
    return PlainTextResponse(str(reason), status, {"connection": "close", **(headers or {})})
