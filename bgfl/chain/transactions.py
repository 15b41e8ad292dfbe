"""Signing a transaction, and finding who signed one, with eth-account."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import rlp
from btclib_secp256k1 import keys, recovery
from eth_account import Account
from eth_hash.auto import keccak
from eth_keys.backends.native.main import NativeECCBackend
from eth_keys.datatypes import PrivateKey, PublicKey, Signature
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.signatures import checksummed

if TYPE_CHECKING:
    from bgfl.chain.rpc import Rpc

_CALL = ("gas", "to", "value", "input")
_FIELDS = {
    b"": ("nonce", "gasPrice", *_CALL, "v", "r", "s"),
    b"\1": ("chainId", "nonce", "gasPrice", *_CALL, "accessList", "yParity", "r", "s"),
    b"\2": ("chainId", "nonce", "maxPriorityFeePerGas", "maxFeePerGas", *_CALL, "accessList", "yParity", "r", "s"),
}
"""Of a legacy, an EIP-2930 and an EIP-1559 transaction, by its first byte, under their names in JSON-RPC."""
_MALFORMED = ValueError, TypeError, LookupError, RecursionError, rlp.RLPException, BadSignature, ValidationError


class Libsecp256k1(NativeECCBackend):
    """eth-keys would otherwise compute in Python, since coincurve has no build for this Python."""

    def ecdsa_sign(self, msg_hash: bytes, private_key: PrivateKey) -> Signature:
        signature, parity = recovery.sign(msg_hash, private_key.to_bytes(), verify=False)
        return Signature(signature + bytes([parity]), backend=self)

    def ecdsa_recover(self, msg_hash: bytes, signature: Signature) -> PublicKey:
        key = recovery.recover(msg_hash, signature.to_bytes()[:64], signature.v, compressed=False)
        return PublicKey(key[1:], backend=self)

    def private_key_to_public_key(self, private_key: PrivateKey) -> PublicKey:
        return PublicKey(keys.pubkey_from_prvkey(private_key.to_bytes(), compressed=False)[1:], backend=self)


# The one way to choose the backend with which eth-account recovers a signer.
os.environ.setdefault("ECC_BACKEND_CLASS", f"{__name__}.{Libsecp256k1.__name__}")


@dataclass(frozen=True)
class SignedTransaction:
    """`to` is None where it creates a contract, and `chain_id` where it is valid on every chain."""

    hash: str
    sender: str
    chain_id: int | None
    nonce: int
    to: str | None
    value: int
    data: bytes


def sign(fields: dict[str, Any], secret: bytes) -> bytes:
    return bytes(Account.sign_transaction(fields, PrivateKey(secret, Libsecp256k1())).raw_transaction)


def hash_of(raw: bytes) -> str:
    return "0x" + keccak(raw).hex()


def recover(raw: bytes) -> SignedTransaction:
    kind = raw[:1] if raw[:1] in _FIELDS else b""
    try:
        fields = dict(zip(_FIELDS[kind], rlp.decode(raw[len(kind) :]), strict=True))
        chain_id = int.from_bytes(fields["chainId"]) if kind else (int.from_bytes(fields["v"]) - 35) // 2
        return SignedTransaction(
            hash=hash_of(raw),
            sender=Account.recover_transaction(raw),
            chain_id=chain_id if chain_id > 0 else None,
            nonce=int.from_bytes(fields["nonce"]),
            to=checksummed(fields["to"]) if fields["to"] else None,
            value=int.from_bytes(fields["value"]),
            data=fields["input"],
        )
    except _MALFORMED as error:
        raise ProtocolError("this is not a signed legacy, EIP-2930 or EIP-1559 transaction") from error


def fetch(rpc: Rpc, transaction_hash: str) -> SignedTransaction:
    """Takes nothing on the endpoint's word: the fields must have that hash, and the signature gives the sender."""
    fields = rpc.call("eth_getTransactionByHash", transaction_hash)
    if fields is None:
        raise UnavailableError(f"the chain does not have transaction {transaction_hash}")
    try:
        kind = bytes([int(fields.get("type", "0x0"), 16)]).strip(b"\0")
        fields = {"yParity": fields.get("v")} | fields
        raw = kind + rlp.encode([_from_json(name, fields[name]) for name in _FIELDS[kind]])
    except (*_MALFORMED, AttributeError) as error:
        raise ProtocolError(f"{transaction_hash} is not a legacy, EIP-2930 or EIP-1559 transaction") from error
    if hash_of(raw) != transaction_hash.lower():
        raise ProtocolError(f"the chain gave another transaction's fields for {transaction_hash}")
    return recover(raw)


def created_address(creator: str, nonce: int) -> str:
    """Of the contract that `creator` makes with that nonce."""
    return checksummed(keccak(rlp.encode([_bytes(creator), nonce]))[-20:])


def _from_json(name: str, value: Any) -> object:
    if name == "accessList":
        return [[_bytes(each["address"]), [*map(_bytes, each["storageKeys"])]] for each in value]
    return _bytes(value or "") if name in ("to", "input") else int(value, 16)


def _bytes(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))
