"""Noticing that a chain came back from an outage without its last blocks, as one that was restored from a copy may."""

from typing import override

from bgfl.chain.connection import Connection
from bgfl.chain.fold.event import Event
from bgfl.chain.reader import Reader
from bgfl.chain.rpc import Rpc
from bgfl.chain.state import Consortium
from bgfl.protocol.errors import ProtocolError, UnavailableError


class RewoundError(ProtocolError):
    pass


class WaryReader(Reader):
    """It reads no further once the chain has lost what it read, since new events would not fit its state."""

    def __init__(self, connection: Connection, rpc: Rpc) -> None:
        super().__init__(connection, rpc)
        self._asked, self._is_in_doubt = rpc, False
        self._last_event: Event | None = None
        self.after_event.append(self._note)

    @override
    def refresh(self, wait: float = 0) -> Consortium:
        try:
            if self._is_in_doubt:
                self._check_past()
            return super().refresh(wait)
        except UnavailableError:
            self._is_in_doubt = True
            raise

    def _note(self, event: Event) -> None:
        self._last_event = event

    def _check_past(self) -> None:
        event, read = self._last_event, self.block
        if self.head() < read or (event and event.transaction not in self._asked.block(event.block)["transactions"]):
            raise RewoundError(f"the chain has come back without some of the {read} blocks that were read; start again")
        self._is_in_doubt = False
