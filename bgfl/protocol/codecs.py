"""Encoding a change for the wire."""

from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.tensors import Manifest, Tensors, dump_tensors, load_tensors


def encode_exactly(tensors: Tensors) -> Payload:
    return Payload.of(Codec.TENSORS, dump_tensors(tensors))


def decode(manifest: Manifest, payload: Payload) -> Tensors:
    """A model's moving tensors, or a change to them. Anything that does not fit the manifest is refused by name."""
    if payload.codec != Codec.TENSORS:
        raise ProtocolError(f"expected tensors, not {payload.codec.name}")
    tensors = load_tensors(payload.data)
    manifest.check(tensors)
    return tensors


def size_limit(manifest: Manifest) -> int:
    """No honest encoding is larger: the values, and a generous header for each tensor."""
    return manifest.moving_bytes + sum(512 + 4 * len(name) for name in manifest.moving) + 1024
