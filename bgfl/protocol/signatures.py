"""Who signed a message."""

import hashlib
from functools import lru_cache
from typing import Protocol

from btclib_secp256k1 import recovery
from eth_hash.auto import keccak
from eth_utils.address import to_checksum_address

from bgfl.protocol.errors import ProtocolError


class Signer(Protocol):
    def sign(self, kind: str, message: bytes) -> str: ...


def signer_of(kind: str, message: bytes, signature: str) -> str:
    try:
        return signer_of_hash(message_hash(kind, message), bytes.fromhex(signature))
    except ValueError:
        raise ProtocolError("the signature is malformed") from None


def signer_of_hash(digest: bytes, signature: bytes) -> str:
    """Raises ValueError unless `signature` is r, s and a recovery bit that name a key."""
    (parity,) = signature[64:]
    return address_of(recovery.recover(digest, signature[:64], parity, compressed=False))


@lru_cache(maxsize=16_384)
def checksummed(address: str | bytes) -> str:
    return to_checksum_address(address)


def address_of(public_key: bytes) -> str:
    return checksummed(keccak(public_key[1:])[-20:])


def message_hash(kind: str, message: bytes) -> bytes:
    """SHA-256 and a prefix keep these signatures apart from transactions and from each other."""
    return hashlib.sha256(f"bgfl {kind}\n".encode() + message).digest()
