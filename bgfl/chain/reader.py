"""Follows the chain's events. Blocks are taken to be final, as they are on a consortium network."""

import time
from collections.abc import Callable

from bgfl.chain.abi import topic
from bgfl.chain.condition import SelectiveCondition
from bgfl.chain.connection import Connection, addresses_of
from bgfl.chain.history import History
from bgfl.chain.logs import LogSource, News
from bgfl.chain.rpc import Rpc, RpcError
from bgfl.chain.state import Consortium
from bgfl.protocol.errors import InputError, UnavailableError

_QUICKEST_POLL_SECONDS, _WATCHER_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.01, 0.05, 0.25
_LONGEST_OUTAGE_SECONDS = 120
_CAN_WAIT = ("Submitted", "Voted")
"""Most blocks hold nothing else, and nobody acts on them at once, so they are read with the next event."""


class Reader(History):
    """`state` changes only under `changed`, which is notified afterwards. Hold it to iterate over the state."""

    def __init__(self, connection: Connection, rpc: Rpc) -> None:
        super().__init__(connection)
        self.changed = SelectiveCondition()
        self._last_news = time.monotonic()
        self._rpc = rpc
        self._logs = LogSource(rpc, addresses_of(connection))
        self._former_logs = LogSource(rpc, addresses_of(connection.former or connection))
        self._is_right_chain = False

    def refresh(self, wait: float = 0) -> Consortium:
        """Reads up to the chain's head. With `wait`, it first gives the chain up to that long to have news."""
        head = None
        while head is None or self.block < head:
            with self.changed:
                first, logs = self.block + 1, self._former_logs if self.is_in_former else self._logs
            try:
                news = self._fetch(logs, first, wait)
            except RpcError as error:  # no read is wrong in itself, so the fault is the endpoint's and may pass
                raise UnavailableError(str(error)) from None
            self._apply(logs, news)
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

    def _fetch(self, logs: LogSource, first: int, wait: float) -> News:
        if not self._is_right_chain:
            self._check_chain()
        if news := logs.awaited(first, wait, [*map(topic, _CAN_WAIT)] if wait else []):
            return news
        if (news := logs.polled(first)).head < first:
            # Short while events come quickly, and longer the longer the chain has been quiet.
            quiet = time.monotonic() - self._last_news
            time.sleep(min(wait, _SLOWEST_POLL_SECONDS, _QUICKEST_POLL_SECONDS + quiet / 8))
        return news

    def _apply(self, source: LogSource, news: News) -> None:
        """Another thread may have got ahead meanwhile."""
        with self.changed:
            if news.last > self.block and self.is_in_former == (source is self._former_logs):
                self.advance(news.logs, news.last)
                if news.logs:
                    self._last_news = time.monotonic()
                    self.changed.notify_all()

    def _check_chain(self) -> None:
        found, expected = self._rpc.number("eth_chainId"), self._connection.chain_id
        if found != expected:
            raise InputError(f"the connection file is for chain {expected}, but its endpoint serves chain {found}")
        self._is_right_chain = True
