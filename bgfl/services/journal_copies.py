"""A member's copy of the bundled chain's journal, and a chain made from one."""

import itertools
import logging
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NoReturn

from bgfl.chain.connection import Connection, addresses_of
from bgfl.chain.logs import LogSource
from bgfl.chain.rpc import Rpc, RpcError
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.protocol.errors import InputError, ProtocolError, UnavailableError
from bgfl.services import tools
from bgfl.services.sequencer.anvil import Anvil, AnvilLostError
from bgfl.services.sequencer.errors import RefusalError
from bgfl.services.sequencer.journal import Journal, Record, decode, has_entries
from bgfl.services.sequencer.playback import play

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.5
_LONGEST_GENESIS = 1000


class NoJournalError(InputError):
    """The chain is not the bundled one."""


class OtherPastError(ProtocolError):
    """The chain lacks a block that the copy holds."""


class _Blocks:
    """Takes a journal's word for the blocks that its transactions give."""

    def __init__(self) -> None:
        self.block: Record = {"number": 0}

    def run(self, records: Iterable[Record]) -> Record:
        """Takes those that follow `block`, and returns the last block's."""
        return deque(itertools.chain([self.block], (each for each in records if "number" in each)), maxlen=1)[0]


class _Replica(_Blocks):
    """Runs a journal's transactions, so that only one which gives its own blocks is kept."""

    def __init__(self, genesis: Record, folder: Path, origin: object) -> None:
        super().__init__()
        self._genesis, self._origin = genesis, origin
        chain = genesis["chain_id"], genesis["admin"], genesis["time"]
        self._anvil = Anvil(tools.find("anvil"), folder / "anvil.log", *chain, None)

    def run(self, records: Iterable[Record]) -> Record:
        known = [self._genesis, self.block] if self.block["number"] else [self._genesis]
        try:
            return play(self._anvil, itertools.chain(known, records))
        except (RefusalError, LookupError, TypeError, ValueError) as error:
            raise ProtocolError(f"the transactions in {self._origin} do not give its blocks: {error}") from None

    def close(self) -> None:
        self._anvil.stop()


class JournalCopy:
    """It only ever grows, so a chain that loses or rewrites its past cannot spoil it."""

    def __init__(self, journal: Journal, replica: _Blocks, rpc: Rpc, contracts: list[str]) -> None:
        self._journal, self._replica, self._rpc = journal, replica, rpc
        self._logs = LogSource(rpc, contracts)
        self._is_in_step = False

    @property
    def block(self) -> int:
        return int(self._replica.block["number"])

    def extend(self) -> None:
        if not self._is_in_step:
            self._check_on_chain(self._replica.block)
        self._is_in_step = False
        while part := _served(self._rpc, self._journal.size):
            block = self._replica.run(_records(part.splitlines(keepends=True), "what the chain sent"))
            self._check_on_chain(block)
            self._journal.append_lines(part)
            self._replica.block = block

    def wait_for_block(self) -> None:
        """For a second at most. A copy that follows this closely holds what the site's node has seen."""
        self._is_in_step = bool((news := self._logs.awaited(self.block + 1, 1, [])) and news.head > self.block)

    def follow(self) -> NoReturn:
        """Waits out a chain that is down, and a disk that is full."""
        trouble = ""
        while True:
            time.sleep(_FOLLOW_SECONDS)
            try:
                self.extend()
                trouble = ""
            except AnvilLostError:
                raise
            except UnavailableError as error:
                if trouble != (trouble := str(error)):
                    log.warning("the copy stays at block %d for now: %s", self.block, error)

    def _check_on_chain(self, block: Record) -> None:
        number, kept = block["number"], f"{self._journal.path} is kept as it is, at block {self.block}"
        found = self._rpc.call("eth_getBlockByNumber", hex(number), False)
        if not isinstance(found, dict):
            raise OtherPastError(f"the chain ends before block {number}, so it has lost some of its past; {kept}")
        if number and found.get("hash") != block.get("hash"):
            raise OtherPastError(f"the chain's block {number} is not the journal's, so its past has changed; {kept}")


@contextmanager
def open_copy(path: Path, connection: Connection, *, is_run: bool = True) -> Iterator[JournalCopy]:
    """Begins one if there is none at `path`. Running its transactions takes as much memory as the chain does."""
    rpc, origin = Rpc(connection.rpc, connection.certificate), "the chain's journal"
    first_line = b"".join(_served(rpc, 0).splitlines(keepends=True)[:1])
    genesis = _genesis(first_line, origin)
    if genesis["chain_id"] != connection.chain_id:
        raise InputError(f"the connection file is for chain {connection.chain_id}, not {genesis['chain_id']}")
    if not has_entries(path):
        write_atomically(path, first_line, PRIVATE)
    with path.open("rb") as file:
        if file.readline(_LONGEST_GENESIS) != first_line:
            raise InputError(f"{path} is not a copy of this chain's journal; name another file")
    with ExitStack() as stack:
        try:
            journal = stack.enter_context(closing(Journal(path)))
        except InputError:
            raise InputError(f"another bgfl command is writing {path}") from None
        replica = stack.enter_context(_replica(genesis, origin)) if is_run else _Blocks()
        replica.block = replica.run(itertools.islice(journal.records(), 1, None))
        yield JournalCopy(journal, replica, rpc, addresses_of(connection))


def restore(copy: Path, folder: Path) -> int:
    """Gives `folder` the journal, once all of it has been run, and returns its last block's number."""
    journal = folder / "journal"
    if has_entries(journal):
        raise InputError(f"{folder} already holds a chain; name another folder, or move {journal} away")
    try:
        with copy.open("rb") as file:
            lines = [file.readline(_LONGEST_GENESIS)]
            genesis = _genesis(lines[0], copy)
            lines += (line for line in file if line.endswith(b"\n"))  # the last may be half written
    except OSError as error:
        raise InputError(f"cannot read {copy}: {error.strerror}") from None
    with _replica(genesis, copy) as replica:
        block = replica.run(_records(lines[1:], copy))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(journal, lines, PRIVATE)
    return int(block["number"])


def bytes_behind(copy: Path, rpc: Rpc) -> int:
    """Up to a few MiB."""
    return len(_served(rpc, copy.stat().st_size))


def administrator(journal: Path) -> str:
    with journal.open("rb") as file:
        return str(_genesis(file.readline(_LONGEST_GENESIS), journal)["admin"])


@contextmanager
def _replica(genesis: Record, origin: object) -> Iterator[_Replica]:
    with (
        tempfile.TemporaryDirectory(prefix="bgfl-") as folder,
        closing(_Replica(genesis, Path(folder), origin)) as replica,
    ):
        yield replica


def _served(rpc: Rpc, offset: int) -> bytes:
    try:
        return str(rpc.call("bgfl_getJournal", offset)).encode()
    except RpcError as error:
        raise NoJournalError(f"only the bundled chain serves a journal to copy, and {error}") from None


def _genesis(line: bytes, origin: object) -> Record:
    match genesis := decode(line) or {}:
        case {"chain_id": int(), "admin": str(), "time": int()}:
            return genesis
    raise InputError(f"{origin} does not begin as a journal does")


def _records(lines: Iterable[bytes], origin: object) -> Iterator[Record]:
    for line in lines:
        if not isinstance(record := decode(line), dict):
            raise ProtocolError(f"{origin} has a damaged line")
        yield record
