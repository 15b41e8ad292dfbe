"""Signs and sends one key's transactions. It is the one owner of that key's nonce within a process."""

import random
import threading
import time
from typing import Any

import rlp
from eth_hash.auto import keccak

from bgfl.chain.rpc import Rpc, RpcError
from bgfl.keys.identity import Identity
from bgfl.protocol.errors import UnavailableError

Receipt = dict[str, Any]
_PATIENCE = 120.0


class Sender:
    def __init__(self, rpc: Rpc, chain_id: int, identity: Identity) -> None:
        self._rpc, self._chain_id, self._identity = rpc, chain_id, identity
        self._lock = threading.Lock()
        self._next: tuple[int, int] | None = None  # nonce and gas price, while nothing has cast doubt on them
        self._sends_synchronously = True

    def send(self, to: str | None, data: bytes, gas: int, value: int = 0) -> Receipt:
        """Returns once the transaction is in a block. If another process takes the nonce first, it signs again."""
        with self._lock:
            give_up = time.monotonic() + _PATIENCE
            while time.monotonic() < give_up:
                fresh = self._next is None
                nonce, price = self._next or (self._nonce("pending"), 2 * int(self._rpc.call("eth_gasPrice"), 16))
                self._next = None
                raw = self._sign([nonce, price, gas, bytes.fromhex(to[2:]) if to else b"", value, data])
                try:
                    receipt = self._deliver(raw, nonce, give_up)
                except RpcError:
                    receipt = self._receipt(raw)
                    if not receipt and fresh and self._nonce("pending") == nonce:
                        if not self._sends_synchronously:
                            raise
                        self._sends_synchronously = False  # not every chain has that method
                if receipt:
                    self._next = nonce + 1, price
                    return receipt
                time.sleep(random.uniform(0, 0.05))
        raise UnavailableError(f"the chain did not take a transaction within {_PATIENCE:.0f} s")

    def _deliver(self, raw: bytes, nonce: int, give_up: float) -> Receipt | None:
        if self._sends_synchronously:
            return dict(self._rpc.call("eth_sendRawTransactionSync", "0x" + raw.hex()))
        self._rpc.call("eth_sendRawTransaction", "0x" + raw.hex())
        while self._nonce("latest") <= nonce and time.monotonic() < give_up:
            time.sleep(0.1)
        return self._receipt(raw)

    def _receipt(self, raw: bytes) -> Receipt | None:
        receipt: Receipt | None = self._rpc.call("eth_getTransactionReceipt", "0x" + keccak(raw).hex())
        return receipt

    def _nonce(self, block: str) -> int:
        return int(self._rpc.call("eth_getTransactionCount", self._identity.address, block), 16)

    def _sign(self, fields: list[int | bytes]) -> bytes:
        """A legacy transaction under EIP-155, which every EVM network takes."""
        signature = self._identity.sign_hash(keccak(rlp.encode([*fields, self._chain_id, 0, 0])))
        v, r, s = signature[64] + 35 + 2 * self._chain_id, signature[:32], signature[32:64]
        return bytes(rlp.encode([*fields, v, int.from_bytes(r), int.from_bytes(s)]))
