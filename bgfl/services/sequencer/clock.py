"""The time that blocks get. A block's time can never be taken back, so a jump of the wall clock has to last first."""

import logging
import sys
import threading
import time
from typing import NoReturn

SETTLING_SECONDS = 300
_DRIFT_SECONDS = 2
_LOOK_SECONDS = 1
_STEADY = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC  # each counts a machine's sleep
_log = logging.getLogger(__name__)


class SteadyClock:
    """Safe to share between threads. An offset is how far the wall clock is ahead of one that nobody can set."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen_since = time.clock_gettime(_STEADY)
        self._believed = self._seen = time.time() - self._seen_since

    def now(self) -> int:
        """While a jump is in doubt, this is the earlier of the two times."""
        with self._lock:
            steady = time.clock_gettime(_STEADY)
            offset = time.time() - steady
            if abs(offset - self._seen) > _DRIFT_SECONDS:
                _log.warning("this machine's clock has jumped by %+.0f s", offset - self._seen)
                self._seen_since = steady
            self._seen = offset
            if abs(offset - self._believed) <= _DRIFT_SECONDS or steady - self._seen_since >= SETTLING_SECONDS:
                self._believed = offset
            return int(steady + min(offset, self._believed))

    def keep_looking(self) -> NoReturn:
        """So that a jump is timed on an idle chain too."""
        while True:
            time.sleep(_LOOK_SECONDS)
            self.now()
