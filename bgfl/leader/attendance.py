"""IMDUS: who is asked for an update. It follows from the chain, so a new leader carries on where the last left off."""

import hashlib
import threading

from bgfl.chain.state import Outcome, Task
from bgfl.protocol.ledger import ABSENT
from bgfl.protocol.turn import Turn

LEAST_CHANCE = 0.25
_KEPT_AFTER_A_MISS = 0.9
_DOUBT_AFTER_AN_ANSWER = 0.5


class Attendance:
    """A node's reliability starts at 1, and is its chance of being asked."""

    def __init__(self, task: Task, lock: threading.Condition) -> None:
        self._task, self._lock = task, lock
        self._reliability: dict[int, float] = {}
        self._read = 0

    def is_asked(self, turn: Turn, seat: int) -> bool:
        with self._lock:
            self._catch_up()
            return self._is_drawn(turn, seat)

    def _is_drawn(self, turn: Turn, seat: int) -> bool:
        draw = hashlib.sha256(f"{self._task.number}/{turn.group}/{turn.number}/{seat}".encode()).digest()[0] / 256
        return seat == turn.leader or draw < self._reliability.get(seat, 1.0)

    def _catch_up(self) -> None:
        submissions = self._task.submissions
        while self._read < len(submissions) and (submission := submissions[self._read]).outcome is not None:
            self._read += 1
            for seat, verdict, _, lag in submission.judgements if submission.outcome == Outcome.ACCEPTED else ():
                reliability = self._reliability.get(seat, 1.0)
                if verdict != ABSENT:  # a late answer shows that the node was at work in the turns between
                    self._reliability[seat] = 1 - (1 - reliability) * _DOUBT_AFTER_AN_ANSWER ** (1 + lag)
                elif self._is_drawn(submission.turn, seat):
                    self._reliability[seat] = max(LEAST_CHANCE, reliability * _KEPT_AFTER_A_MISS)
