"""The blocks that Kubo's `add` makes of a file, as dag-pb's and UnixFS's protobuf fields."""

import hashlib
from typing import NamedTuple

from bgfl.local.buffers import Data, slices
from bgfl.protocol.cid import CID_PREFIX, cid_from_hash
from bgfl.protocol.limits import MIB

CHUNK = MIB
MOST_LINKS = 174
_FILE = b"\x08\x02"


class _Node(NamedTuple):
    hash: bytes
    file_size: int
    stored_size: int
    """Of its own block and all those beneath it."""


def leaf(chunk: Data) -> list[Data]:
    """In parts, which spares a copy."""
    size = _varint(len(chunk))
    before, after = _FILE + b"\x12" + size, b"\x18" + size
    return [b"\x0a" + _varint(len(before) + len(chunk) + len(after)) + before, chunk, after]


def cid_of(data: Data) -> str:
    """Of a file that is not empty."""
    nodes = [_node(leaf(chunk), len(chunk)) for chunk in slices(data, CHUNK)]
    while len(nodes) > 1:
        nodes = [_parent(nodes[at : at + MOST_LINKS]) for at in range(0, len(nodes), MOST_LINKS)]
    return cid_from_hash(nodes[0].hash)


def _parent(children: list[_Node]) -> _Node:
    size = sum(child.file_size for child in children)
    links = [_field(1, CID_PREFIX + each.hash) + _field(2, b"") + _number(3, each.stored_size) for each in children]
    sizes = _FILE + _number(3, size) + b"".join(_number(4, child.file_size) for child in children)
    block: list[Data] = [*(_field(2, link) for link in links), _field(1, sizes)]
    return _node(block, size, sum(child.stored_size for child in children))


def _node(block: list[Data], file_size: int, beneath: int = 0) -> _Node:
    digest = hashlib.sha256()
    for part in block:
        digest.update(part)
    return _Node(digest.digest(), file_size, beneath + sum(map(len, block)))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _number(number: int, value: int) -> bytes:
    return bytes([number << 3]) + _varint(value)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
