"""The chain's own time, which moves only with its blocks."""

import time
from itertools import pairwise

from bgfl.chain.rpc import Rpc

_BLOCKS_SAMPLED = 12
_LONGEST_BLOCK_SECONDS = 30
_TOLERANCE_SECONDS = 2


def block_seconds(rpc: Rpc) -> int:
    """How long a transaction waits for a block. It is the shortest recent gap, as an idle chain may make no blocks."""
    head = rpc.number("eth_blockNumber")
    numbers = range(max(1, head - _BLOCKS_SAMPLED), head + 1)
    blocks = rpc.batch("eth_getBlockByNumber", [(hex(number), False) for number in numbers])
    times = [int(block["timestamp"], 16) for block in blocks if block]
    return min(_LONGEST_BLOCK_SECONDS, min((later - earlier for earlier, later in pairwise(times)), default=0))


def stands_still(rpc: Rpc) -> bool:
    """Whether calls are tried at a time that has passed. Besu's pending block is one slot after an idle head."""
    block = rpc.call("eth_getBlockByNumber", "pending", False) or rpc.block("latest")
    return int(block["timestamp"], 16) < time.time() - _TOLERANCE_SECONDS
