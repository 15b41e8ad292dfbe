"""The chain itself: Anvil executes, and the journal remembers.

The journal's first record is the genesis. Each later one holds the transactions that were accepted (`sent`), the
block that was mined (`time`, `number`, `hash`), or both. Playing them into a new Anvil gives the same blocks.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from eth_hash.auto import keccak

from bgfl.chain.transactions import created_address
from bgfl.protocol.errors import BgflError, InputError, UnavailableError
from bgfl.services.sequencer.anvil import Anvil, AnvilLostError
from bgfl.services.sequencer.clock import SteadyClock
from bgfl.services.sequencer.errors import RESOURCE_UNAVAILABLE, TRANSACTION_REJECTED, RefusalError
from bgfl.services.sequencer.journal import DamagedJournalError, Journal, JournalWriteError, Record
from bgfl.services.sequencer.playback import play
from bgfl.services.sequencer.snapshots import Snapshots
from bgfl.services.sequencer.transactions import Transaction

FORMAT_VERSION = 1
_IS_ADMITTED = "0x" + keccak(b"isAdmitted(address)")[:4].hex()
_TRUE, _FALSE = f"0x{1:064x}", f"0x{0:064x}"
_CACHE_BYTES = 4 << 20
_JOURNAL_BYTES_AT_ONCE = 4 << 20
_RECORD_OVERHEAD = 256
_RECEIPT_SECONDS = 60
_log = logging.getLogger(__name__)
T = TypeVar("T")


class Sequencer:
    """Safe to share between threads. One lock spans mining and journalling, so no reader sees an unjournalled block."""

    def __init__(self, folder: Path, anvil: Path, admin: str | None, block_time: float | None = None) -> None:
        self._program = anvil
        self._block_time = block_time
        self._lock = threading.Condition()
        self._journal = Journal(folder / "journal")
        self._snapshots = Snapshots(folder / "snapshot")
        self._genesis = self._read_genesis(admin)
        self.chain_id: int = self._genesis["chain_id"]
        self._consortium, self._admin_nonce = created_address(self._genesis["admin"], 0), 0
        self.head = 0
        self._time: int = self._genesis["time"]
        self._clock = SteadyClock()
        self._was_full = False
        self._cache: dict[tuple[str, str], bytes] = {}
        self._cached_bytes = 0
        self._anvil: Anvil | None = self._replay()
        self._use(self._mine_waiting)
        threading.Thread(target=self._clock.keep_looking, daemon=True).start()
        if block_time:
            threading.Thread(target=self._mine_at_intervals, args=[block_time], daemon=True).start()

    def read(self, method: str, params: str, *, cache: bool = False) -> bytes:
        """Anvil's answer. With `cache` it is reused until the next block, since many nodes ask the same thing."""
        if cache and (known := self._cache.get((method, params))):
            return known
        with self._lock:
            answer = self._use(lambda anvil: anvil.forward(method, params))
            size = len(params) + len(answer)
            if cache and size < _CACHE_BYTES:
                if self._cached_bytes + size > _CACHE_BYTES:
                    self._forget_answers()
                self._cache[method, params] = answer
                self._cached_bytes += size
            return answer

    def send(self, transaction: Transaction) -> None:
        """Returns once the transaction is in the journal. Sending it again is harmless."""
        self._use(lambda anvil: self._accept(anvil, transaction))

    def wait_for_block(self, number: int, timeout: float) -> int:
        """The head, once it has reached `number` or the time is up."""
        if self.head < number and timeout > 0:
            with self._lock:
                self._lock.wait_for(lambda: self.head >= number, timeout)
        return self.head

    def wait_for_receipt(self, transaction: Transaction) -> bytes:
        with self._lock:
            timeout = _RECEIPT_SECONDS + (self._block_time or 0)
            while (answer := self.read("eth_getTransactionReceipt", f'["{transaction.hash}"]')) == b'"result":null}':
                if not self._lock.wait(timeout):
                    raise UnavailableError(f"transaction {transaction.hash} was accepted but is not yet in a block")
            return answer

    def journal_from(self, offset: int) -> bytes:
        """Some whole lines of it. All that they hold is public, and lets a member run the chain for itself."""
        return self._journal.lines_from(offset, _JOURNAL_BYTES_AT_ONCE)

    def close(self) -> None:
        """Stop Anvil. The lock is kept, so that nothing starts it again while the process ends."""
        self._lock.acquire()
        if self._anvil:
            self._anvil.stop()

    def _use(self, action: Callable[[Anvil], T]) -> T:
        """Act on an Anvil that matches the journal, rebuilding it if it was lost."""
        with self._lock:
            try:
                return self._attempt(action)
            except AnvilLostError as error:
                _log.warning("%s; rebuilding the chain from its journal", error)
                return self._attempt(action)

    def _attempt(self, action: Callable[[Anvil], T]) -> T:
        self._anvil = anvil = self._anvil or self._replay()
        try:
            return action(anvil)
        except RefusalError:
            raise
        except BaseException:  # Anvil may now be ahead of the journal
            self._anvil = None
            anvil.stop()
            raise

    def _accept(self, anvil: Anvil, transaction: Transaction) -> None:
        expected = int(anvil.call("eth_getTransactionCount", transaction.sender, "pending"), 16)
        if transaction.nonce < expected and anvil.call("eth_getTransactionByHash", transaction.hash):
            return
        if not self._is_admitted(anvil, transaction.sender):
            raise RefusalError(TRANSACTION_REJECTED, f"account {transaction.sender} is not admitted to this consortium")
        if transaction.nonce != expected:
            fault = "low" if transaction.nonce < expected else "high"
            raise RefusalError(TRANSACTION_REJECTED, f"nonce too {fault}: got {transaction.nonce}, expected {expected}")
        self._check_room(len(transaction.raw))
        anvil.call("eth_sendRawTransaction", transaction.raw)
        record = {"sent": [transaction.raw]}
        if self._block_time:
            self._commit(anvil, record)
        else:
            self._commit(anvil, record | self._mine(anvil, self._now()))

    def _is_admitted(self, anvil: Anvil, account: str) -> bool:
        admin = self._genesis["admin"]
        return account == admin or self._ask_if_admitted(anvil, self._latest_consortium(anvil), account) == _TRUE

    def _latest_consortium(self, anvil: Anvil) -> str:
        """Of the administrator's contracts, the last that keeps members. An upgrade deploys a new one."""
        admin = self._genesis["admin"]
        sent = int(anvil.call("eth_getTransactionCount", admin, "latest"), 16)
        made = (created_address(admin, nonce) for nonce in reversed(range(self._admin_nonce, sent)))
        keeping_members = (each for each in made if self._ask_if_admitted(anvil, each, admin) in (_TRUE, _FALSE))
        self._consortium, self._admin_nonce = next(keeping_members, self._consortium), sent
        return self._consortium

    def _ask_if_admitted(self, anvil: Anvil, contract: str, account: str) -> str | None:
        try:
            return str(anvil.call("eth_call", {"to": contract, "data": _IS_ADMITTED + account[2:].zfill(64)}, "latest"))
        except RefusalError:
            return None

    def _check_room(self, size: int) -> None:
        """A failed write costs a rebuild of Anvil, so after the first one the disk is tried beforehand."""
        if self._journal.is_deleted:  # what it took now would be lost with this process
            raise RefusalError(RESOURCE_UNAVAILABLE, "the chain's journal was deleted; restore it from a member's copy")
        if self._was_full:
            try:
                self._journal.check_room(size + _RECORD_OVERHEAD)
            except JournalWriteError as error:
                raise RefusalError(RESOURCE_UNAVAILABLE, str(error)) from error

    def _mine(self, anvil: Anvil, timestamp: int) -> Record:
        try:
            anvil.call("evm_mine", timestamp)
            block = anvil.call("eth_getBlockByNumber", "latest", False)
        except RefusalError as error:
            raise AnvilLostError(f"Anvil could not mine a block: {error}") from error
        return {"time": timestamp, "number": int(block["number"], 16), "hash": block["hash"]}

    def _commit(self, anvil: Anvil, record: Record) -> None:
        self._was_full = True
        self._journal.append(record)
        self._was_full = False
        if "number" in record:
            self._forget_answers()
            self.head, self._time = record["number"], record["time"]
            self._lock.notify_all()
            self._snapshots.save_if_due(anvil, self.head)

    def _forget_answers(self) -> None:
        self._cache = {}
        self._cached_bytes = 0

    def _now(self) -> int:
        """Never before the last block."""
        return max(self._time, self._clock.now())

    def _mine_waiting(self, anvil: Anvil) -> None:
        if anvil.has_waiting():
            self._check_room(0)
            self._commit(anvil, self._mine(anvil, self._now()))

    def _mine_at_intervals(self, interval: float) -> None:
        while True:
            time.sleep(interval)
            try:
                self._use(self._mine_waiting)
            except BgflError as error:
                _log.warning("%s", error)

    def _read_genesis(self, admin: str | None) -> Record:
        folder = self._journal.path.parent
        genesis = next(self._journal.records(), None)
        if genesis is None:
            if admin is None:
                raise InputError(f"there is no chain in {folder}")
            chain_id = 2**32 + secrets.randbelow(2**44)  # so that no signature for one chain is valid on another
            genesis = {"format": FORMAT_VERSION, "chain_id": chain_id, "admin": admin.lower(), "time": int(time.time())}
            self._journal.append(genesis)
        if genesis.get("format") != FORMAT_VERSION:
            raise InputError(f"the chain in {folder} has format {genesis.get('format')}, not {FORMAT_VERSION}")
        if admin and admin.lower() != genesis["admin"]:
            raise InputError(f"the chain in {folder} belongs to {genesis['admin']}, not to {admin}")
        return genesis

    def _replay(self) -> Anvil:
        snapshot = self._snapshots.path
        if snapshot.exists():
            try:
                return self._start_anvil(snapshot)
            except DamagedJournalError:
                raise
            except Exception as error:  # whatever else is wrong with it, the journal is enough
                _log.warning("%s is of no use, so the whole journal is replayed: %s", snapshot, error)
        try:
            anvil = self._start_anvil(None)
        except RefusalError as error:
            raise DamagedJournalError(
                f"{self._journal.path} does not replay to the same chain: {error}; "
                "use the version of Anvil that wrote it"
            ) from error
        snapshot.unlink(missing_ok=True)
        return anvil

    def _start_anvil(self, snapshot: Path | None) -> Anvil:
        log, genesis = self._journal.path.with_name("anvil.log"), self._genesis
        anvil = Anvil(self._program, log, self.chain_id, genesis["admin"], genesis["time"], snapshot)
        try:
            self._catch_up(anvil)
        except BaseException:
            anvil.stop()
            raise
        return anvil

    def _catch_up(self, anvil: Anvil) -> None:
        self._snapshots.block = int(anvil.call("eth_blockNumber"), 16)
        if self._snapshots.block:
            self._check_journal_reaches(self._snapshots.block)
        last_block = play(anvil, self._journal.records())
        self.head, self._time = last_block["number"], max(self._time, last_block["time"])
        anvil.call("evm_setTime", self._now())

    def _check_journal_reaches(self, block: int) -> None:
        if (last := max(record.get("number", 0) for record in self._journal.records())) < block:
            raise DamagedJournalError(
                f"{self._journal.path} ends at block {last}, but the chain had reached block {block}. Put back a "
                f"whole copy; or, to give up the later blocks, move {self._snapshots.path} away"
            )
