"""Turns the contracts' logs into the consortium's state, whichever format each was written in."""

from collections.abc import Callable, Iterable

from bgfl.chain.abi import decode_log
from bgfl.chain.connection import Connection
from bgfl.chain.fold.consortium import apply_event
from bgfl.chain.fold.event import Event
from bgfl.chain.format1 import contracts as format1_contracts
from bgfl.chain.format1 import fold as format1_fold
from bgfl.chain.logs import Log, block_of
from bgfl.chain.state import Consortium
from bgfl.protocol.base import Format


class History:
    """`block` is the last that it has been given."""

    def __init__(self, connection: Connection) -> None:
        self.state = Consortium()
        self.before_event: list[Callable[[Event], None]] = []
        self.after_event: list[Callable[[Event], None]] = []
        self.block = (connection.former or connection).first_block - 1
        self._connection = connection

    @property
    def is_in_former(self) -> bool:
        """Whether the next block is to be read from the contracts that an upgrade replaced."""
        former = self._connection.former
        return former is not None and self.block < former.last_block

    def advance(self, logs: Iterable[Log], last: int) -> None:
        """`logs` are all those after `block` and up to `last`, from the contracts that `is_in_former` names."""
        former = self._connection.former if self.is_in_former else None
        last = min(last, former.last_block) if former else last
        for log in (log for log in logs if self.block < block_of(log) <= last):
            event = _event(log, 1 if former else self._connection.format)
            for listener in self.before_event:
                listener(event)
            apply_event(self.state, event, format1_fold.HANDLERS if event.format == 1 else None)
            for listener in self.after_event:
                listener(event)
        self.block = max(self.block, last)
        if former and self.block == former.last_block:
            format1_fold.retire(self.state, former.retired)


def _event(log: Log, version: Format) -> Event:
    name, fields = decode_log(log, format1_contracts.signatures()[log["topics"][0]] if version == 1 else None)
    task = int(log["topics"][1], 16) if len(log["topics"]) > 1 else None
    return Event(name, task, fields, block_of(log), log["transactionHash"], version)
