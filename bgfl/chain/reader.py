"""Follows the chain's events. Blocks are taken to be final, as they are on a consortium network."""

import threading
import time
from collections.abc import Callable

from bgfl.chain.abi import decode_log
from bgfl.chain.connection import Connection
from bgfl.chain.events import Event, apply_event
from bgfl.chain.rpc import Rpc
from bgfl.chain.state import Consortium
from bgfl.protocol.errors import InputError, UnavailableError

_BLOCKS_PER_REQUEST = 1000  # proof-of-authority networks cap the range
_WATCHER_POLL_SECONDS = 0.05
_LONGEST_OUTAGE_SECONDS = 120


class Reader:
    """`state` changes only under `changed`, which is notified afterwards. Hold it to iterate over the state."""

    def __init__(self, connection: Connection, rpc: Rpc) -> None:
        self.state = Consortium()
        self.changed = threading.Condition()
        self.before_event: list[Callable[[Event], None]] = []
        self.after_event: list[Callable[[Event], None]] = []
        self.block = connection.first_block - 1
        self.last_news = time.monotonic()
        self._connection, self._rpc = connection, rpc
        self._fetching = threading.Lock()
        self._is_right_chain = False

    def refresh(self) -> Consortium:
        with self._fetching:
            if not self._is_right_chain:
                self._check_chain()
            head = self.head()
            while self.block < head:
                self._read_to(min(head, self.block + _BLOCKS_PER_REQUEST))
        return self.state

    def head(self) -> int:
        return int(self._rpc.call("eth_blockNumber"), 16)

    def follow_until(self, is_met: Callable[[], object], each_time: Callable[[], None] = lambda: None) -> None:
        """For one who watches and holds nobody up. It waits out a short outage of the chain."""
        last_contact = time.monotonic()
        while True:
            each_time()
            try:
                self.refresh()
                last_contact = time.monotonic()
            except UnavailableError:
                if time.monotonic() - last_contact > _LONGEST_OUTAGE_SECONDS:
                    raise
            with self.changed:
                if is_met():
                    return
            time.sleep(max(_WATCHER_POLL_SECONDS, self.poll_interval()))

    def poll_interval(self) -> float:
        """Short while events come quickly, and longer the longer the chain has been quiet."""
        return min(0.25, max(0.008, (time.monotonic() - self.last_news) / 8))

    def _read_to(self, last: int) -> None:
        contracts = [self._connection.consortium, self._connection.release, self._connection.aggregation]
        logs = self._rpc.call(
            "eth_getLogs", {"fromBlock": hex(self.block + 1), "toBlock": hex(last), "address": contracts}
        )
        events = []
        for log in logs:
            name, fields = decode_log(log)
            task = int(log["topics"][1], 16) if len(log["topics"]) > 1 else None
            events.append(Event(name, task, fields, int(log["blockNumber"], 16), log["transactionHash"]))
        with self.changed:
            for event in events:
                for listener in self.before_event:
                    listener(event)
                apply_event(self.state, event)
                for listener in self.after_event:
                    listener(event)
            self.block = last
            if events:
                self.last_news = time.monotonic()
                self.changed.notify_all()

    def _check_chain(self) -> None:
        found, expected = int(self._rpc.call("eth_chainId"), 16), self._connection.chain_id
        if found != expected:
            raise InputError(f"the connection file is for chain {expected}, but its endpoint serves chain {found}")
        self._is_right_chain = True
