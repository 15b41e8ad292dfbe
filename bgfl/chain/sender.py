"""Sends one key's transactions, each at most once.

A chain takes one transaction for each nonce. So a call keeps its nonce, however often it is sent or priced again,
until a block shows that something else has taken that nonce. No error, time-out or missing receipt shows that.
"""

import math
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bgfl.chain.clock import block_seconds
from bgfl.chain.fees import Fees
from bgfl.chain.rpc import Rpc, RpcError
from bgfl.keys.identity import Identity
from bgfl.protocol.errors import UnavailableError

Receipt = dict[str, Any]
_PATIENCE_SECONDS, _PATIENCE_BLOCKS = 120.0, 20
_STUCK_SECONDS, _STUCK_BLOCKS = 5.0, 3
_QUICKEST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.05, 1.0
_QUOTE_SECONDS, _FREE_QUOTE_SECONDS = 5, 60
_SEND_AND_WAIT = "eth_sendRawTransactionSync"
_METHOD_NOT_FOUND = -32601
_MAY_YET_PASS = re.compile(r"\bknown|already|underpriced|too ?low|less than|below|pool is full", re.IGNORECASE)


class _Call(NamedTuple):
    to: str | None
    data: bytes
    value: int


@dataclass
class _Slot:
    """A nonce, and all that was signed with it, by hash. No block before `block` holds any of that."""

    nonce: int
    block: int
    fees: Fees
    quoted_at: float = field(default_factory=time.monotonic)
    signed: dict[str, _Call] = field(default_factory=dict)

    @property
    def has_fresh_quote(self) -> bool:
        """A chain that charges nothing seldom begins to."""
        return time.monotonic() - self.quoted_at < (_QUOTE_SECONDS if self.fees.most else _FREE_QUOTE_SECONDS)


