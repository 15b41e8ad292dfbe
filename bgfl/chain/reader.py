"""Follows the chain's events. Blocks are taken to be final, as they are on a consortium network."""

import time
from collections.abc import Callable

from bgfl.chain.abi import decode_log, topic
from bgfl.chain.condition import SelectiveCondition
from bgfl.chain.connection import Connection
from bgfl.chain.events import Event, apply_event
from bgfl.chain.logs import Log, LogSource, News, block_of
from bgfl.chain.rpc import Rpc, RpcError
from bgfl.chain.state import Consortium
from bgfl.protocol.errors import InputError, UnavailableError

_QUICKEST_POLL_SECONDS, _WATCHER_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.01, 0.05, 0.25
_LONGEST_OUTAGE_SECONDS = 120
_CAN_WAIT = ("Submitted", "Voted")
"""Most blocks hold nothing else, and nobody acts on them at once, so they are read with the next event."""


class Reader:
    """`state` changes only under `changed`, which is notified afterwards. Hold it to iterate over the state."""

    def __init__(self, connection: Connection, rpc: Rpc) -> None:
        self.state = Consortium()
        self.changed = SelectiveCondition()
        self.before_event: list[Callable[[Event], None]] = []
        self.after_event: list[Callable[[Event], None]] = []
        self.block = connection.first_block - 1
        self._last_news = time.monotonic()
        self._connection, self._rpc = connection, rpc
        self._logs = LogSource(rpc, [connection.consortium, connection.release, connection.aggregation])
        self._is_right_chain = False

    def refresh(self, wait: float = 0) -> Consortium:
        """Reads up to the chain's head. With `wait`, it first gives the chain up to that long to have news."""
        head = None
        while head is None or self.block < head:
            try:
                news = self._fetch(self.block + 1, wait)
            except RpcError as error:  # no read is wrong in itself, so the fault is the endpoint's and may pass
                raise UnavailableError(str(error)) from None
            self._apply(news.logs, news.last)
            head = news.head if head is None else head
        return self.state

    def head(self) -> int:
        return self._rpc.number("eth_blockNumber")

    def follow_until(self, is_met: Callable[[], object], each_time: Callable[[], None] = lambda: None) -> None:
        """For one who watches and holds nobody up. It waits out a short outage of the chain."""
        last_contact = time.monotonic()
        while True:
            each_time()
            try:
                self.refresh(_SLOWEST_POLL_SECONDS)
                last_contact = time.monotonic()
            except UnavailableError:
                if time.monotonic() - last_contact > _LONGEST_OUTAGE_SECONDS:
                    raise
            with self.changed:
                if is_met():
                    return
            time.sleep(_WATCHER_POLL_SECONDS)

    def _fetch(self, first: int, wait: float) -> News:
        if not self._is_right_chain:
            self._check_chain()
        if news := self._logs.awaited(first, wait, [*map(topic, _CAN_WAIT)] if wait else []):
            return news
        if (news := self._logs.polled(first)).head < first:
            # Short while events come quickly, and longer the longer the chain has been quiet.
            quiet = time.monotonic() - self._last_news
            time.sleep(min(wait, _SLOWEST_POLL_SECONDS, _QUICKEST_POLL_SECONDS + quiet / 8))
        return news

    def _apply(self, logs: list[Log], last: int) -> None:
        with self.changed:
            fresh = [log for log in logs if block_of(log) > self.block]  # another thread may be ahead
            for event in map(_event, fresh):
                for listener in self.before_event:
                    listener(event)
                apply_event(self.state, event)
                for listener in self.after_event:
                    listener(event)
            self.block = max(self.block, last)
            if fresh:
                self._last_news = time.monotonic()
                self.changed.notify_all()

    def _check_chain(self) -> None:
        found, expected = self._rpc.number("eth_chainId"), self._connection.chain_id
        if found != expected:
            raise InputError(f"the connection file is for chain {expected}, but its endpoint serves chain {found}")
        self._is_right_chain = True


def _event(log: Log) -> Event:
    name, fields = decode_log(log)
    task = int(log["topics"][1], 16) if len(log["topics"]) > 1 else None
    return Event(name, task, fields, block_of(log), log["transactionHash"])
