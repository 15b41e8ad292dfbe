"""Secrets that follow from another, so that there is only one to keep."""

import base64

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from bgfl.keys.identity import Identity

# libp2p's protobuf for an Ed25519 key, and the CID (libp2p-key, identity hash) that wraps a public one.
_PUBLIC_KEY, _PRIVATE_KEY, _PEER_CID = b"\x08\x01\x12\x20", b"\x08\x01\x12\x40", b"\x01\x72\x00\x24"


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(hashes.SHA256(), 32, salt=None, info=f"bgfl {purpose}".encode()).derive(secret)


class PeerKey:
    """The identity of a member's Kubo. It is known before Kubo first runs, so the member's card can carry it."""

    def __init__(self, member: Identity) -> None:
        seed = derive(member.secret, "IPFS peer key")
        public = Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()
        self.id = "b" + base64.b32encode(_PEER_CID + _PUBLIC_KEY + public).decode().lower().rstrip("=")
        self.private = base64.b64encode(_PRIVATE_KEY + seed + public).decode()
