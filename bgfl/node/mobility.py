"""A node that has moved, is cut off from its leader, or has too few to mask with, goes to the nearest group."""

import logging
import time
from itertools import islice

from bgfl.chain.moving import move, nearest_group
from bgfl.leader.session import TaskSession
from bgfl.node.folder import TaskFolder

log = logging.getLogger(__name__)

_POSITION = "position"
_SILENCES_BEFORE_MOVING = 2
_EMPTY_TURNS = 2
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


def leave_if_too_few(session: TaskSession) -> None:
    """A masked group that can make no sum dissolves into the nearest that can, or else into the first."""
    task, group = session.task, session.group
    if group is None or group.weight or group.pending:
        return
    with session.changed:
        last = list(islice((each for each in reversed(task.accepted) if each.turn.group == group.number), _EMPTY_TURNS))
        if sum(not each.weight and session.seat.number in each.turn.members for each in last) < _EMPTY_TURNS:
            return
        idle = {number for number, each in task.groups.items() if not (each.live and each.weight)}
        first = min(number for number, each in task.groups.items() if each.members)
        haven = nearest_group(task, group.x, group.y, idle) or first
    if haven != group.number:
        log.info("task %d: its group has made no masked sum; moving to group %d", task.number, haven)
        move(session.chain, task, haven)
        session.chain.reader.refresh()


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
