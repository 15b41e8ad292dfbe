"""The leader's side of a synchronous step: it hands out work, takes in updates, and decides when to stop waiting."""

import logging
import math
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass

from bgfl.chain.condition import SelectiveCondition
from bgfl.ipfs.spool import Held
from bgfl.leader.prompting import Prompter
from bgfl.leader.session import NotLeaderError, TaskSession
from bgfl.local.buffers import Data
from bgfl.protocol.errors import BgflError, ProtocolError, UnavailableError
from bgfl.protocol.ledger import Update
from bgfl.protocol.masking.messages import Offer
from bgfl.protocol.masking.roster import can_hide
from bgfl.protocol.messages import SignedHeader, SignedOrder, SignedTicket, StepId
from bgfl.protocol.turn import Turn
from bgfl.verify.appeals import check_header
from bgfl.verify.masked_updates import offer_of

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 0.1


class ReplayError(BgflError):
    """A ticket has another nonce than this inbox's, or a counter that was used before."""


@dataclass(frozen=True)
class Assignment:
    work: SignedOrder
    sealed_weights: Data


class StepInbox:
    """Safe to share between threads. Its lock is its own, and is never held while the chain's is asked for."""

    def __init__(self, session: TaskSession) -> None:
        self.nonce = secrets.token_hex(16)
        self._session, self._settings = session, session.context.settings.step
        self._changed = SelectiveCondition()
        self._troubles: frozenset[str] = frozenset()
        self._assignment: Assignment | None = None
        self._asked: frozenset[int] = frozenset()
        self._awaited: frozenset[int] = frozenset()
        self._received: dict[int, Update] = {}
        self._held: dict[int, Held] = {}
        self._heard: dict[int, float] = {}
        self._counters: dict[tuple[int, bool], int] = {}
        self.prompter = Prompter(session, self._changed, self._is_alive)

    def note_reach(self, what: str, *, is_reached: bool) -> None:
        """While this node cannot reach something that leading takes, its members are told so, and count it silent."""
        with self._changed:
            self._troubles = self._troubles - {what} if is_reached else self._troubles | {what}

    def admit(self, signed: SignedTicket) -> None:
        """Refuses a request that is unsigned, replayed, for another task or not from one of this leader's members."""
        session, ticket = self._session, signed.message
        seat = session.task.seats.get(ticket.seat)
        if seat is None:
            raise ProtocolError(f"the task has no seat {ticket.seat}")
        signed.check(session.context.scope, seat.account)
        line = seat.number, ticket.action == "talk"  # a member talks on a line of its own
        with self._changed:
            if ticket.nonce != self.nonce or ticket.counter <= self._counters.get(line, 0):
                raise ReplayError("the ticket is replayed or out of date")
            self._counters[line] = ticket.counter
        if not session.chain.reader.state.members[seat.account].roles:
            raise ProtocolError(f"seat {seat.number} has been revoked")

    def hear_from(self, seat: int) -> None:
        if not self._leads(seat):
            self._session.chain.reader.refresh()  # the caller may have seen the election first
        if not self._leads(seat):
            raise NotLeaderError(f"this node does not lead seat {seat}")
        if troubles := self._troubles:
            raise UnavailableError(f"the leader cannot reach {' or '.join(sorted(troubles))}")
        self._heard[seat] = time.monotonic()

    def work_for(self, seat: int, timeout: float) -> Assignment | None:
        self.hear_from(seat)
        with self._changed:
            self._changed.wait_for(lambda: self._owed_to(seat) or not self._leads(seat), timeout)
            self._heard[seat] = time.monotonic()
            return self._owed_to(seat)

    def prompt_for(self, seat: int, timeout: float) -> Data | None:
        """It is sealed."""
        with self._changed:
            self._changed.wait_for(lambda: self.prompter.owed_to(seat) or not self._leads(seat), timeout)
            return self.prompter.owed_to(seat)

    def check(self, header: SignedHeader) -> None:
        """Whether the update is worth reading."""
        self.hear_from(header.message.seat)
        turn = self._session.turn
        if turn is None:
            raise NotLeaderError("this node has left the task")
        check_header(self._session.context, turn, header, self._settings.count - 1)

    def receive(self, header: SignedHeader, envelope: Data) -> None:
        store = self._session.context.store
        payload = store.unseal(envelope)
        if (payload.codec, payload.digest) != (header.message.codec, header.message.digest):
            raise ProtocolError("the update is not the one that was signed")
        held = {}
        if self._session.task.is_masked:
            update = Update(header=header, offer=Offer.from_bytes(payload.data))
            if len(offer_of(update).keys) > len(self._session.task.seats):
                raise ProtocolError("the offer has more keys than the task has seats")
        else:
            update = Update(header=header, cid=(cid := store.put_sealed(envelope)))
            held[update.seat] = store.spool.hold(cid, payload)
        with self._changed:
            self._received[update.seat] = update
            self._held |= held
            self._changed.notify_all()

    def collect(self, turn: Turn, assignment: Assignment) -> list[Update]:
        """Runs one step. Late updates from earlier steps are returned with those that came in time."""
        asked = frozenset(seat for seat in turn.members if self._session.trains_in(turn, seat))
        with self._changed:
            self._assignment, self._asked = assignment, asked
            self._changed.notify_all()
            try:
                updates = self._wait_for_updates(turn, assignment.work.message.place)
            finally:
                self._awaited = frozenset()
                # An asynchronous step may close at once, so its work stays on offer while its result is voted on.
                self._assignment = assignment if self._settings.is_asynchronous else None
            self._asked -= self._on_time(updates, assignment.work.message.place)
            self._received = {}
            return updates

    def awaited(self) -> frozenset[int]:
        """The seats that the step under way waits for."""
        with self._changed:
            return self._awaited | self.prompter.awaited()

    def release(self) -> None:
        """Lets go of the contents of the updates that were collected."""
        with self._changed:
            self._held = {seat: held for seat, held in self._held.items() if seat in self._received}
            self.prompter.release()

    def stand_down(self) -> None:
        """Sends waiting members away, and forgets who was heard, so that a later term gives all time to come back."""
        with self._changed:
            self._heard.clear()
            self._held.clear()
            self.prompter.release()
            self._changed.notify_all()

    def _wait_for_updates(self, turn: Turn, place: StepId) -> list[Update]:
        settings, began, quorum_at = self._settings, time.monotonic(), math.inf
        for seat, member in turn.members.items():
            if not member.away:
                self._heard.setdefault(seat, began)
        while self._session.is_active and self._session.turn is turn:
            now, updates = time.monotonic(), self._judgeable(turn, place)
            sent = {update.seat for update in updates}
            is_enough = can_hide(turn, sent) if self._session.task.is_masked else bool(sent)
            missing = self._worth_waiting_for(turn, place, updates, is_enough=is_enough)
            self._awaited = frozenset(missing)
            if is_enough and len(sent) >= math.ceil(settings.quorum * len(missing | sent)):
                quorum_at = min(quorum_at, now)
            grace = settings.grace and max(settings.grace, quorum_at - began)
            # With nobody in reach, a pause keeps the leader from filling the chain with empty turns.
            is_complete = not missing and (is_enough or bool(self._failed(turn)) or now >= began + settings.silence)
            if is_complete or now >= min(quorum_at + grace, began + settings.deadline):
                self._note_absences(turn, self._asked - sent - self._failed(turn))
                return updates
            self._pause()
        raise NotLeaderError("the turn ended before its step did")

    def _worth_waiting_for(self, turn: Turn, place: StepId, updates: list[Update], *, is_enough: bool) -> set[int]:
        """One that missed the last turn only if there is too little else, and a silent one only as a last hope."""
        is_last_hope = not is_enough and self._has_nobody_else(turn)
        return {
            seat
            for seat in self._asked - self._on_time(updates, place) - self._failed(turn)
            if self._leads(seat)
            and (is_last_hope or self._is_alive(seat))
            and not (is_enough and turn.members[seat].away)
        }

    def _has_nobody_else(self, turn: Turn) -> bool:
        """Whether a masked group that is too small has none to join, and so would only use up the task's rounds."""
        task = self._session.task
        return task.is_masked and all(seat.number in turn.members for seat in list(task.seats.values()) if seat.group)

    def _is_alive(self, seat: int) -> bool:
        return time.monotonic() - self._heard.get(seat, -math.inf) < self._settings.silence

    def _pause(self) -> None:
        """Time in which this process stood still is no silence of its members'."""
        began = time.monotonic()
        self._changed.wait(_RECHECK_SECONDS)
        if (stalled := time.monotonic() - began - _RECHECK_SECONDS) > 0:
            self._heard.update({seat: heard + stalled for seat, heard in list(self._heard.items())})

    def _note_absences(self, turn: Turn, seats: Iterable[int]) -> None:
        """Once, when a member begins to be missed."""
        for seat in sorted(seat for seat in seats if not turn.members[seat].away):
            why = "had not finished" if self._is_alive(seat) else f"was silent for {self._settings.silence:g} s"
            log.info("task %d: the step closed without seat %d, which %s", self._session.task.number, seat, why)

    def _failed(self, turn: Turn) -> set[int]:
        return {seat for seat in self._asked if self._session.task.seats[seat].faulted_in == (turn.group, turn.number)}

    def _judgeable(self, turn: Turn, place: StepId) -> list[Update]:
        return [
            update
            for seat, update in sorted(self._received.items())
            if self._leads(seat) and turn.takes(update.header.message, place.step)
        ]

    def _owed_to(self, seat: int) -> Assignment | None:
        assignment, turn, sent = self._assignment, self._session.turn, self._received.get(seat)
        if assignment is None or turn is None or seat not in self._asked:
            return None
        place = assignment.work.message.place
        # In an asynchronous group, a second update would take the place of one that is yet to be judged.
        is_waiting = sent and self._settings.is_asynchronous and turn.takes(sent.header.message, place.step)
        is_answered = is_waiting or (sent and sent.header.message.place == place)
        return None if is_answered or (place.group, place.turn) != (turn.group, turn.number) else assignment

    def _leads(self, seat: int) -> bool:
        return self._session.leads and self._session.task.seats[seat].group == self._session.seat.group

    @staticmethod
    def _on_time(updates: list[Update], place: StepId) -> set[int]:
        return {update.seat for update in updates if update.header.message.place == place}
