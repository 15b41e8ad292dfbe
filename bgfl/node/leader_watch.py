"""A member's calls to its leader, and what it does when they go unanswered."""

import logging
import time
from collections.abc import Callable

from bgfl.leader.inbox import NotLeaderError
from bgfl.leader.session import TaskSession
from bgfl.node.links import Link
from bgfl.node.mobility import Roamer
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.turn import Turn

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1


class LeaderWatch:
    """`leader` is the seat that was last called."""

    def __init__(self, session: TaskSession, link_to: Callable[[int], Link]) -> None:
        self.leader, self._last_answer = 0, time.monotonic()
        self._session, self._link_to, self._roamer = session, link_to, Roamer(session)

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
            self._note_silence(turn)
            return None
        self._last_answer = time.monotonic()
        self._roamer.forget_silence()
        return answer

    def _note_silence(self, turn: Turn) -> None:
        session, task = self._session, self._session.task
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
        may_complain = not session.leads and group.pending is None and session.seat.number not in group.complaints
        if may_complain and silent_for >= session.context.settings.step.silence:
            log.warning("task %d: complaining that the leader has been silent for %.0f s", task.number, silent_for)
            session.chain.complain(task, session.seat.number, turn)
        session.wait_for(lambda: session.turn is not turn, _RETRY_SECONDS)
