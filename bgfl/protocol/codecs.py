"""Encoding a change for the wire."""

import numpy as np

from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.layout import lay_out, views_of
from bgfl.protocol.packing import pack, unpack
from bgfl.protocol.tensors import Manifest, Tensors, load_tensors


def encode_exactly(tensors: Tensors) -> Payload:
    return Payload.of(Codec.TENSORS, lay_out(tensors))


def encode_packed(manifest: Manifest, change: Tensors) -> Payload:
    """In 8 bits and without zeros. What is not finite cannot be rounded, and goes as it is, to be refused by name."""
    if not all(np.isfinite(tensor).all() for tensor in change.values()):
        return encode_exactly(change)
    return Payload.of(Codec.PACKED, pack(manifest, change))


def decode(manifest: Manifest, payload: Payload, *, is_checked: bool = False) -> Tensors:
    """A model's moving tensors, or a change to them. Anything that does not fit the manifest is refused by name."""
    if payload.codec in (Codec.JSON, Codec.MASKED):
        raise ProtocolError(f"expected tensors, not {'JSON' if payload.codec == Codec.JSON else 'a masked update'}")
    if payload.codec == Codec.PACKED:
        tensors = unpack(manifest, payload.data)
    else:
        tensors = views_of(manifest, payload.data) or load_tensors(payload.data)
    if not is_checked:
        manifest.check(tensors)
    return tensors


def size_limit(manifest: Manifest) -> int:
    """No honest encoding is larger: the values, and a generous header for each tensor."""
    return manifest.moving_bytes + sum(512 + 4 * len(name) for name in manifest.moving) + 1024
