"""Fetches the contracts' logs, whole and in order, from an endpoint that limits what one request may cover."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from bgfl.chain.rpc import BusyError, NotServedError, Rpc, RpcError
from bgfl.protocol.errors import UnavailableError

Log = dict[str, Any]
_MOST_BLOCKS = 1000  # beyond that, Nethermind stops with no error


class News(NamedTuple):
    """All the logs up to block `last`."""

    logs: list[Log]
    last: int
    head: int


class LogSource:
    def __init__(self, rpc: Rpc, contracts: Sequence[str]) -> None:
        self._rpc, self._contracts = rpc, [address.lower() for address in contracts]
        self._blocks = _MOST_BLOCKS
        self._gives_receipts = True
        self._is_bundled: bool | None = None

    def awaited(self, first: int, wait: float, topics_that_can_wait: Sequence[str]) -> News | None:
        """From the bundled chain, which answers as soon as it has news. None from any other, which must be polled."""
        if self._is_bundled is not False:
            last = first + _MOST_BLOCKS - 1
            with suppress(RpcError, NotServedError):
                match self._rpc.call_once("bgfl_waitForLogs", self._filter(first, last), wait, topics_that_can_wait):
                    case {"logs": list(logs), "head": int(head)}:
                        self._is_bundled = True
                        return News(logs, min(last, head), head)
            self._is_bundled = bool(self._is_bundled)
        return None

    def polled(self, first: int) -> News:
        """An endpoint may stop short and not say so. A reply is therefore believed only as far as its last log."""
        head = self._rpc.number("eth_blockNumber")
        if head < first:
            return News([], head, head)
        logs, last = self._widest(first, head)
        if not logs:
            return News([], last, head)
        last = block_of(logs[-1])
        earlier = [log for log in logs if block_of(log) < last]
        return News(earlier + max(logs[len(earlier) :], self._whole_block(last), key=len), last, head)

    def _widest(self, first: int, head: int) -> tuple[list[Log], int]:
        """Endpoints word their limits in many ways, or just time out, so any failure halves the range."""
        while (blocks := min(self._blocks, head - first + 1)) > 1:
            try:
                logs = _listed(self._rpc.call_once("eth_getLogs", self._filter(first, first + blocks - 1)))
            except RpcError, UnavailableError:
                self._blocks = blocks // 2
            else:
                break
        else:
            logs = self._of_one_block(first)
        if blocks == self._blocks:
            self._blocks = min(_MOST_BLOCKS, blocks + blocks // 4 + 1)
        return logs, first + blocks - 1

    def _of_one_block(self, number: int) -> list[Log]:
        try:
            return _listed(self._rpc.call("eth_getLogs", self._filter(number, number)))
        except RpcError, NotServedError:  # even one block may have too many
            return self._from_receipts(number)

    def _whole_block(self, number: int) -> list[Log]:
        if self._gives_receipts:
            with suppress(RpcError, NotServedError):  # not every chain gives a block's receipts
                return self._from_receipts(number)
        logs = _listed(self._rpc.call("eth_getLogs", self._filter(number, number)))
        self._gives_receipts = False
        return logs

    def _from_receipts(self, number: int) -> list[Log]:
        receipts = _listed(self._rpc.call("eth_getBlockReceipts", hex(number)))
        return [log for each in receipts for log in each["logs"] if log["address"].lower() in self._contracts]

    def _filter(self, first: int, last: int) -> dict[str, object]:
        return {"fromBlock": hex(first), "toBlock": hex(last), "address": self._contracts}


def block_of(log: Log) -> int:
    return int(log["blockNumber"], 16)


def _listed(answer: object) -> list[Any]:
    if not isinstance(answer, list):
        raise BusyError(f"the chain answered {answer!r:.100} in place of a list")
    return answer
