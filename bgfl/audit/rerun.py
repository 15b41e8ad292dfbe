"""Running the bundled chain's signed transactions again, so that nothing rests on its operator's word."""

import hashlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bgfl.chain import abi, transactions
from bgfl.chain.connection import Connection, addresses_of
from bgfl.chain.format1 import contracts as format1
from bgfl.chain.history import History
from bgfl.chain.rpc import NotServedError, Rpc, RpcError
from bgfl.protocol.errors import ProtocolError
from bgfl.services import tools
from bgfl.services.sequencer.anvil import Anvil
from bgfl.services.sequencer.errors import RefusalError
from bgfl.services.sequencer.journal import Record, decode
from bgfl.services.sequencer.playback import play

_BLOCKS_AT_ONCE = 1000
_LEAST_CONTRACT_BYTES = 2000


def served_journal(rpc: Rpc) -> Iterator[bytes] | None:
    """Its lines, or None from any chain but the bundled one."""
    try:
        first = rpc.call_once("bgfl_getJournal", 0)
    except RpcError, NotServedError:
        return None

    def lines(part: str) -> Iterator[bytes]:
        read = 0
        while part:
            yield from part.encode().splitlines(keepends=True)
            read += len(part)
            part = str(rpc.call("bgfl_getJournal", read))

    return lines(str(first))


class Rerun:
    """The chain as this machine has made it. `transactions` counts those that it ran."""

    def __init__(self, anvil: Anvil, connection: Connection, note: Callable[[str], None]) -> None:
        self.transactions = self.head = 0
        self._anvil, self._connection, self._note = anvil, connection, note
        self._code: dict[str, bytes] = {}

    def run(self, records: Iterable[Record]) -> None:
        self.head = play(self._anvil, self._noted(records))["number"]
        former, connection = self._connection.former, self._connection
        for contracts, version in [(former, 1)] * bool(former) + [(connection, connection.format)]:
            for name, address in zip(abi.CONTRACTS, addresses_of(contracts or connection), strict=True):
                if not _is_genuine(name, version, self._code.get(address, b"")):
                    raise ProtocolError(f"the contract at {address} is not BGFL's {name}")

    def fill(self, history: History) -> None:
        while history.block < self.head:
            former = self._connection.former if history.is_in_former else None
            first, last = history.block + 1, min(self.head, history.block + _BLOCKS_AT_ONCE)
            wanted = {
                "fromBlock": hex(first),
                "toBlock": hex(last),
                "address": addresses_of(former or self._connection),
            }
            history.advance(self._anvil.call("eth_getLogs", wanted), last)

    def block_hash(self, number: int) -> str | None:
        return self._anvil.call("eth_getBlockByNumber", hex(number), False)["hash"] if number <= self.head else None

    def _noted(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            for raw in record.get("sent", ()):
                self.transactions += 1
                if len(raw) > 2 * _LEAST_CONTRACT_BYTES:
                    sent = transactions.recover(bytes.fromhex(raw.removeprefix("0x")))
                    if sent.to is None:
                        self._code[transactions.created_address(sent.sender, sent.nonce)] = sent.data
            self._note(f"Running transaction {self.transactions:,} again.")
            yield record


@contextmanager
def rerun(lines: Iterable[bytes], connection: Connection, note: Callable[[str], None]) -> Iterator[Rerun]:
    """Raises ProtocolError unless the journal is whole, and gives the blocks that it says."""
    records = _records(lines)
    match genesis := next(records, {}):
        case {"chain_id": connection.chain_id, "admin": str(admin), "time": int(time)}:
            pass
        case _:
            raise ProtocolError(f"the journal is not that of chain {connection.chain_id}")
    with tempfile.TemporaryDirectory(prefix="bgfl-") as folder:
        anvil = Anvil(tools.find("anvil"), Path(folder, "log"), connection.chain_id, admin, time, Path(folder, "none"))
        try:
            chain = Rerun(anvil, connection, note)
            try:
                chain.run(itertools.chain([genesis], records))
            except (RefusalError, LookupError, TypeError, ValueError) as error:
                raise ProtocolError(f"the journal's transactions do not give its blocks: {error}") from None
            yield chain
        finally:
            anvil.stop()


def _records(lines: Iterable[bytes]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if not isinstance(record := decode(line), dict):
            raise ProtocolError(f"line {number} of the journal is damaged or cut short")
        yield record


def _is_genuine(name: abi.ContractName, version: int, code: bytes) -> bool:
    if version == 1:
        released = format1.described()[name]
        return bool(hashlib.sha256(code[: released["size"]]).hexdigest() == released["sha256"])
    return code.startswith(bytes.fromhex(abi.artifact(name)["bytecode"][2:]))
