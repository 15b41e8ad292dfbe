"""`bgfl_waitForLogs`, with which nodes follow the chain without polling it."""

import json
import threading
import time
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from bgfl.services.sequencer.sequencer import Sequencer

_LONGEST_WAIT_SECONDS = 1
_RECENT_BLOCKS, _RECENT_LOG_BYTES, _ENTRY_BYTES = 400, 1 << 20, 512
_FIELDS = ("topics", "data", "blockNumber", "transactionHash")


class _Logs(NamedTuple):
    text: bytes
    """As the items of a JSON list."""
    events: frozenset[str]


def wait_for_logs(sequencer: Sequencer, params: list[Any]) -> bytes:
    """`eth_getLogs` and the head, once the time is up or a log has come whose first topic is not in `can_wait`."""
    match params:
        case [{"fromBlock": str(first), "toBlock": str(last)} as query, int(seconds) | float(seconds), list(can_wait)]:
            deadline = time.monotonic() + min(_LONGEST_WAIT_SECONDS, seconds)
        case _:
            raise ValueError("not a filter, a time and topics")
    wanted = json.dumps({name: value for name, value in query.items() if name not in ("fromBlock", "toBlock")})
    start, end, head = int(first, 16), int(last, 16), sequencer.head
    if head - start >= _RECENT_BLOCKS or len(wanted) > _ENTRY_BYTES:
        return _answer(head, _logs_in(sequencer, wanted, start, min(head, end)) if start <= min(head, end) else b"")
    found: list[_Logs] = []
    while start <= end and (head := sequencer.wait_for_block(start, deadline - time.monotonic())) >= start:
        fresh = [_logs_in_block(sequencer, wanted, block) for block in range(start, min(head, end) + 1)]
        found, start = found + fresh, head + 1
        if any(logs.events.difference(can_wait) for logs in fresh):
            break
    return _answer(head, b",".join(logs.text for logs in found if logs.text))


def _answer(head: int, logs: bytes) -> bytes:
    return b'"result":{"head":%d,"logs":[%s]}}' % (head, logs)


@cached(LRUCache(_RECENT_LOG_BYTES, lambda logs: len(logs.text) + _ENTRY_BYTES), condition=threading.Condition())
def _logs_in_block(sequencer: Sequencer, wanted: str, block: int) -> _Logs:
    """Every node reads every recent block, so each is looked up once, and cut down to the fields that they use."""
    logs = json.loads(b"[%s]" % _logs_in(sequencer, wanted, block, block))
    text = json.dumps([{name: log[name] for name in _FIELDS} for log in logs], separators=(",", ":"))
    return _Logs(text[1:-1].encode(), frozenset("".join(log["topics"][:1]) for log in logs))


def _logs_in(sequencer: Sequencer, wanted: str, first: int, last: int) -> bytes:
    query = json.loads(wanted) | {"fromBlock": hex(first), "toBlock": hex(last)}
    answer = sequencer.read("eth_getLogs", json.dumps([query], allow_nan=False))
    if not answer.startswith(b'"result"'):
        raise ValueError("not a filter")
    return answer[len(b'"result":[') : -len(b"]}")]
