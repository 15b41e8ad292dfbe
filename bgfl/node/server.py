"""The HTTP endpoint at which members reach this node when it leads."""

import re
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus

from bgfl.leader.inbox import Desk, NotLeaderError, ReplayError
from bgfl.leader.session import Post
from bgfl.net.server import Answer, Request, Server, refusal
from bgfl.node.links import NONCE, STAMP, TICKET, WORK, hold_seconds
from bgfl.node.site import Site
from bgfl.node.uploads import Uploads
from bgfl.protocol.errors import BgflError, InputError, ProtocolError
from bgfl.protocol.messages import SignedStamp, SignedTicket, Ticket

_PATH = re.compile(r"/tasks/([0-9]{1,10})/(\w+)")
_IDLE_SECONDS = 60


class Endpoint:
    """`find` gives this node's post and desk in a task. Nothing of a body is read before its ticket is checked."""

    def __init__(self, site: Site, find: Callable[[int], tuple[Post, Desk] | None]) -> None:
        host, port = site.host, site.port
        try:
            listener = socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0], backlog=1024)
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        self.port: int = listener.getsockname()[1]
        self._find, self._server = find, Server(listener, self._handle, idle_seconds=_IDLE_SECONDS)
        self._uploads = Uploads(site.folder)

    def start(self) -> None:
        threading.Thread(target=self._server.serve_forever, name="server", daemon=True).start()

    def stop(self) -> None:
        self._server.stop()

    def _handle(self, request: Request) -> Answer:
        path = _PATH.fullmatch(request.path)
        if path is None or (found := self._find(int(path[1]))) is None:
            return refusal(HTTPStatus.NOT_FOUND, "this node is not at work on that task")
        post, desk = found
        try:
            signed = SignedTicket.from_bytes(request.headers.get(TICKET, "").encode())
            desk.admit(signed)
        except ReplayError as error:
            return refusal(HTTPStatus.UNAUTHORIZED, error, **{NONCE: desk.nonce})
        except ProtocolError as error:
            return refusal(HTTPStatus.FORBIDDEN, error)
        ticket = signed.message
        if ticket.action != path[2]:
            return refusal(HTTPStatus.FORBIDDEN, "the ticket is for another action")
        if ticket.size > post.context.store.size_limit:
            return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the update is larger than the model")
        try:
            return self._act(request, ticket, post, desk)
        except NotLeaderError as error:
            return refusal(HTTPStatus.CONFLICT, error)
        except ProtocolError as error:
            return refusal(HTTPStatus.UNPROCESSABLE_ENTITY, error)
        except BgflError as error:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, error)

    def _act(self, request: Request, ticket: Ticket, post: Post, desk: Desk) -> Answer:
        if ticket.action == "ping":
            desk.hear_from(ticket.seat)
        elif ticket.action == "update":
            self._take_update(request, ticket, desk)
        elif assignment := desk.work_for(ticket.seat, hold_seconds(post)):
            return Answer(HTTPStatus.OK, assignment.sealed_weights, {WORK: assignment.work.model_dump_json()})
        return Answer(HTTPStatus.NO_CONTENT)

    def _take_update(self, request: Request, ticket: Ticket, desk: Desk) -> None:
        stamp = SignedStamp.from_bytes(request.headers.get(STAMP, "").encode())
        if stamp.message.seat != ticket.seat or request.headers.get("content-length") != str(ticket.size):
            raise ProtocolError("the update is not the one that the ticket admits")
        desk.check(stamp)
        with self._uploads.received(request.body(ticket.size), ticket.size) as envelope:
            desk.receive(stamp, envelope)
