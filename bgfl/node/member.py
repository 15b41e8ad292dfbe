"""A member's part in a step: fetch work, train, deliver."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass

from bgfl.chain.abi import RevertError
from bgfl.leader.session import TaskSession
from bgfl.local.buffers import Data
from bgfl.node.compression import Compressor
from bgfl.node.folder import TaskFolder
from bgfl.node.leader_watch import LeaderWatch
from bgfl.node.links import Link, ping_seconds
from bgfl.node.masker import Masker
from bgfl.node.mobility import leave_if_too_few
from bgfl.node.trainer import Trainer
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.formulas import MAX_MARK
from bgfl.protocol.ledger import Update
from bgfl.protocol.limits import MIB
from bgfl.protocol.merging import apply_change
from bgfl.protocol.messages import SignedHeader, SignedOrder, StepId, UpdateHeader, WorkOrder
from bgfl.protocol.tensors import Tensors

log = logging.getLogger(__name__)

_UNDELIVERED = "undelivered"
_WORTH_A_ROUND_TRIP = MIB


@dataclass(frozen=True)
class Outgoing:
    """`base` is the digest of the weights that it was trained from."""

    header: SignedHeader
    envelope: Data
    base: str = ""


@dataclass(frozen=True)
class Idle:
    """It has no update, and asks for work."""


@dataclass(frozen=True)
class Holding:
    """It has an update that no leader has taken. Once `is_saved`, that outlasts a restart."""

    update: Outgoing
    is_saved: bool = False


@dataclass(frozen=True)
class Delivered:
    """It asks for work, and keeps its last update in case another leader needs it."""

    update: Outgoing
    leader: int


@dataclass(frozen=True)
class Failed:
    """Its training raised an error, so it says so on the chain, and sits out the rest of this turn."""

    place: StepId
    cause: str
    is_reported: bool = False


type MemberState = Idle | Holding | Delivered | Failed


class GroupMember:
    def __init__(
        self,
        session: TaskSession,
        trainer: Trainer,
        link_to: Callable[[int], Link],
        folder: TaskFolder,
        masker: Masker | None,
    ) -> None:
        """With a `masker`, its updates never leave it: it delivers offers."""
        self.session, self._trainer, self._folder, self._masker = session, trainer, folder, masker
        self._compressor = Compressor(session.context.settings, session.context.manifest, folder)
        self._watch = LeaderWatch(session, link_to)
        self._state: MemberState = self._recover()
        self._oldest_unjudged: tuple[int, StepId] | None = None
        """The turn in which it was delivered, and the step that it is for."""

    def serve(self) -> None:
        """One exchange with the leader, and the training that it calls for."""
        if not self.session.wait_for(lambda: (turn := self.session.turn) and turn.leader):
            return
        if self._masker:
            leave_if_too_few(self.session)
        match self._state:
            case Holding() as holding:
                self._state = self._deliver(holding)
            case Delivered(update) as delivered if self._is_stranded(delivered):
                self._state = Holding(update)
            case Delivered(update):
                self._state = self._work(update) or self._state
                self._appeal_if_left_out(update)
            case Failed() as failed:
                self._state = self._sit_out(failed)
            case Idle():
                self._state = self._work(None) or self._state

    def _work(self, last: Outgoing | None) -> Holding | Failed | None:
        """A leader that has restarted asks again for what this node has already trained."""
        assignment = self._watch.call(self._fetch_work)
        self._watch.note_work(was_given=assignment is not None)
        if assignment is None:
            return None
        order, base = assignment
        if last and (last.header.message.place, last.base) == (order.place, order.digest):
            return Holding(last)
        training: Future[Outgoing] = Future()
        threading.Thread(target=self._train, args=(order, base, training), name="training", daemon=True).start()
        while not wait([training], ping_seconds(self.session)).done and self.session.is_active:
            self._ping()
        if error := training.exception():
            log.error("task %d: training failed", self.session.task.number, exc_info=error)
            return Failed(order.place, type(error).__name__)  # its message might quote the site's rows
        return Holding(training.result())

    def _fetch_work(self, link: Link) -> tuple[WorkOrder, Tensors] | None:
        """Whoever voted on a version has made it, and need not download it."""
        context = self.session.context
        if context.store.size_limit > _WORTH_A_ROUND_TRIP:
            if (notice := link.work(with_weights=False)) is None:
                return None
            order = self._checked(notice.work)
            if held := context.store.model_in_memory(context.task.versions[order.place.base].model.cid, order.digest):
                return order, held
        if (assignment := link.work()) is None:
            return None
        order, payload = self._checked(assignment.work), context.store.unseal(assignment.sealed_weights)
        if payload.digest != order.digest:
            raise ProtocolError("the leader sent other weights than it signed for")
        return order, codecs.decode(context.manifest, payload)

    def _checked(self, signed: SignedOrder) -> WorkOrder:
        """A turn's first step must start from the version that the chain names."""
        session, order = self.session, signed.message
        if (order.place.group, order.place.turn) not in session.task.turns:
            session.chain.reader.refresh()
        turn = session.task.turns.get((order.place.group, order.place.turn))
        if (
            turn is None
            or (turn.leader, turn.base) != (order.seat, order.place.base)
            or turn.base > session.task.head.number
        ):
            raise ProtocolError("the work is not from the leader of its turn")
        signed.check(session.context.scope, session.task.seats[turn.leader].account)
        if not order.place.step and order.digest != session.task.versions[turn.base].model.digest:
            raise ProtocolError("the leader sent other weights than its turn starts from")
        return order

    def _train(self, order: WorkOrder, base: Tensors, result: Future[Outgoing]) -> None:
        session, context = self.session, self.session.context
        try:
            change = self._trainer.train(base, order.place)
            payload = self._masker.offer(order, base, change) if self._masker else self._compressor.encode(base, change)
            header = UpdateHeader(
                scope=context.scope,
                seat=session.seat.number,
                place=order.place,
                codec=payload.codec,
                digest=payload.digest,
                error=self._claimed_error(payload, base, order.place) if context.settings.imdus.claims else None,
            )
            signed = SignedHeader.by(session.chain.identity, header)
            session.wait_for_key()
            result.set_result(Outgoing(signed, context.store.seal(payload), order.digest))
        except (Exception, SystemExit) as error:  # a task's own code may exit
            result.set_exception(error)

    def _claimed_error(self, payload: Payload, base: Tensors, place: StepId) -> int | None:
        """Of the update as others will decode it. One that they cannot decode has none."""
        context = self.session.context
        try:
            change = codecs.decode(context.manifest, payload)
        except ProtocolError:
            return None
        version = context.model(place.base) if place.step else base
        return MAX_MARK - context.evaluator.mark(apply_change(context.manifest, version, change))

    def _ping(self) -> None:
        with suppress(UnavailableError, RevertError):  # the work in hand goes on
            self._watch.call(lambda link: link.ping())

    def _sit_out(self, failed: Failed) -> Idle | Failed:
        session, turn = self.session, self.session.task.turns[failed.place.group, failed.place.turn]
        if not failed.is_reported and session.turn:
            with suppress(RevertError):  # the turn has just ended
                session.chain.report_fault(session.task.number, session.seat.number, session.turn, failed.cause)
        session.chain.reader.refresh(ping_seconds(session))
        if session.turn is not turn:
            return Idle()
        self._ping()
        return Failed(failed.place, failed.cause, is_reported=True)

    def _deliver(self, holding: Holding) -> Holding | Delivered:
        update = holding.update

        def send(link: Link) -> bool:
            try:
                link.deliver(update.header, update.envelope)
            except ProtocolError as error:
                log.info("task %d: the leader refused an update: %s", self.session.task.number, error)
            return True

        if not self._watch.call(send):
            if self._masker:
                return holding  # an offer's keys do not outlast a restart
            if not holding.is_saved:
                self._folder.write(_UNDELIVERED, update.header.to_bytes() + b"\n" + update.envelope)
            return Holding(update, is_saved=True)
        if holding.is_saved:
            self._folder.remove(_UNDELIVERED)
        if turn := self.session.turn:
            self._oldest_unjudged = self._oldest_unjudged or (turn.number, update.header.message.place)
        return Delivered(update, self._watch.leader)

    def _recover(self) -> Idle | Holding:
        if (saved := self._folder.read(_UNDELIVERED)) is None:
            return Idle()
        header, _, envelope = saved.partition(b"\n")
        return Holding(Outgoing(SignedHeader.from_bytes(header), envelope), is_saved=True)

    def _is_stranded(self, delivered: Delivered) -> bool:
        """A late update may reach a leader between turns, and the next turn may have another."""
        session, turn, step = self.session, self.session.turn, self.session.context.settings.step
        if turn is None or turn.leader == delivered.leader:
            return False
        return (session.seat.away or step.is_asynchronous) and turn.takes(delivered.update.header.message, step.count)

    def _appeal_if_left_out(self, latest: Outgoing) -> None:
        """An update that was late for one record belongs in the next; after that the leader has left it out."""
        session, seat, turn = self.session, self.session.seat, self.session.turn
        if self._oldest_unjudged is None or turn is None:
            return
        delivered_in, place = self._oldest_unjudged
        if seat.judged_turn >= place.turn or place.group != turn.group:
            self._oldest_unjudged = None
        elif turn.number >= delivered_in + 2 and seat.away and self._masker:
            self._watch.complain("leaves this node's offers out")
        elif turn.number >= delivered_in + 2 and seat.away and not seat.appeal:
            store = session.context.store
            update = Update(header=latest.header, cid=store.put_sealed(latest.envelope))
            session.chain.appeal(session.task.number, seat.number, store.put(Payload.of(Codec.JSON, update.to_bytes())))
            self._oldest_unjudged = None
