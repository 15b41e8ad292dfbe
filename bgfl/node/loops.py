"""Keeping a node's threads at work through faults that pass."""

import logging
import threading
from collections.abc import Callable

from bgfl.chain.abi import RevertError
from bgfl.protocol.errors import BgflError

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


def keep_running(
    name: str, serve: Callable[[], None], is_active: Callable[[], bool], closed: threading.Event
) -> threading.Thread:
    """Calls `serve` again and again in a thread of its own. A fault that persists is logged once."""

    def loop() -> None:
        pause, last_fault = _FIRST_PAUSE, ""
        while is_active():
            try:
                serve()
                pause, last_fault = _FIRST_PAUSE, ""
            except Exception as error:
                # A revert mostly means that another node got there first.
                level = logging.INFO if isinstance(error, RevertError) else logging.WARNING
                if str(error) != last_fault and is_active():
                    log.log(level, "%s: %s", name, error, exc_info=not isinstance(error, BgflError))
                closed.wait(pause)
                pause, last_fault = min(_LONGEST_PAUSE, 2 * pause), str(error)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    return thread
