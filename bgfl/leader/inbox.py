"""The leader's side of a synchronous step: it hands out work, takes in updates, and decides when to stop waiting."""

import math
import secrets
import time
from dataclasses import dataclass

from bgfl.ipfs.spool import Held
from bgfl.leader.session import TaskSession
from bgfl.local.buffers import Data
from bgfl.protocol.envelope import unseal
from bgfl.protocol.errors import BgflError, ProtocolError, UnavailableError
from bgfl.protocol.ledger import Update
from bgfl.protocol.messages import SignedHeader, SignedOrder, SignedTicket, StepId
from bgfl.protocol.turn import Turn
from bgfl.verify.appeals import check_header

_RECHECK_SECONDS = 0.1


class NotLeaderError(BgflError):
    """This node does not lead the caller's group, or no longer does."""


class ReplayError(BgflError):
    """A ticket has another nonce than this inbox's, or a counter that was used before."""


@dataclass(frozen=True)
class Assignment:
    work: SignedOrder
    sealed_weights: Data


class StepInbox:
    """Its state is guarded by the chain reader's condition, so one wait covers both members and the chain."""

    def __init__(self, session: TaskSession) -> None:
        self.nonce = secrets.token_hex(16)
        self.trouble: set[str] = set()
        """What keeps this node from leading just now. Members who are told so treat it as silent."""
        self._session, self._settings = session, session.context.settings.step
        self._assignment: Assignment | None = None
        self._received: dict[int, Update] = {}
        self._held: dict[int, Held] = {}
        self._answered: set[int] = set()
        self._heard: dict[int, float] = {}
        self._counters: dict[int, int] = {}

    def admit(self, signed: SignedTicket) -> None:
        """Refuses a request that is unsigned, replayed, for another task or not from one of this leader's members."""
        session, ticket = self._session, signed.message
        seat = session.task.seats.get(ticket.seat)
        if seat is None:
            raise ProtocolError(f"the task has no seat {ticket.seat}")
        signed.check(session.context.scope, seat.account)
        with session.changed:
            if ticket.nonce != self.nonce or ticket.counter <= self._counters.get(seat.number, 0):
                raise ReplayError("the ticket is replayed or out of date")
            self._counters[seat.number] = ticket.counter
        if not session.chain.reader.state.members[seat.account].roles:
            raise ProtocolError(f"seat {seat.number} has been revoked")

    def hear_from(self, seat: int) -> None:
        if not self._leads(seat):
            self._session.chain.reader.refresh()  # the caller may have seen the election first
        if not self._leads(seat):
            raise NotLeaderError(f"this node does not lead seat {seat}")
        if self.trouble:
            raise UnavailableError(f"the leader cannot reach {' or '.join(sorted(self.trouble))}")
        self._heard[seat] = time.monotonic()

    def work_for(self, seat: int, timeout: float) -> Assignment | None:
        self.hear_from(seat)
        self._session.wait_for(lambda: self._owed_to(seat) or not self._leads(seat), timeout)
        self._heard[seat] = time.monotonic()
        return self._owed_to(seat)

    def check(self, header: SignedHeader) -> None:
        """Whether the update is worth reading."""
        self.hear_from(header.message.seat)
        turn = self._session.turn
        if turn is None:
            raise NotLeaderError("this node has left the task")
        check_header(self._session.context, turn, header, self._settings.count - 1)

    def receive(self, header: SignedHeader, envelope: Data) -> None:
        payload = unseal(envelope, self._session.context.store.key)
        if (payload.codec, payload.digest) != (header.message.codec, header.message.digest):
            raise ProtocolError("the update is not the one that was signed")
        store = self._session.context.store
        update = Update(header=header, cid=store.put_sealed(envelope))
        held = store.spool.hold(update.cid, payload)
        with self._session.changed:
            self._received[update.seat], self._held[update.seat] = update, held
            self._session.changed.notify_all()

    def collect(self, turn: Turn, assignment: Assignment) -> list[Update]:
        """Runs one step. Late updates from earlier steps are returned with those that came in time."""
        session, place = self._session, assignment.work.message.place
        began, quorum_at = time.monotonic(), math.inf
        with session.changed:
            self._assignment, self._answered = assignment, set()
            session.changed.notify_all()
            try:
                for seat, member in turn.members.items():
                    if not member.away:
                        self._heard.setdefault(seat, began)
                while session.is_active and session.turn is turn:
                    now = time.monotonic()
                    updates = self._judgeable(turn, place)
                    awaited, is_quorate = self._attendance(turn, place, updates, now)
                    quorum_at = min(quorum_at, now) if is_quorate else quorum_at
                    grace = self._settings.grace and max(self._settings.grace, quorum_at - began)
                    # With nobody in reach, a pause keeps the leader from filling the chain with empty turns.
                    is_complete = not awaited and (bool(updates) or now >= began + self._settings.silence)
                    if is_complete or now >= min(quorum_at + grace, began + self._settings.deadline):
                        self._answered = {each.seat for each in updates if each.header.message.place == place}
                        self._received = {}
                        return updates
                    session.changed.wait(_RECHECK_SECONDS)
            finally:
                # An asynchronous step may close at once, so its work stays on offer while its result is voted on.
                self._assignment = assignment if self._settings.is_asynchronous else None
        raise NotLeaderError("the turn ended before its step did")

    def release(self) -> None:
        """Lets go of the contents of the updates that were collected."""
        with self._session.changed:
            self._held = {seat: held for seat, held in self._held.items() if seat in self._received}

    def stand_down(self) -> None:
        """Forgets who was heard, so that a later term gives every member time to find this node."""
        with self._session.changed:
            self._heard.clear()
            self._held.clear()

    def _attendance(self, turn: Turn, place: StepId, updates: list[Update], now: float) -> tuple[bool, bool]:
        """Whether anyone is still worth waiting for, and whether a quorum has answered.

        Nobody waits for a member that has gone silent. One that missed the last turn is waited for only if there
        is nothing else, and is back as soon as an update of its own is judged.
        """
        trainers = [seat for seat in turn.members if self._session.trains_in(turn, seat) and self._leads(seat)]
        alive = {seat for seat in trainers if now - self._heard.get(seat, -math.inf) < self._settings.silence}
        on_time = {update.seat for update in updates if update.header.message.place == place}
        missing = {seat for seat in alive - on_time if not updates or not turn.members[seat].away}
        expected = len(missing | {update.seat for update in updates})
        return bool(missing), len(updates) >= max(1, math.ceil(self._settings.quorum * expected))

    def _judgeable(self, turn: Turn, place: StepId) -> list[Update]:
        return [
            update
            for seat, update in sorted(self._received.items())
            if self._leads(seat) and turn.takes(update.header.message, place.step)
        ]

    def _owed_to(self, seat: int) -> Assignment | None:
        assignment, turn, sent = self._assignment, self._session.turn, self._received.get(seat)
        if assignment is None or turn is None or seat not in turn.members or not self._session.trains_in(turn, seat):
            return None
        place = assignment.work.message.place
        # In an asynchronous group, a second update would take the place of one that is yet to be judged.
        is_waiting = sent and self._settings.is_asynchronous and turn.takes(sent.header.message, place.step)
        is_answered = seat in self._answered or is_waiting or (sent and sent.header.message.place == place)
        return None if is_answered or (place.group, place.turn) != (turn.group, turn.number) else assignment

    def _leads(self, seat: int) -> bool:
        return self._session.leads and self._session.task.seats[seat].group == self._session.seat.group
