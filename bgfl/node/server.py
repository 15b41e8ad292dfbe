"""The HTTP endpoint at which members reach this node when it leads."""

import asyncio
import re
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus

from bgfl.ipfs.endpoints import Awaited
from bgfl.leader.inbox import ReplayError, StepInbox
from bgfl.leader.session import NotLeaderError, TaskSession
from bgfl.local.buffers import Data
from bgfl.net.server import Answer, Request, Server, body_of, in_thread, refusal
from bgfl.node.links import HEADER, NONCE, TICKET, WORK, hold_seconds, sealed_text, unsealed_text
from bgfl.node.site import Site
from bgfl.node.uploads import Uploads
from bgfl.protocol.errors import BgflError, InputError, ProtocolError
from bgfl.protocol.masking.messages import SignedAnswer
from bgfl.protocol.messages import Message, SignedHeader, SignedTicket, Ticket

_PATH = re.compile(r"/tasks/([0-9]{1,10})/(\w+)")


class Endpoint:
    """`find` gives this node's session and inbox in a task. Nothing of a body is read before its ticket is checked."""

    def __init__(self, site: Site, find: Callable[[int], tuple[TaskSession, StepInbox] | None]) -> None:
        host, port = site.host, site.port
        try:
            listener = socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0], backlog=1024)
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        self.port: int = listener.getsockname()[1]
        self._find, self._server = find, Server(listener, self._handle)
        self._uploads = Uploads(site.folder)

    def start(self) -> None:
        threading.Thread(target=self._server.serve_forever, name="server", daemon=True).start()

    def stop(self) -> None:
        self._server.stop()

    async def _handle(self, request: Request) -> Answer:
        self._loop = asyncio.get_running_loop()
        return await asyncio.to_thread(self._answer, request)

    def _answer(self, request: Request) -> Answer:
        path = _PATH.fullmatch(request.raw_path)
        if path is None or (found := self._find(int(path[1]))) is None:
            return refusal(HTTPStatus.NOT_FOUND, "this node is not at work on that task")
        session, inbox = found
        if path[2] == "awaited":
            return Answer(HTTPStatus.OK, Awaited(seats=inbox.awaited()).to_bytes())
        try:
            signed = SignedTicket.from_bytes(request.headers.get(TICKET, "").encode())
            inbox.admit(signed)
        except ReplayError as error:
            return refusal(HTTPStatus.UNAUTHORIZED, error, **{NONCE: inbox.nonce})
        except ProtocolError as error:
            return refusal(HTTPStatus.FORBIDDEN, error)
        ticket = signed.message
        if ticket.action != path[2]:
            return refusal(HTTPStatus.FORBIDDEN, "the ticket is for another action")
        if ticket.size > session.context.message_limit:
            return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the update is larger than the model")
        try:
            return self._act(request, ticket, session, inbox)
        except NotLeaderError as error:
            return refusal(HTTPStatus.CONFLICT, error)
        except ProtocolError as error:
            return refusal(HTTPStatus.UNPROCESSABLE_ENTITY, error)
        except BgflError as error:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, error)

    def _act(self, request: Request, ticket: Ticket, session: TaskSession, inbox: StepInbox) -> Answer:
        if ticket.action == "ping":
            inbox.hear_from(ticket.seat)
        elif ticket.action == "update":
            self._take_update(request, ticket, session, inbox)
        elif ticket.action == "talk":
            inbox.hear_from(ticket.seat)
            if ticket.size:
                self._take_answer(request, ticket, session, inbox)
            if prompt := inbox.prompt_for(ticket.seat, hold_seconds(session)):
                return Answer(HTTPStatus.OK, prompt)
        elif assignment := inbox.work_for(ticket.seat, hold_seconds(session)):
            weights = assignment.sealed_weights if ticket.action == "work" else b""
            return Answer(HTTPStatus.OK, weights, {WORK: sealed_text(session, assignment.work)})
        return Answer(HTTPStatus.NO_CONTENT)

    def _take_update(self, request: Request, ticket: Ticket, session: TaskSession, inbox: StepInbox) -> None:
        header = SignedHeader.from_bytes(unsealed_text(session, request.headers.get(HEADER, "")))
        _check_sender(header.message, ticket)
        inbox.check(header)
        with self._body(request, ticket) as envelope:
            inbox.receive(header, envelope)

    def _take_answer(self, request: Request, ticket: Ticket, session: TaskSession, inbox: StepInbox) -> None:
        """One that comes with an upload is in a header, so that it is checked before the upload is read."""
        if has_upload := HEADER in request.headers:
            signed = SignedAnswer.from_bytes(unsealed_text(session, request.headers[HEADER]))
        else:
            with self._body(request, ticket) as envelope:
                signed = SignedAnswer.from_bytes(session.context.store.unseal(envelope).data)
        _check_sender(signed.message, ticket)
        inbox.prompter.check(signed)
        with self._body(request, ticket) if has_upload else nullcontext() as upload:
            inbox.prompter.receive(signed, upload)

    def _body(self, request: Request, ticket: Ticket) -> AbstractContextManager[Data]:
        if request.headers.get("content-length") != str(ticket.size):
            raise ProtocolError("the update is not the one that the ticket admits")
        return self._uploads.received(in_thread(body_of(request, ticket.size), self._loop), ticket.size)


def _check_sender(message: Message, ticket: Ticket) -> None:
    if message.seat != ticket.seat:
        raise ProtocolError("the update is not the one that the ticket admits")
