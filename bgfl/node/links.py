"""A member's line to its leader."""

import http.client
import time
from typing import Any, Literal, Protocol

import urllib3

from bgfl.leader.desk import Assignment, Desk, NotLeaderError
from bgfl.leader.post import Post
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.protocol.messages import SignedStamp, SignedTicket, SignedWork, Ticket
from bgfl.protocol.traffic import Channel, Meter

TICKET, STAMP, WORK, NONCE = "bgfl-ticket", "bgfl-stamp", "bgfl-work", "bgfl-nonce"
Action = Literal["ping", "work", "update"]


def hold_seconds(post: Post) -> float:
    """How long a request for work is held open, and how often a busy member says that it is alive."""
    return post.context.settings.step.silence / 4


class Link(Protocol):
    """Each call raises `NotLeaderError`, `UnavailableError`, or `ProtocolError` if the message was refused."""

    def ping(self) -> None: ...

    def work(self) -> Assignment | None: ...

    def deliver(self, stamp: SignedStamp, envelope: bytes) -> None: ...


class OwnLink:
    """For a leader that trains too."""

    def __init__(self, post: Post, desk: Desk) -> None:
        self._post, self._desk = post, desk

    def ping(self) -> None:
        self._desk.hear_from(self._post.seat.number)

    def work(self) -> Assignment | None:
        return self._desk.work_for(self._post.seat.number, hold_seconds(self._post))

    def deliver(self, stamp: SignedStamp, envelope: bytes) -> None:
        self._desk.check(stamp)
        self._desk.receive(stamp, envelope)


class HttpLink:
    """Weights are sealed and every message is signed, so plain HTTP gives nothing away but sizes and times."""

    def __init__(self, post: Post, endpoint: str, meter: Meter) -> None:
        self._post, self._endpoint, self._meter = post, endpoint, meter
        self._nonce, self._counter = "", 0
        self._pool = urllib3.PoolManager(1, retries=False)

    def ping(self) -> None:
        self._request("ping")

    def work(self) -> Assignment | None:
        headers, body = self._request("work")
        return Assignment(SignedWork.from_bytes(headers[WORK].encode()), body) if WORK in headers else None

    def deliver(self, stamp: SignedStamp, envelope: bytes) -> None:
        if not self._nonce:
            self.ping()
        self._request("update", envelope, {STAMP: stamp.model_dump_json()})

    def _request(self, action: Action, body: bytes = b"", headers: dict[str, str] | None = None) -> tuple[Any, bytes]:
        status, reply_headers, reply = self._exchange(action, body, headers or {})
        if status == http.HTTPStatus.UNAUTHORIZED:
            self._nonce = reply_headers.get(NONCE, "")[:64]
            status, reply_headers, reply = self._exchange(action, body, headers or {})
        if status < 300:
            return reply_headers, reply
        kinds = {http.HTTPStatus.CONFLICT: NotLeaderError, http.HTTPStatus.UNPROCESSABLE_ENTITY: ProtocolError}
        raise kinds.get(status, UnavailableError)(f"the leader answered {status}: {reply[:200]!r}")

    def _exchange(self, action: Action, body: bytes, headers: dict[str, str]) -> tuple[Any, Any, bytes]:
        post, limit = self._post, self._post.context.store.size_limit
        self._counter = max(self._counter + 1, time.time_ns())
        ticket = Ticket(
            scope=post.context.scope,
            seat=post.seat.number,
            action=action,
            nonce=self._nonce,
            counter=self._counter,
            size=len(body),
        )
        headers = {TICKET: SignedTicket.by(post.chain.identity, ticket).model_dump_json(), **headers}
        url = f"{self._endpoint.rstrip('/')}/tasks/{post.task.number}/{action}"
        timeout = post.context.settings.step.silence + len(body) / MIB
        try:
            reply = self._pool.urlopen(
                "POST", url, False, body=body, headers=headers, timeout=timeout, preload_content=False
            )
            content = reply.read(limit + 1, decode_content=False)
            reply.close()
            reply.release_conn()
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            self._nonce = ""
            raise UnavailableError(f"the leader at {self._endpoint!r} cannot be reached: {error}") from None
        channel: Channel = "uplink" if action == "update" else "downlink"
        self._meter(channel, _head_size(url, headers) + len(body))
        self._meter("downlink", _head_size("HTTP/1.1 200 OK", reply.headers) + len(content))
        return reply.status, reply.headers, content


def _head_size(first_line: str, headers: Any) -> int:
    return len(first_line) + 4 + sum(len(name) + len(value) + 4 for name, value in headers.items())
