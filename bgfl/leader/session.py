"""A node's seat in one running task: what its member, leader and voter share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from bgfl.chain.client import Chain
from bgfl.chain.state import Group, Seat, Task
from bgfl.leader.attendance import Attendance
from bgfl.protocol.errors import BgflError
from bgfl.protocol.turn import Turn
from bgfl.verify.context import TaskContext

T = TypeVar("T")


class NotLeaderError(BgflError):
    """This node does not lead the caller's group, or no longer does."""


@dataclass(frozen=True)
class TaskSession:
    chain: Chain
    context: TaskContext
    seat: Seat
    closed: threading.Event = field(default_factory=threading.Event)

    @property
    def task(self) -> Task:
        return self.context.task

    @property
    def changed(self) -> threading.Condition:
        return self.chain.reader.changed

    @property
    def is_active(self) -> bool:
        return not self.closed.is_set() and not self.task.is_over

    @property
    def group(self) -> Group | None:
        return self.task.groups.get(self.seat.group)

    @property
    def turn(self) -> Turn | None:
        return group.turn if (group := self.group) else None

    @property
    def leads(self) -> bool:
        return (turn := self.turn) is not None and turn.leader == self.seat.number

    def wait_for_key(self) -> None:
        """After a departure, nothing is sealed until there is a key that the leaver lacks."""
        if not self.context.store.keys.is_current:
            self.wait_for(lambda: self.context.store.keys.is_current or not self.seat.group)

    def trains_in(self, turn: Turn, seat: int) -> bool:
        if self.context.settings.imdus.reliability and not self._attendance.is_asked(turn, seat):
            return False
        return seat != turn.leader or self.context.settings.leader_trains or len(turn.members) == 1

    def wait_for(self, find: Callable[[], T | None], timeout: float | None = None) -> T | None:
        """What `find` returns once it returns something; None if the time runs out or the task ends first."""
        with self.changed:
            self.changed.wait_for(lambda: not self.is_active or find(), timeout)
            return find() if self.is_active else None

    @cached_property
    def _attendance(self) -> Attendance:
        return Attendance(self.task, self.changed)