class Sender:
    """Safe to share between threads. Other processes may use the same key."""

    def __init__(self, rpc: Rpc, chain_id: int, identity: Identity) -> None:
        self._rpc, self._chain_id, self._identity = rpc, chain_id, identity
        self._lock = threading.Lock()
        self._slot: _Slot | None = None
        self._can_send_and_wait = True
        self._block_seconds: int | None = None

    def send(self, to: str | None, data: bytes, gas: int, value: int = 0) -> Receipt:
        """Returns once it is in a block. After an UnavailableError, the same call carries on with what was sent."""
        call, began = _Call(to, data, value), time.monotonic()
        with self._lock:
            while True:
                slot = self._slot = self._open_slot(gas)
                receipt = self._fill(slot, call, gas, began)
                block = int(receipt["blockNumber"], 16) if receipt else slot.block
                is_done = receipt and slot.signed.get(receipt["transactionHash"]) == call
                # A price that was raised for one transaction is not offered for the next.
                quoted_at = slot.quoted_at if is_done and len(slot.signed) == 1 else -math.inf
                self._slot = _Slot(slot.nonce + 1, block, slot.fees, quoted_at)
                if receipt and is_done:
                    return receipt

    def _open_slot(self, gas: int) -> _Slot:
        slot = self._slot
        if slot and (slot.signed or slot.has_fresh_quote):
            return slot
        # Not the pending count: a transaction that an earlier process left stuck is replaced, not queued behind.
        head = self._rpc.block("latest")
        nonce = max(self._count("latest"), slot.nonce if slot else 0)
        return _Slot(nonce, int(head["number"], 16), Fees.quoted(self._rpc, head, gas))

    def _fill(self, slot: _Slot, call: _Call, gas: int, began: float) -> Receipt | None:
        """The receipt of the transaction that took the nonce, or None if another process signed that."""
        raw = self._sign(slot, call, gas)
        if len(slot.signed) == 1 and (receipt := self._send_and_wait(raw)):
            return receipt
        is_sent, priced_at, pause, fault = False, time.monotonic(), _QUICKEST_POLL_SECONDS, "it is still waiting"
        while time.monotonic() - began < max(_PATIENCE_SECONDS, _PATIENCE_BLOCKS * (self._block_seconds or 0)):
            try:
                if self._count("latest") > slot.nonce:
                    if receipt := self._receipt(slot):
                        return receipt
                    if self._was_taken_by_another(slot):
                        return None
                elif not is_sent:
                    fault = self._offer(slot, raw) or fault
                    is_sent = True
                    continue
                elif self._is_stuck(time.monotonic() - priced_at):
                    quote = Fees.quoted(self._rpc, self._rpc.block("latest"), gas)
                    slot.fees = quote.outbidding(slot.fees) or slot.fees
                    raw, is_sent, priced_at = self._sign(slot, call, gas), False, time.monotonic()
                    continue
            except (RpcError, UnavailableError) as error:
                if self._slot is None:  # it was refused for good
                    raise
                fault = str(error)
            time.sleep(pause)
            pause = min(_SLOWEST_POLL_SECONDS, 1.2 * pause)
        raise UnavailableError(
            f"transaction {next(reversed(slot.signed))} is not known to be in a block ({fault}). "
            "It may yet get there, so look before you repeat the command"
        )

    def _send_and_wait(self, raw: str) -> Receipt | None:
        """One request is enough on most chains. Whatever else happens is left to the standard methods."""
        try:
            receipt = self._rpc.call_once(_SEND_AND_WAIT, raw) if self._can_send_and_wait else None
        except (RpcError, UnavailableError) as error:
            is_missing = isinstance(error, RpcError) and error.code == _METHOD_NOT_FOUND
            self._can_send_and_wait = not is_missing and _SEND_AND_WAIT not in str(error)
            return None
        return receipt if _is_mined(receipt) else None

    def _offer(self, slot: _Slot, raw: str) -> str | None:
        """Raises a refusal that waiting cannot mend, such as a lack of funds, and returns any other."""
        try:
            self._rpc.call("eth_sendRawTransaction", raw)
        except RpcError as error:
            if _MAY_YET_PASS.search(str(error)) or self._count("pending") > slot.nonce:
                return str(error)
            if len(slot.signed) > 1:  # an earlier offer may stand
                return str(error)
            self._slot = None
            raise
        return None

    def _is_stuck(self, waited: float) -> bool:
        if waited > _STUCK_SECONDS and self._block_seconds is None:
            self._block_seconds = block_seconds(self._rpc)
        return waited > max(_STUCK_SECONDS, _STUCK_BLOCKS * (self._block_seconds or 0))

    def _receipt(self, slot: _Slot) -> Receipt | None:
        for signed in reversed(slot.signed):
            with suppress(RpcError):  # geth refuses while it is indexing
                if _is_mined(receipt := self._rpc.call("eth_getTransactionReceipt", signed)):
                    return dict(receipt)
        return None

    def _was_taken_by_another(self, slot: _Slot) -> bool:
        address, head = self._identity.address.lower(), self._rpc.number("eth_blockNumber")
        while slot.block <= head:
            for each in self._rpc.block(slot.block, with_transactions=True)["transactions"]:
                if each["from"].lower() == address and int(each["nonce"], 16) == slot.nonce:
                    return each["hash"] not in slot.signed
            slot.block += 1
        return False

    def _count(self, block: str) -> int:
        return self._rpc.number("eth_getTransactionCount", self._identity.address, block)

    def _sign(self, slot: _Slot, call: _Call, gas: int) -> str:
        from bgfl.chain import transactions  # slow to import, and most commands only read

        fields = {"chainId": self._chain_id, "nonce": slot.nonce, "gas": gas, "data": call.data, "value": call.value}
        to = {"to": bytes.fromhex(call.to[2:])} if call.to else {}
        raw = transactions.sign(fields | to | slot.fees.fields, self._identity.secret)
        slot.signed[transactions.hash_of(raw)] = call
        return "0x" + raw.hex()


def _is_mined(receipt: object) -> bool:
    return isinstance(receipt, dict) and bool(receipt.get("blockNumber"))
