"""Keeping processes alive for as long as their service should run."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NoReturn, Protocol, Self

from bgfl.protocol.errors import BgflError

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 30


class Restartable(Protocol):
    @property
    def running(self) -> bool: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...


@dataclass
class _Charge:
    name: str
    process: Restartable
    restarted: float = float("-inf")
    pause: float = 0


class Supervisor:
    """On leaving it stops its processes, the last first."""

    def __init__(self) -> None:
        self._charges: list[_Charge] = []
        self._stops = ExitStack()
        self.dead: list[str] = []
        """As of the last look, so that another thread may ask."""

    def start(self, name: str, process: Restartable) -> None:
        self._stops.callback(process.stop)
        process.start()
        self._charges.append(_Charge(name, process))

    def revive(self) -> None:
        """Starts again whichever has died, after a pause that doubles while it keeps dying. It never gives up."""
        dead = [charge for charge in self._charges if not charge.process.running]
        self.dead = [charge.name for charge in dead]
        for charge in dead:
            since = time.monotonic() - charge.restarted
            if since < charge.pause:
                continue
            was_steady = since > 2 * _LONGEST_PAUSE_SECONDS
            charge.pause = 1 if was_steady else min(2 * charge.pause, _LONGEST_PAUSE_SECONDS)
            log.warning("%s has died, and is being started again", charge.name)
            try:
                charge.process.start()
            except (BgflError, OSError) as error:
                log.warning("%s", error)
            charge.restarted = time.monotonic()

    def keep_alive(self) -> NoReturn:
        while True:
            self.revive()
            time.sleep(_LOOK_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stops.close()
