"""One secret gives a participant its account, its signatures and the key that task keys are sealed to."""

import os

from btclib_secp256k1 import keys, recovery
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from bgfl.protocol.envelope import TaskKey
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.signatures import address_of, message_hash, signer_of

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_SEALING = b"bgfl task key"
_KEY_KIND, _KEY_BYTES = "encryption key", 32


class Identity:
    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = os.urandom(32) if secret is None else secret.rjust(32, b"\0")
        derived = HKDF(hashes.SHA256(), 32, salt=None, info=b"bgfl encryption key").derive(self.secret)
        self._encryption = X25519PrivateKey.from_private_bytes(derived)
        self.address = address_of(keys.pubkey_from_prvkey(self.secret, compressed=False))
        self.encryption_key = self._encryption.public_key().public_bytes_raw()

    def __reduce__(self) -> tuple[type[Identity], tuple[bytes]]:
        """So that the testbed can hand one to a process that it starts."""
        return Identity, (self.secret,)

    def sign_hash(self, digest: bytes) -> bytes:
        """r, s and the recovery bit."""
        signature, parity = recovery.sign(digest, self.secret, verify=False)
        return signature + bytes([parity])

    def sign(self, kind: str, message: bytes) -> str:
        return self.sign_hash(message_hash(kind, message)).hex()

    @property
    def signed_encryption_key(self) -> bytes:
        """For the chain, where the administrator could otherwise list a key of its own under this address."""
        return self.encryption_key + bytes.fromhex(self.sign(_KEY_KIND, self.encryption_key))

    def agree(self, public_key: bytes) -> bytes:
        """The secret that this key shares with the holder of another."""
        return self._encryption.exchange(X25519PublicKey.from_public_bytes(public_key))

    def open_key(self, sealed: bytes) -> TaskKey:
        return TaskKey(self.open(sealed))

    def open(self, sealed: bytes) -> bytes:
        try:
            return _SUITE.decrypt(sealed, self._encryption, info=_SEALING)
        except InvalidTag, ValueError:
            raise ProtocolError(f"the task's key was not sealed to {self.address}") from None


def seal_key(key: TaskKey, encryption_key: bytes) -> bytes:
    return seal_to(encryption_key, key.secret)


def seal_to(encryption_key: bytes, secret: bytes) -> bytes:
    return _SUITE.encrypt(secret, X25519PublicKey.from_public_bytes(encryption_key), info=_SEALING)


def proven_encryption_key(address: str, signed: bytes) -> bytes:
    """Empty unless the account signed it, and something can be sealed to it."""
    key, signature = signed[:_KEY_BYTES], signed[_KEY_BYTES:]
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(key))
        return key if signer_of(_KEY_KIND, key, signature.hex()) == address else b""
    except ValueError, ProtocolError:
        return b""
