"""The last block that a node has seen, kept on its own disk, so that a rewritten past shows."""

import time
from pathlib import Path

from bgfl.chain.client import Chain
from bgfl.local.files import write_atomically
from bgfl.protocol.base import Record
from bgfl.protocol.errors import ProtocolError, UnavailableError

_CHECK_SECONDS = 5


class RewrittenChainError(ProtocolError):
    pass


class _Block(Record):
    number: int
    hash: str


class Anchor:
    def __init__(self, folder: Path, chain: Chain) -> None:
        self._path, self._chain = folder / f"chain-{chain.connection.chain_id}.json", chain
        self._seen = _Block.from_bytes(self._path.read_bytes()) if self._path.exists() else None
        self._due = 0.0

    def check(self) -> None:
        """At most every few seconds, it looks whether the chain still has that block, and then moves on to a later."""
        if time.monotonic() < self._due:
            return
        seen, latest = self._seen if self._path.exists() else None, self._chain.reader.block
        way_out = f"if the consortium has agreed to go on from there, remove {self._path}"
        if seen and self._chain.reader.head() < seen.number:
            raise UnavailableError(f"the chain ends before block {seen.number}, which this node has seen; {way_out}")
        later = self._block(latest) if seen is None or latest > seen.number else None  # first, or a fork could slip in
        if seen and self._block(seen.number) != seen:
            raise RewrittenChainError(f"the chain's past has changed: block {seen.number} was {seen.hash}; {way_out}")
        if later:
            write_atomically(self._path, later.to_bytes())
            self._seen = later
        self._due = time.monotonic() + _CHECK_SECONDS

    def _block(self, number: int) -> _Block:
        return _Block(number=number, hash=self._chain.rpc.block(number)["hash"])
