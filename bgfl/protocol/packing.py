"""The packed form of a change: each parameter in 8 bits, without its zeros. It has no state, and is bit-exact.

Tensors follow each other in order of name. A buffer is its raw little-endian values. A parameter is its largest
magnitude (float64), a count (uint32) and that many signed bytes, each in 127ths of that magnitude. If the count is
less than the tensor's size, as many bytes follow, each the number of zeros before its value.
"""

import math
import struct

import numpy as np

from bgfl.protocol.buffers import Data
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.tensors import Array, Manifest, Tensors, TensorSpec

_HEADER = struct.Struct("<dI")
_LEVELS = 127
_STRIDE = 256
"""The furthest that one byte can reach. A longer run of zeros is bridged by stating some of them."""


def pack(manifest: Manifest, change: Tensors) -> bytes:
    """Every value must be finite."""
    return b"".join(
        _pack_parameter(change[name].ravel()) if spec.role == "parameter" else change[name].astype(_raw(spec)).tobytes()
        for name, spec in sorted(manifest.moving.items())
    )


def unpack(manifest: Manifest, data: Data) -> Tensors:
    """Sizes come from the manifest, so that no input can ask for more memory than the model takes."""
    reader, change = _Reader(data), {}
    for name, spec in sorted(manifest.moving.items()):
        size = math.prod(spec.shape)
        if spec.role == "parameter":
            values = _unpack_parameter(reader, name, size, spec.dtype)
        else:
            values = reader.take(name, size, _raw(spec)).astype(spec.dtype)
        change[name] = values.reshape(spec.shape)
    if reader.left:
        raise ProtocolError(f"the packed tensors are followed by {reader.left} stray bytes")
    return change


def _pack_parameter(values: Array) -> bytes:
    peak = float(np.abs(values).max(initial=0))
    levels: Array = np.rint(np.divide(values, peak or 1.0, dtype=np.float64) * _LEVELS).astype(np.int8)
    places = np.flatnonzero(levels)
    bridges, gaps = np.divmod(np.diff(places, prepend=-1) - 1, _STRIDE)
    count = len(places) + int(bridges.sum())
    if 2 * count >= len(levels):
        return _HEADER.pack(peak, len(levels)) + levels.tobytes()
    slots = np.cumsum(bridges + 1) - 1
    stated, zeros_before = np.zeros(count, np.int8), np.full(count, _STRIDE - 1, np.uint8)
    stated[slots], zeros_before[slots] = levels[places], gaps
    return _HEADER.pack(peak, count) + stated.tobytes() + zeros_before.tobytes()


def _unpack_parameter(reader: "_Reader", name: str, size: int, dtype: str) -> Array:
    peak, count = _HEADER.unpack(reader.take(name, _HEADER.size, "u1").tobytes())
    if not 0 <= peak <= float(np.finfo(dtype).max):
        raise ProtocolError(f"tensor '{name}' has the scale {peak}, which {dtype} cannot have")
    if count > size:
        raise ProtocolError(f"tensor '{name}' has {count} values, but room for {size}")
    levels = reader.take(name, count, "i1")
    if levels.min(initial=0) < -_LEVELS:
        raise ProtocolError(f"tensor '{name}' has a value beyond its scale")
    stated: Array = (levels / _LEVELS * peak).astype(dtype)
    if count == size:
        return stated
    places = np.cumsum(reader.take(name, count, "u1"), dtype=np.int64) + np.arange(count)
    if count and places[-1] >= size:
        raise ProtocolError(f"tensor '{name}' has a value at {places[-1]}, beyond its end")
    values = np.zeros(size, dtype)
    values[places] = stated
    return values


def _raw(spec: TensorSpec) -> str:
    return np.dtype(spec.dtype).newbyteorder("<").str


class _Reader:
    def __init__(self, data: Data) -> None:
        self._data, self.left = data, len(data)

    def take(self, name: str, count: int, dtype: str) -> Array:
        size = count * np.dtype(dtype).itemsize
        if size > self.left:
            raise ProtocolError(f"tensor '{name}' is cut short")
        self.left -= size
        return np.frombuffer(self._data, dtype, count, len(self._data) - self.left - size)
