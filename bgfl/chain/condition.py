"""A condition for many threads that each wait for something else."""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class SelectiveCondition(threading.Condition):
    """`notify_all` leaves asleep those in `wait_for` whose predicate is still false. Waking costs more than asking."""

    def __init__(self) -> None:
        self._shared_lock = threading.RLock()
        super().__init__(self._shared_lock)
        self._sleepers: dict[threading.Condition, Callable[[], object]] = {}

    def wait_for(self, predicate: Callable[[], T], timeout: float | None = None) -> T:
        own = threading.Condition(self._shared_lock)
        self._sleepers[own] = predicate
        try:
            return own.wait_for(predicate, timeout)
        finally:
            del self._sleepers[own]

    def notify_all(self) -> None:
        super().notify_all()
        for sleeper, predicate in self._sleepers.items():
            if predicate():
                sleeper.notify()
