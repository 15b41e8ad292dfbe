"""A member's part in masked sums. It runs beside training, since a late update is summed while the next is made."""

import logging
from collections import deque
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from bgfl.leader.session import NotLeaderError, TaskSession
from bgfl.node.folder import TaskFolder
from bgfl.node.links import Link, Said
from bgfl.protocol.base import Record
from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.masking.messages import Answer, Prompt, SignedAnswer
from bgfl.protocol.masking.roster import Roster
from bgfl.protocol.masking.share import Share
from bgfl.protocol.messages import StepId, WorkOrder
from bgfl.protocol.screening.measures import DOUBLING, Course
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn

log = logging.getLogger(__name__)

_OPENED = "opened"
_RETRY_SECONDS = 0.1


class _Opened(Record):
    """The last sum that this node helped to open: its turn, and the step and the weights of its own update."""

    turn: int
    place: StepId
    base: str

    def rules_out(self, turn: Turn, place: StepId) -> bool:
        return turn.group == self.place.group and (turn.number <= self.turn or place.turn <= self.place.turn)


class Masker:
    share_type: ClassVar[type[Share]] = Share

    def __init__(self, session: TaskSession, link_to: Callable[[int], Link], folder: TaskFolder) -> None:
        self._session, self._link_to, self._folder = session, link_to, folder
        self._offered: deque[tuple[Share, Course, str]] = deque(maxlen=2)
        self._in_hand: tuple[Share, _Opened] | None = None
        self._unsent: Said | None = None
        self._opened = _Opened.from_bytes(saved) if (saved := folder.read(_OPENED)) else None

    def offer(self, order: WorkOrder, base: Tensors, change: Tensors) -> Payload:
        """Keeps the update here, and gives what the leader is told of it."""
        session, context, seat = self._session, self._session.context, self._session.seat.number
        if self._opened and self._opened.base == order.digest:
            self._blur(change)
        others = session.task.turns[order.place.group, order.place.turn].members.keys() - {seat}
        share = self.share_type(context.scope, seat, context.ring, change, order.place, others)
        self._offered.append((share, context.origin.course_to(base), order.digest))
        return Payload.of(Codec.JSON, share.offer.to_bytes())

    def serve(self) -> None:
        """Sends the last answer, and answers the next prompt."""
        session = self._session
        if not (turn := session.wait_for(lambda: session.turn if session.turn and session.turn.leader else None)):
            return
        try:
            prompt = self._link_to(turn.leader).talk(self._unsent)
        except (NotLeaderError, UnavailableError, ProtocolError) as error:
            log.debug("task %d: %s", session.task.number, error)
            if not isinstance(error, UnavailableError) or session.turn is not turn:
                self._unsent = None
            session.wait_for(lambda: session.turn is not turn, _RETRY_SECONDS)
            return
        self._unsent = None
        if prompt is not None:
            try:
                answer, upload = self._answer(prompt)
            except ProtocolError as error:
                raise ProtocolError(f"refusing to {prompt.phase} an update: {error}") from None
            session.wait_for_key()
            sealed = session.context.store.seal(upload) if upload else None
            self._unsent = Said(SignedAnswer.by(session.chain.identity, answer), sealed)

    def _answer(self, prompt: Prompt) -> tuple[Answer, Payload | None]:
        if prompt.phase == "mask":
            return self._mask(prompt)
        if self._in_hand is None:
            raise ProtocolError("this node has masked none")
        share, opened = self._in_hand
        answer = share.answer(prompt)
        if prompt.phase == "open":
            self._folder.write(_OPENED, opened.to_bytes())  # or a restart would let a leader ask twice
            self._opened = opened
        return answer, None

    def _mask(self, prompt: Prompt) -> tuple[Answer, Payload]:
        session, context, turn = self._session, self._session.context, self._turn_of(prompt)
        wanted = prompt.offers.get(session.seat.number)
        if not (found := [each for each in list(self._offered) if each[0].offer == wanted]):
            raise ProtocolError("this node has used that offer, or did not make it")
        share, course, base = found[0]
        self._offered.remove(found[0])
        place = share.offer.place
        if place.group != turn.group or place.turn <= session.seat.judged_turn or self._has_opened(turn, place):
            raise ProtocolError("the leader asks twice")
        if place.base != turn.base:
            course = context.origin.course_to(context.model(turn.base))
        self._in_hand = share, _Opened(turn=turn.number, place=place, base=base)
        return share.mask(prompt, Roster(context.settings, turn, prompt.offers), course)

    def _has_opened(self, turn: Turn, place: StepId) -> bool:
        return self._opened is not None and self._opened.rules_out(turn, place)

    def _turn_of(self, prompt: Prompt) -> Turn:
        session = self._session
        if (prompt.group, prompt.turn) not in session.task.turns:
            session.chain.reader.refresh()
        if (turn := session.turn) is None or (turn.group, turn.number) != (prompt.group, prompt.turn):
            raise ProtocolError("it is not that turn of this node's group")
        return turn

    def _blur(self, change: Tensors) -> None:
        """The same weights give nearly the same update, which two sums with different members would give away."""
        ring, random = self._session.context.ring, np.random.default_rng()
        spread = 2 ** (ring.sizes(change)[0] / DOUBLING) / max(1, ring.counts[0]) ** 0.5
        for name, spec in self._session.context.manifest.moving.items():
            if spec.role == "parameter":
                with np.errstate(over="ignore", invalid="ignore"):
                    change[name] = np.asarray(change[name] + random.normal(0, spread, spec.shape), spec.dtype)
