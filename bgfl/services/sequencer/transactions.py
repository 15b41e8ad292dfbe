"""Who signed a raw transaction."""

from dataclasses import dataclass

import rlp
from btclib_secp256k1 import recovery
from eth_hash.auto import keccak

from bgfl.services.sequencer.errors import INVALID_PARAMS, LIMIT_EXCEEDED, TRANSACTION_REJECTED, RefusalError

TRANSACTION_LIMIT = 256 * 1024
_TYPES = (b"\x01", b"\x02")  # EIP-2930 and EIP-1559; a legacy transaction has no type byte


@dataclass(frozen=True)
class Transaction:
    raw: str
    hash: str
    sender: str
    nonce: int


def parse(text: object, chain_id: int) -> Transaction:
    try:
        if not isinstance(text, str):
            raise TypeError(text)
        raw = bytes.fromhex(text.removeprefix("0x"))
        if len(raw) > TRANSACTION_LIMIT:
            raise RefusalError(LIMIT_EXCEEDED, f"a transaction may have at most {TRANSACTION_LIMIT:,} bytes")
        kind = raw[:1] if raw[:1] in _TYPES else b""
        *fields, v, r, s = rlp.decode(raw[len(kind) :])
        if kind:
            signed_for, nonce, parity = int.from_bytes(fields[0]), int.from_bytes(fields[1]), int.from_bytes(v)
        else:
            signed_for, parity = divmod(int.from_bytes(v) - 35, 2)
            nonce = int.from_bytes(fields[0])
            fields += [chain_id, 0, 0]
        if signed_for != chain_id:
            raise RefusalError(TRANSACTION_REJECTED, f"the transaction is not signed for chain {chain_id} (EIP-155)")
        signature = r.rjust(32, b"\0") + s.rjust(32, b"\0")
        key = recovery.recover(keccak(kind + rlp.encode(fields)), signature, parity, compressed=False)
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError, rlp.RLPException) as error:
        raise RefusalError(INVALID_PARAMS, "this is not a signed legacy, EIP-2930 or EIP-1559 transaction") from error
    return Transaction("0x" + raw.hex(), "0x" + keccak(raw).hex(), _address(key[1:]), nonce)


def first_contract(creator: str) -> str:
    """The address of the contract that `creator` makes with nonce 0."""
    return _address(rlp.encode([bytes.fromhex(creator[2:]), 0]))


def _address(preimage: bytes) -> str:
    return "0x" + keccak(preimage)[-20:].hex()
