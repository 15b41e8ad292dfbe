"""A node that has moved, or is cut off from its leader, goes to the nearest group."""

import logging
import time

from bgfl.chain.moving import move, nearest_group
from bgfl.leader.session import TaskSession
from bgfl.node.folder import TaskFolder

log = logging.getLogger(__name__)

_POSITION = "position"
_SILENCES_BEFORE_MOVING = 2
_LAST_TRIES = 3
"""A node that has just woken from sleep may fail once, by calling a leader whose turn has passed."""


def note_position(folder: TaskFolder, position: tuple[float, float]) -> None:
    folder.write(_POSITION, repr(position).encode())


def settle(session: TaskSession, folder: TaskFolder, position: tuple[float, float]) -> None:
    """Acts once on each new position, so that it undoes no move that the operator has made since."""
    if folder.read(_POSITION) != repr(position).encode():
        if session.seat.group:
            group = move(session.chain, session.task, position=position)
            log.info("task %d: the site has moved, and group %d is nearest", session.task.number, group)
            session.chain.reader.refresh()
        note_position(folder, position)


class Roamer:
    """A complaint replaces a leader whom nobody can reach. This is for one whom only this node cannot."""

    def __init__(self, session: TaskSession) -> None:
        self._session = session
        self._lost: tuple[int, float, str | None] | None = None
        self._tries = 0
        self._tried: set[int] = set()

    def forget_silence(self) -> None:
        self._lost = None
        self._tried.clear()

    def note_silence(self) -> None:
        """Tries each other group once, nearest first, and then stays where it is."""
        session, group = self._session, self._session.group
        if group is None or session.leads:
            return
        if self._lost is None or self._lost[0] != group.number:
            self._lost, self._tries = (group.number, time.monotonic(), group.last_record), 0
        _, since, record = self._lost
        is_long = time.monotonic() - since >= _SILENCES_BEFORE_MOVING * session.context.settings.step.silence
        self._tries += is_long and group.last_record != record
        if self._tries < _LAST_TRIES:
            return
        self._tried.add(group.number)
        with session.changed:
            nearest = nearest_group(session.task, group.x, group.y, self._tried)
        if nearest:
            log.warning("task %d: its group goes on out of reach; moving to group %d", session.task.number, nearest)
            move(session.chain, session.task, nearest)
            session.chain.reader.refresh()
