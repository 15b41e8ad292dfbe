"""A member's part in a step: fetch work, train, deliver. Meanwhile it watches its leader."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from bgfl.chain.abi import RevertError
from bgfl.leader.inbox import Assignment, NotLeaderError
from bgfl.leader.session import TaskSession
from bgfl.local.buffers import Data
from bgfl.node.compression import Compressor
from bgfl.node.folder import TaskFolder
from bgfl.node.links import Link, ping_seconds
from bgfl.node.mobility import Roamer
from bgfl.node.trainer import Trainer
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Codec, Payload, seal, unseal
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.formulas import MAX_MARK
from bgfl.protocol.ledger import Update
from bgfl.protocol.merging import apply_change, no_change
from bgfl.protocol.messages import SignedHeader, StepId, UpdateHeader, WorkOrder
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn

log = logging.getLogger(__name__)
T = TypeVar("T")

_RETRY_SECONDS = 0.1
_UNDELIVERED = "undelivered"


@dataclass(frozen=True)
class Outgoing:
    header: SignedHeader
    envelope: Data


class GroupMember:
    def __init__(
        self, session: TaskSession, trainer: Trainer, link_to: Callable[[int], Link], folder: TaskFolder
    ) -> None:
        self.session, self._trainer, self._link_to, self._folder = session, trainer, link_to, folder
        self._compressor = Compressor(session.context.settings, session.context.manifest, folder)
        self._roamer = Roamer(session)
        self._latest = self._recover()
        self._latest_base = ""
        self._is_delivered = self._latest is None
        self._is_saved = not self._is_delivered
        self._delivered_to = 0
        self._unjudged_since: tuple[int, StepId] | None = None
        self._contact = 0, time.monotonic()

    def serve(self) -> None:
        """One exchange with the leader, and the training that it calls for."""
        if not self.session.wait_for(lambda: (turn := self.session.turn) and turn.leader):
            return
        if self._latest and (not self._is_delivered or self._is_stranded(self._latest)):
            self._deliver(self._latest)
        elif assignment := self._with_leader(self._fetch_work):
            self._latest, self._is_delivered = self._answer(*assignment), False
        self._appeal_if_left_out()

    def _fetch_work(self, link: Link) -> tuple[WorkOrder, Tensors] | None:
        assignment = link.work()
        return self._opened(assignment) if assignment else None

    def _opened(self, assignment: Assignment) -> tuple[WorkOrder, Tensors]:
        """A turn's first step must start from the version that the chain names."""
        session, work = self.session, assignment.work.message
        if (work.place.group, work.place.turn) not in session.task.turns:
            session.chain.reader.refresh()
        turn = session.task.turns.get((work.place.group, work.place.turn))
        if turn is None or (turn.leader, turn.base) != (work.seat, work.place.base):
            raise ProtocolError("the work is not from the leader of its turn")
        assignment.work.check(session.context.scope, session.task.seats[turn.leader].account)
        payload = unseal(assignment.sealed_weights, session.context.store.key)
        expected = work.digest if work.place.step else session.task.versions[turn.base].model.digest
        if payload.digest != expected or work.digest != expected:
            raise ProtocolError("the leader sent other weights than its turn starts from")
        return work, codecs.decode(session.context.manifest, payload)

    def _answer(self, work: WorkOrder, base: Tensors) -> Outgoing:
        """A leader that has restarted asks again for what this node has already trained."""
        if self._latest and (self._latest.header.message.place, self._latest_base) == (work.place, work.digest):
            return self._latest
        session = self.session
        training: Future[Payload] = Future()
        threading.Thread(target=self._train, args=(base, work.place, training), name="training", daemon=True).start()
        while not wait([training], ping_seconds(session)).done and session.is_active:
            with suppress(UnavailableError, RevertError):  # the training goes on
                self._with_leader(lambda link: link.ping())
        payload, self._latest_base = training.result(), work.digest
        scope, seat = session.context.scope, session.seat.number
        error = self._claimed_error(payload, base, work.place) if session.context.settings.imdus.claims else None
        header = UpdateHeader(
            scope=scope, seat=seat, place=work.place, codec=payload.codec, digest=payload.digest, error=error
        )
        return Outgoing(SignedHeader.by(session.chain.identity, header), seal(payload, session.context.store.key))

    def _train(self, base: Tensors, place: StepId, result: Future[Payload]) -> None:
        try:
            payload = self._compressor.encode(base, self._trainer.train(base, place))
        except Exception:
            # An empty update keeps the group from waiting for this node.
            log.exception("task %d: training failed", self.session.task.number)
            payload = codecs.encode_exactly(no_change(self.session.context.manifest, base))
        result.set_result(payload)

    def _claimed_error(self, payload: Payload, base: Tensors, place: StepId) -> int | None:
        """Of the update as others will decode it. One that they cannot decode has none."""
        context = self.session.context
        try:
            change = codecs.decode(context.manifest, payload)
        except ProtocolError:
            return None
        version = context.model(place.base) if place.step else base
        return MAX_MARK - context.mark(apply_change(context.manifest, version, change))

    def _is_stranded(self, outgoing: Outgoing) -> bool:
        """A late update may reach a leader between turns, and the next turn may have another."""
        session, turn, step = self.session, self.session.turn, self.session.context.settings.step
        if turn is None or turn.leader == self._delivered_to:
            return False
        return (session.seat.away or step.is_asynchronous) and turn.takes(outgoing.header.message, step.count)

    def _deliver(self, outgoing: Outgoing) -> None:
        def send(link: Link) -> bool:
            try:
                link.deliver(outgoing.header, outgoing.envelope)
            except ProtocolError as error:
                log.info("task %d: the leader refused an update: %s", self.session.task.number, error)
            return True

        self._is_delivered, self._delivered_to = bool(self._with_leader(send)), self._contact[0]
        if self._is_delivered and (turn := self.session.turn):
            self._unjudged_since = self._unjudged_since or (turn.number, outgoing.header.message.place)
        if self._is_delivered and self._is_saved:
            self._folder.remove(_UNDELIVERED)
        elif not self._is_delivered and not self._is_saved:
            self._folder.write(_UNDELIVERED, outgoing.header.to_bytes() + b"\n" + outgoing.envelope)
        self._is_saved = not self._is_delivered

    def _recover(self) -> Outgoing | None:
        saved = self._folder.read(_UNDELIVERED)
        if saved is None:
            return None
        header, _, envelope = saved.partition(b"\n")
        return Outgoing(SignedHeader.from_bytes(header), envelope)

    def _with_leader(self, call: Callable[[Link], T]) -> T | None:
        """None if the leader did not answer as a leader should."""
        session, turn = self.session, self.session.turn
        if turn is None or not turn.leader:
            return None
        if self._contact[0] != turn.leader:
            self._contact = turn.leader, time.monotonic()
        try:
            answer = call(self._link_to(turn.leader))
        except (NotLeaderError, UnavailableError, ProtocolError) as error:
            log.debug("task %d: %s", session.task.number, error)
            self._note_silence(turn)
            return None
        self._contact = turn.leader, time.monotonic()
        self._roamer.forget_silence()
        return answer

    def _note_silence(self, turn: Turn) -> None:
        session = self.session
        try:
            session.chain.reader.refresh()
        except UnavailableError:
            self._contact = 0, 0.0  # the fault may be on this side, or the chain's
            self._roamer.forget_silence()
            raise
        self._roamer.note_silence()
        group, silent_for = session.group, time.monotonic() - self._contact[1]
        if group is None or group.turn is not turn or not session.is_active:
            return
        may_complain = not session.leads and group.pending is None and session.seat.number not in group.complaints
        if may_complain and silent_for >= session.context.settings.step.silence:
            log.warning(
                "task %d: complaining that the leader has been silent for %.0f s", session.task.number, silent_for
            )
            session.chain.complain(session.task, session.seat.number, turn)
        session.wait_for(lambda: session.turn is not turn, _RETRY_SECONDS)

    def _appeal_if_left_out(self) -> None:
        """An update that was late for one record belongs in the next; after that the leader has left it out."""
        session, turn = self.session, self.session.turn
        if self._unjudged_since is None or self._latest is None or turn is None:
            return
        delivered_in, place = self._unjudged_since
        if session.seat.judged_turn >= place.turn or place.group != turn.group:
            self._unjudged_since = None
        elif turn.number >= delivered_in + 2 and session.seat.away and not session.seat.appeal:
            store = session.context.store
            update = Update(header=self._latest.header, cid=store.put_sealed(self._latest.envelope))
            session.chain.appeal(
                session.task.number, session.seat.number, store.put(Payload.of(Codec.JSON, update.to_bytes()))
            )
            self._unjudged_since = None
