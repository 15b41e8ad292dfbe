"""A member's calls to its leader, and what it does when they go unanswered."""

import logging
import time
from collections.abc import Callable

from bgfl.leader.session import NotLeaderError, TaskSession
from bgfl.node.links import Link
from bgfl.node.mobility import Roamer
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.turn import Turn

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1
_TURNS_WITHOUT_WORK = 2


class LeaderWatch:
    """`leader` is the seat that was last called."""

    def __init__(self, session: TaskSession, link_to: Callable[[int], Link]) -> None:
        self.leader, self._last_answer = 0, time.monotonic()
        self._session, self._link_to, self._roamer = session, link_to, Roamer(session)
        self._without_work: tuple[Turn, float] | None = None

    def call[T](self, ask: Callable[[Link], T]) -> T | None:
        """None if the leader did not answer as a leader should."""
        turn = self._session.turn
        if turn is None or not turn.leader:
            return None
        if self.leader != turn.leader:
            self.leader, self._last_answer = turn.leader, time.monotonic()
        try:
            answer = ask(self._link_to(turn.leader))
        except (NotLeaderError, UnavailableError, ProtocolError) as error:
            log.debug("task %d: %s", self._session.task.number, error)
            self._without_work = None
            self._note_silence(turn)
            return None
        self._last_answer = time.monotonic()
        self._roamer.forget_silence()
        return answer

    def note_work(self, *, was_given: bool) -> None:
        """A leader may answer every call, and still keep a member out of turn after turn."""
        session, turn, settings = self._session, self._session.turn, self._session.context.settings
        if was_given or turn is None or settings.imdus.reliability or not session.trains_in(turn, session.seat.number):
            self._without_work = None
            return
        if self._without_work is None or self._without_work[0].leader != turn.leader:
            self._without_work = turn, time.monotonic()
        first, since = self._without_work
        is_long = turn.number >= first.number + _TURNS_WITHOUT_WORK and time.monotonic() > since + settings.step.silence
        if is_long and session.seat.away:
            session.chain.reader.refresh()
            self.complain("gives this node no work")

    def _note_silence(self, turn: Turn) -> None:
        session = self._session
        try:
            session.chain.reader.refresh()
        except UnavailableError:
            self.leader = 0  # the fault may be on this side, or the chain's, so the silence starts again
            self._roamer.forget_silence()
            raise
        self._roamer.note_silence()
        group, silent_for = session.group, time.monotonic() - self._last_answer
        if group is None or group.turn is not turn or not session.is_active:
            return
        if silent_for >= session.context.settings.step.silence:
            self.complain(f"has been silent for {silent_for:.0f} s")
        session.wait_for(lambda: session.turn is not turn, _RETRY_SECONDS)

    def complain(self, why: str) -> None:
        session, group = self._session, self._session.group
        if group is None or group.turn is None or group.pending or session.leads or session.task.is_closing:
            return
        if session.seat.number not in group.complaints:
            log.warning("task %d: complaining that the leader %s", session.task.number, why)
            session.chain.complain(session.task, session.seat.number, group.turn)
