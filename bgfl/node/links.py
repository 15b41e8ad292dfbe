"""A member's line to its leader."""

import base64
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from http import HTTPStatus
from typing import NamedTuple, Protocol

from urllib3 import BaseHTTPResponse

from bgfl.ipfs.endpoints import route_to
from bgfl.keys.keyring import MissingKeyError
from bgfl.leader.inbox import Assignment, StepInbox
from bgfl.leader.session import NotLeaderError, TaskSession
from bgfl.local.buffers import Data
from bgfl.net.routes import Route, read, reason
from bgfl.protocol.base import Record
from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import BgflError, ProtocolError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.protocol.masking.messages import Prompt, SignedAnswer
from bgfl.protocol.messages import Action, SignedHeader, SignedOrder, SignedTicket, Ticket
from bgfl.protocol.traffic import Meter

TICKET, HEADER, WORK, NONCE = "bgfl-ticket", "bgfl-header", "bgfl-work", "bgfl-nonce"
_REQUEST_LINE_BYTES = 100
_REFUSALS: dict[int, type[BgflError]] = {
    HTTPStatus.CONFLICT: NotLeaderError,
    HTTPStatus.UNPROCESSABLE_ENTITY: ProtocolError,
}


def ping_seconds(session: TaskSession) -> float:
    """How often a busy member says that it is alive."""
    return session.context.settings.step.silence / 4


def hold_seconds(session: TaskSession) -> float:
    """How long a request for work is held open. Its answer must come before the member takes it for silence."""
    return session.context.settings.step.silence / 2


def sealed_text(session: TaskSession, message: Record) -> str:
    """For an HTTP header. The digest in a message would let a listener confirm a guess at the weights."""
    return base64.b64encode(session.context.store.seal(Payload.of(Codec.JSON, message.to_bytes()))).decode()


def unsealed_text(session: TaskSession, text: str) -> Data:
    try:
        return session.context.store.unseal(base64.b64decode(text)).data
    except ValueError:
        raise ProtocolError("a header is not in Base64") from None


class Said(NamedTuple):
    """An answer in a masked exchange. That to the first prompt comes with the masked update, sealed."""

    answer: SignedAnswer
    upload: Data | None


class Link(Protocol):
    """Each call raises `NotLeaderError`, `UnavailableError`, or `ProtocolError` if the message was refused."""

    def ping(self) -> None: ...

    def work(self, *, with_weights: bool = True) -> Assignment | None: ...

    def deliver(self, header: SignedHeader, envelope: Data) -> None: ...

    def talk(self, said: Said | None) -> Prompt | None:
        """Hands over an answer, and waits a while for the next prompt."""


class OwnLink:
    """For a leader that trains too."""

    def __init__(self, session: TaskSession, inbox: StepInbox) -> None:
        self._session, self._inbox = session, inbox

    def ping(self) -> None:
        self._inbox.hear_from(self._session.seat.number)

    def work(self, *, with_weights: bool = True) -> Assignment | None:
        return self._inbox.work_for(self._session.seat.number, hold_seconds(self._session))

    def deliver(self, header: SignedHeader, envelope: Data) -> None:
        self._inbox.check(header)
        self._inbox.receive(header, envelope)

    def talk(self, said: Said | None) -> Prompt | None:
        session, inbox = self._session, self._inbox
        inbox.hear_from(session.seat.number)
        if said:
            inbox.prompter.receive(*said)
        sealed = inbox.prompt_for(session.seat.number, hold_seconds(session))
        return Prompt.from_bytes(session.context.store.unseal(sealed).data) if sealed else None


class HttpLink:
    """Weights are sealed and every message is signed, so plain HTTP gives nothing away but sizes and times."""

    def __init__(self, session: TaskSession, endpoint: str, meter: Meter) -> None:
        self._session, self._endpoint, self._meter = session, endpoint, meter
        self._nonce, self._counter = "", 0

    def ping(self) -> None:
        self._request("ping")

    def work(self, *, with_weights: bool = True) -> Assignment | None:
        headers, body = self._request("work" if with_weights else "order")
        if WORK not in headers:
            return None
        return Assignment(
            SignedOrder.from_bytes(self._opened(lambda: unsealed_text(self._session, headers[WORK]))), body
        )

    def deliver(self, header: SignedHeader, envelope: Data) -> None:
        if not self._nonce:
            self.ping()
        self._request("update", envelope, {HEADER: sealed_text(self._session, header)})

    def talk(self, said: Said | None) -> Prompt | None:
        store, headers, body = self._session.context.store, {}, None
        if said and said.upload:
            headers[HEADER], body = sealed_text(self._session, said.answer), said.upload
        elif said:
            body = store.seal(Payload.of(Codec.JSON, said.answer.to_bytes()))
        _, sealed = self._request("talk", body or b"", headers)
        return Prompt.from_bytes(self._opened(lambda: store.unseal(sealed).data)) if sealed else None

    def _opened(self, unseal: Callable[[], Data]) -> Data:
        try:
            return unseal()
        except MissingKeyError:  # the leader may have seen a new key first
            self._session.chain.reader.refresh()
            return unseal()

    @cached_property
    def _route(self) -> Route:
        return route_to(self._endpoint)

    def _request(
        self, action: Action, body: Data = b"", headers: dict[str, str] | None = None
    ) -> tuple[Mapping[str, str], Data]:
        head, content = self._exchange(action, body, headers or {})
        if head.status == HTTPStatus.UNAUTHORIZED:
            self._nonce = head.headers.get(NONCE, "")[:64]
            head, content = self._exchange(action, body, headers or {})
        if head.status < HTTPStatus.MULTIPLE_CHOICES:
            return head.headers, content
        raise _REFUSALS.get(head.status, UnavailableError)(
            f"the leader answered {head.status}: {bytes(content[:200])!r}"
        )

    def _exchange(self, action: Action, body: Data, headers: dict[str, str]) -> tuple[BaseHTTPResponse, Data]:
        session, limit = self._session, self._session.context.message_limit
        self._counter = max(self._counter + 1, time.time_ns())
        ticket = Ticket(
            scope=session.context.scope,
            seat=session.seat.number,
            action=action,
            nonce=self._nonce,
            counter=self._counter,
            size=len(body),
        )
        headers = {TICKET: SignedTicket.by(session.chain.identity, ticket).model_dump_json(), **headers}
        timeout = session.context.settings.step.silence + len(body) / MIB
        try:
            with self._route.post(f"/tasks/{session.task.number}/{action}", headers, [body], timeout) as reply:
                content = read(reply, limit)
        except (OSError, ValueError) as error:
            self._nonce = ""
            raise UnavailableError(f"the leader at {self._endpoint!r} cannot be reached: {reason(error)}") from None
        self._meter("uplink" if body else "downlink", _REQUEST_LINE_BYTES + _size(headers) + len(body))
        self._meter("downlink", _size(reply.headers) + len(content))
        return reply, content


def _size(headers: Mapping[str, str]) -> int:
    return sum(len(f"{name}: {value}\r\n") for name, value in headers.items())
