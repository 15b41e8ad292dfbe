"""The one envelope for all that is stored or sent: format version, codec, key and digest, then the payload.

Sealing is deterministic (AES-GCM-SIV, with the nonce taken from the digest), so voters who reach the same weights
reach the same CID. It reveals only whether two payloads are equal.
"""

import hashlib
import os
import struct
from dataclasses import dataclass, field
from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from bgfl.protocol.base import FORMAT
from bgfl.protocol.errors import ProtocolError

_MAGIC = b"BGFL"
_HEADER = struct.Struct(">4sBB8s32s")
_NO_KEY = bytes(8)
_NONCE_SIZE = 12
OVERHEAD = _HEADER.size + 16


class Codec(IntEnum):
    JSON = 0
    TENSORS = 1
    PACKED = 2


@dataclass(frozen=True)
class TaskKey:
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "TaskKey":
        return cls(os.urandom(32))

    @property
    def id(self) -> bytes:
        return hashlib.sha256(b"bgfl key id" + self.secret).digest()[: len(_NO_KEY)]


@dataclass(frozen=True)
class Payload:
    codec: Codec
    data: bytes = field(repr=False)
    digest: str

    @classmethod
    def of(cls, codec: Codec, data: bytes) -> "Payload":
        return cls(codec, data, hashlib.sha256(data).hexdigest())


def seal(payload: Payload, key: TaskKey | None) -> bytes:
    """With no key the payload stays readable, as a specification must be before anyone has joined."""
    digest = bytes.fromhex(payload.digest)
    header = _HEADER.pack(_MAGIC, FORMAT, payload.codec, key.id if key else _NO_KEY, digest)
    return header + (AESGCMSIV(key.secret).encrypt(digest[:_NONCE_SIZE], payload.data, header) if key else payload.data)


def unseal(envelope: bytes, key: TaskKey | None) -> Payload:
    if len(envelope) < _HEADER.size or not envelope.startswith(_MAGIC):
        raise ProtocolError("not a BGFL envelope")
    _, version, codec, key_id, digest = _HEADER.unpack_from(envelope)
    if version != FORMAT:
        raise ProtocolError(f"the envelope has format {version}, and this release reads format {FORMAT}")
    if codec not in set(Codec):
        raise ProtocolError(f"the envelope names an unknown codec, {codec}")
    if key_id != (key.id if key else _NO_KEY):
        raise ProtocolError("the envelope is sealed with another key")
    header, body = envelope[: _HEADER.size], memoryview(envelope)[_HEADER.size :]
    try:
        data = AESGCMSIV(key.secret).decrypt(digest[:_NONCE_SIZE], body, header) if key else bytes(body)
    except (InvalidTag, ValueError):
        raise ProtocolError("the envelope was altered or cut short") from None
    payload = Payload.of(Codec(codec), data)
    if payload.digest != digest.hex():
        raise ProtocolError("the envelope's contents do not match its digest")
    return payload
