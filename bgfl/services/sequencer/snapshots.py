"""A copy of Anvil's state, so that a restart replays only the journal's end. Losing it costs nothing but time."""

import logging
from contextlib import closing
from pathlib import Path

from bgfl.local.files import PRIVATE, write_atomically
from bgfl.services.sequencer.anvil import Anvil
from bgfl.services.sequencer.errors import RefusalError

LEAST_INTERVAL = 1000
_log = logging.getLogger(__name__)


class Snapshots:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.block = 0

    def save_if_due(self, anvil: Anvil, head: int) -> None:
        """A snapshot holds the whole history, so they grow rarer as it grows. It holds no waiting transaction."""
        if head - self.block < max(LEAST_INTERVAL, self.block // 10) or anvil.has_waiting():
            return
        self.block = head
        try:
            with closing(anvil.packed_state()) as parts:
                write_atomically(self.path, parts, PRIVATE)
        except (OSError, RefusalError) as error:
            _log.warning("could not write %s, so the next start will be slower: %s", self.path, error)
