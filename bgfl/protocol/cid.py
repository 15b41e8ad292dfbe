"""Every CID that BGFL makes is CIDv1, dag-pb, SHA-256, so the chain stores only its 32-byte hash."""

import base64
import re
from functools import lru_cache

from bgfl.protocol.errors import ProtocolError

CID_PREFIX = bytes([0x01, 0x70, 0x12, 0x20])  # version 1, dag-pb, sha2-256, 32 bytes
# The same in base32. Two characters share bits with the prefix and the padding, so each CID has one spelling.
_CID = re.compile(r"bafybei[a-h][a-z2-7]{50}[aeimquy4]")


@lru_cache(maxsize=8)  # every vote on a submission names the same model
def cid_from_hash(digest: bytes) -> str:
    if len(digest) != 32:
        raise ProtocolError(f"the hash in a CID has 32 bytes, not {len(digest)}")
    return "b" + base64.b32encode(CID_PREFIX + digest).decode().rstrip("=").lower()


def cid_to_hash(cid: str) -> bytes:
    if not _CID.fullmatch(cid):
        raise ProtocolError(f"{cid[:80]!r} is not a CID of BGFL's, which has 59 characters and starts with 'bafybei'")
    return base64.b32decode(cid[1:] + "======", casefold=True)[len(CID_PREFIX) :]
