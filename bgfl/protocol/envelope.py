"""The one envelope for all that is stored or sent: format version, codec, key and digest, then the payload.

Sealing is deterministic, so voters who reach the same weights reach the same CID. It reveals only whether two payloads
are equal. Each envelope has an AES-GCM key of its own, derived from the task's key and the header. The header holds the
payload's SHA-256, so no key ever seals two different texts, and the nonce can be fixed.
"""

import hashlib
import secrets
import struct
from dataclasses import dataclass, field
from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from bgfl.local.buffers import Data, new_buffer
from bgfl.protocol.base import FORMAT
from bgfl.protocol.errors import ProtocolError

_MAGIC = b"BGFL"
_HEADER = struct.Struct(">4sBB8s32s")
_NO_KEY = bytes(8)
_NONCE = bytes(12)
OVERHEAD = _HEADER.size + 16


class Codec(IntEnum):
    JSON = 0
    TENSORS = 1
    PACKED = 2


@dataclass(frozen=True)
class TaskKey:
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> TaskKey:
        return cls(secrets.token_bytes(32))

    @property
    def id(self) -> bytes:
        return hashlib.sha256(b"bgfl key id" + self.secret).digest()[: len(_NO_KEY)]


@dataclass(frozen=True)
class Payload:
    codec: Codec
    data: Data = field(repr=False, compare=False)
    digest: str

    @classmethod
    def of(cls, codec: Codec, data: Data) -> Payload:
        return cls(codec, data, hashlib.sha256(data).hexdigest())


def seal(payload: Payload, key: TaskKey | None) -> Data:
    """With no key the payload stays readable, as a specification must be before anyone has joined."""
    header = _HEADER.pack(_MAGIC, FORMAT, payload.codec, key.id if key else _NO_KEY, bytes.fromhex(payload.digest))
    if key is None:
        return header + payload.data
    envelope = new_buffer(len(payload.data) + OVERHEAD)
    envelope[: len(header)] = header
    _cipher(key, header).encrypt_into(_NONCE, payload.data, None, envelope[len(header) :])
    return envelope.toreadonly()


def unseal(envelope: Data, key: TaskKey | None) -> Payload:
    header, body = bytes(envelope[: _HEADER.size]), memoryview(envelope)[_HEADER.size :]
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise ProtocolError("not a BGFL envelope")
    _, version, codec, key_id, digest = _HEADER.unpack(header)
    if version != FORMAT:
        raise ProtocolError(f"the envelope has format {version}, and this release reads format {FORMAT}")
    if codec not in set(Codec):
        raise ProtocolError(f"the envelope names an unknown codec, {codec}")
    if key_id != (key.id if key else _NO_KEY):
        raise ProtocolError("the envelope is sealed with another key")
    if key:
        try:
            sealed, body = body, new_buffer(len(envelope) - OVERHEAD)
            _cipher(key, header).decrypt_into(_NONCE, sealed, None, body)
        except InvalidTag, ValueError:
            raise ProtocolError("the envelope was altered or cut short") from None
    payload = Payload.of(Codec(codec), body.toreadonly())
    if payload.digest != digest.hex():
        raise ProtocolError("the envelope's contents do not match its digest")
    return payload


def _cipher(key: TaskKey, header: bytes) -> AESGCM:
    return AESGCM(HKDFExpand(SHA256(), 32, header).derive(key.secret))
