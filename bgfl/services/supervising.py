"""Keeping processes alive for as long as their service should run."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Protocol, Self

from bgfl.protocol.errors import BgflError, UnavailableError
from bgfl.services.logs import rotate_if_large

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 30
_MOST_RESTARTS = 5


class Restartable(Protocol):
    @property
    def running(self) -> bool: ...

    @property
    def log(self) -> Path | None: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...


@dataclass
class _Charge:
    name: str
    process: Restartable
    restarted: float = float("-inf")
    pause: float = 0
    deaths: int = 0


class Supervisor:
    """On leaving it stops its processes, the last first.

    A service is never given up on, but waits for a pause that doubles while it keeps dying. Where a user is waiting
    instead, `give_up_to` names the logs: restarts then come at once, and end in an error that points there.
    """

    def __init__(self, give_up_to: Path | None = None) -> None:
        self._logs = give_up_to
        self._charges: list[_Charge] = []
        self._stops = ExitStack()
        self.dead: list[str] = []
        """As of the last look, so that another thread may ask."""

    def start(self, name: str, process: Restartable) -> None:
        self._stops.callback(process.stop)
        process.start()
        self.watch(name, process)

    def watch(self, name: str, process: Restartable) -> None:
        """For one that its owner has started, and will stop."""
        self._charges.append(_Charge(name, process))

    def revive(self) -> None:
        """Starts again whichever has died."""
        dead = [charge for charge in self._charges if not charge.process.running]
        self.dead = [charge.name for charge in dead]
        for charge in dead:
            since = time.monotonic() - charge.restarted
            if since < charge.pause and not self._logs:
                continue
            charge.deaths += 1
            if self._logs and charge.deaths > _MOST_RESTARTS:
                raise UnavailableError(f"{charge.name} has died {charge.deaths} times; see the logs in {self._logs}")
            was_steady = since > 2 * _LONGEST_PAUSE_SECONDS
            charge.pause = 1 if was_steady else min(2 * charge.pause, _LONGEST_PAUSE_SECONDS)
            log.warning("%s has died, and is being started again", charge.name)
            try:
                charge.process.start()
            except (BgflError, OSError) as error:
                if self._logs:
                    raise
                log.warning("%s", error)
            charge.restarted = time.monotonic()

    def rotate_logs(self, *others: Path) -> None:
        for path in (*others, *(charge.process.log for charge in self._charges)):
            if path:
                rotate_if_large(path)

    def keep_alive(self, *other_logs: Path) -> NoReturn:
        while True:
            self.revive()
            self.rotate_logs(*other_logs)
            time.sleep(_LOOK_SECONDS)

    def stop(self) -> None:
        self._stops.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
