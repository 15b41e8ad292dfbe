"""The one envelope for all that is stored or sent: format version, codec, key and tag, then the payload.

Sealing is deterministic, so voters who reach the same weights reach the same CID. It reveals only whether two payloads
are equal. Each envelope has an AES-GCM key of its own, derived from the task's key and the header. The tag is a keyed
hash of the payload, so no key ever seals two different texts, the nonce can be fixed, and no guess can be confirmed.
"""

import hashlib
import hmac
import secrets
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import get_args

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from bgfl.local.buffers import Data, new_buffer
from bgfl.protocol.base import FORMAT, Format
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
    MASKED = 3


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
    header = _HEADER.pack(_MAGIC, FORMAT, payload.codec, key.id if key else _NO_KEY, _tag(payload, key))
    if key is None:
        return header + payload.data
    envelope = new_buffer(len(payload.data) + OVERHEAD)
    envelope[: len(header)] = header
    _cipher(key, header).encrypt_into(_NONCE, payload.data, None, envelope[len(header) :])
    return envelope.toreadonly()


def key_id_of(envelope: Data) -> bytes:
    key_id: bytes = _HEADER.unpack(_header_of(envelope))[3]
    return key_id


def unseal(envelope: Data, key: TaskKey | None) -> Payload:
    header, body = _header_of(envelope), memoryview(envelope)[_HEADER.size :]
    _, version, codec, key_id, tag = _HEADER.unpack(header)
    if version not in get_args(Format):
        raise ProtocolError(f"the envelope has format {version}, and this release reads up to format {FORMAT}")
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
    if tag != _tag(payload, key if version > 1 else None):  # format 1 used no key for it
        raise ProtocolError("the envelope's contents do not match its tag")
    return payload


def _header_of(envelope: Data) -> bytes:
    header = bytes(envelope[: _HEADER.size])
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise ProtocolError("not a BGFL envelope")
    return header


def _tag(payload: Payload, key: TaskKey | None) -> bytes:
    digest = bytes.fromhex(payload.digest)
    return hmac.digest(key.secret, b"bgfl envelope tag" + digest, "sha256") if key else digest


def _cipher(key: TaskKey, header: bytes) -> AESGCM:
    return AESGCM(HKDFExpand(SHA256(), 32, header).derive(key.secret))
