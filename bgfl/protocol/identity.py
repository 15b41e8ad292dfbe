"""One secret gives a participant its account, its signatures and the key that task keys are sealed to."""

import hashlib
import os
from functools import lru_cache

from btclib_secp256k1 import keys, recovery
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from eth_hash.auto import keccak
from eth_utils.address import to_checksum_address

from bgfl.protocol.envelope import TaskKey
from bgfl.protocol.errors import ProtocolError

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_SEALING = b"bgfl task key"


class Identity:
    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = os.urandom(32) if secret is None else secret.rjust(32, b"\0")
        derived = HKDF(hashes.SHA256(), 32, salt=None, info=b"bgfl encryption key").derive(self.secret)
        self._encryption = X25519PrivateKey.from_private_bytes(derived)
        self.address = _address_of(keys.pubkey_from_prvkey(self.secret, compressed=False))
        self.encryption_key = self._encryption.public_key().public_bytes_raw()

    def __reduce__(self) -> tuple[type[Identity], tuple[bytes]]:
        """So that the testbed can hand one to a process that it starts."""
        return Identity, (self.secret,)

    def sign_hash(self, digest: bytes) -> bytes:
        """r, s and the recovery bit."""
        signature, parity = recovery.sign(digest, self.secret, verify=False)
        return signature + bytes([parity])

    def sign(self, kind: str, message: bytes) -> str:
        return self.sign_hash(_message_hash(kind, message)).hex()

    def open_key(self, sealed: bytes) -> TaskKey:
        try:
            return TaskKey(_SUITE.decrypt(sealed, self._encryption, info=_SEALING))
        except InvalidTag, ValueError:
            raise ProtocolError(f"the task's key was not sealed to {self.address}") from None


def seal_key(key: TaskKey, encryption_key: bytes) -> bytes:
    return _SUITE.encrypt(key.secret, X25519PublicKey.from_public_bytes(encryption_key), info=_SEALING)


def signer_of(kind: str, message: bytes, signature: str) -> str:
    try:
        return signer_of_hash(_message_hash(kind, message), bytes.fromhex(signature))
    except ValueError:
        raise ProtocolError("the signature is malformed") from None


def signer_of_hash(digest: bytes, signature: bytes) -> str:
    """Raises ValueError unless `signature` is r, s and a recovery bit that name a key."""
    (parity,) = signature[64:]
    return _address_of(recovery.recover(digest, signature[:64], parity, compressed=False))


@lru_cache(maxsize=16_384)
def checksummed(address: str | bytes) -> str:
    return to_checksum_address(address)


def _address_of(public_key: bytes) -> str:
    return checksummed(keccak(public_key[1:])[-20:])


def _message_hash(kind: str, message: bytes) -> bytes:
    """SHA-256 and a prefix keep these signatures apart from transactions and from each other."""
    return hashlib.sha256(f"bgfl {kind}\n".encode() + message).digest()
