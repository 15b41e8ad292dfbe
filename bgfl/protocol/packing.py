"""The packed form of a change: each parameter in 8 bits, without its zeros. It has no state, and is bit-exact.

Tensors follow each other in order of name. A buffer is its raw little-endian values. A parameter is its largest
magnitude (float64), a count (uint32) and that many signed bytes, each in 127ths of that magnitude. If the count is
less than the tensor's size, as many bytes follow, each the number of zeros before its value.
"""

import struct
from collections.abc import Iterator

import numpy as np

from bgfl.local.buffers import Data
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.layout import blank
from bgfl.protocol.tensors import Array, Manifest, Tensors, TensorSpec

_HEADER = struct.Struct("<dI")
_LEVELS = 127
_STRIDE = 256
"""The furthest that one byte can reach. A longer run of zeros is bridged by stating some of them."""
_BLOCK = 1 << 15
"""Values worked on at once, so that their 64-bit forms stay in the processor's cache."""


def pack(manifest: Manifest, change: Tensors) -> bytes:
    """Every value must be finite."""
    return b"".join(
        _pack_parameter(change[name].ravel()) if spec.role == "parameter" else change[name].astype(_raw(spec)).tobytes()
        for name, spec in sorted(manifest.moving.items())
    )


def unpack(manifest: Manifest, data: Data) -> Tensors:
    """Sizes come from the manifest, so that no input can ask for more memory than the model takes."""
    reader, change = _Reader(data), blank(manifest)
    for name, spec in sorted(manifest.moving.items()):
        values = change[name].reshape(-1)
        if spec.role == "parameter":
            _unpack_parameter(reader, name, values)
        else:
            values[:] = reader.take(name, len(values), _raw(spec))
    if reader.left:
        raise ProtocolError(f"the packed tensors are followed by {reader.left} stray bytes")
    return change


def _pack_parameter(values: Array) -> bytes:
    peak = float(max(abs(values.min(initial=0)), abs(values.max(initial=0))))
    levels = np.empty(len(values), np.int8)
    for block in _blocks(values):
        levels[block] = np.rint(np.divide(values[block], peak or 1.0, dtype=np.float64) * _LEVELS)
    sparse = _without_zeros(levels) if 2 * np.count_nonzero(levels) < len(levels) else None
    if sparse is None or len(sparse) >= len(levels):
        return _HEADER.pack(peak, len(levels)) + levels.tobytes()
    return _HEADER.pack(peak, len(sparse) // 2) + sparse


def _without_zeros(levels: Array) -> bytes:
    places = np.flatnonzero(levels != 0)
    zeros = np.diff(places, prepend=-1) - 1
    bridges, gaps = zeros // _STRIDE, zeros.astype(np.uint8)
    count = len(places) + int(bridges.sum())
    slots = np.cumsum(bridges + 1) - 1
    stated, zeros_before = np.zeros(count, np.int8), np.full(count, _STRIDE - 1, np.uint8)
    stated[slots], zeros_before[slots] = levels[places], gaps
    return stated.tobytes() + zeros_before.tobytes()


def _unpack_parameter(reader: _Reader, name: str, values: Array) -> None:
    size, dtype = len(values), values.dtype
    peak, count = _HEADER.unpack(reader.take(name, _HEADER.size, "u1").tobytes())
    if not 0 <= peak <= float(np.finfo(dtype).max):
        raise ProtocolError(f"tensor '{name}' has the scale {peak}, which {dtype} cannot have")
    if count > size:
        raise ProtocolError(f"tensor '{name}' has {count} values, but room for {size}")
    levels = reader.take(name, count, "i1")
    if levels.min(initial=0) < -_LEVELS:
        raise ProtocolError(f"tensor '{name}' has a value beyond its scale")
    value_of_byte = (np.arange(256, dtype=np.uint8).view(np.int8).clip(-_LEVELS) / _LEVELS * peak).astype(dtype)
    if count == size:
        for block in _blocks(values):
            value_of_byte.take(levels[block].view(np.uint8), out=values[block], mode="clip")
        return
    places = np.cumsum(reader.take(name, count, "u1") + np.int64(1)) - 1
    if count and places[-1] >= size:
        raise ProtocolError(f"tensor '{name}' has a value at {places[-1]}, beyond its end")
    values.fill(0)
    values[places] = value_of_byte.take(levels.view(np.uint8))


def _blocks(values: Array) -> Iterator[slice]:
    return (slice(at, at + _BLOCK) for at in range(0, len(values), _BLOCK))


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
