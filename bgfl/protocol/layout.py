"""A model in safetensors' own canonical bytes, written with one copy and read with none. The library makes three."""

import json
import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from bgfl.protocol.buffers import Data, new_buffer
from bgfl.protocol.tensors import Manifest, Tensors

_CODES = {
    "int64": "I64",
    "float64": "F64",
    "float32": "F32",
    "int32": "I32",
    "float16": "F16",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}
"""In the order in which safetensors stores them."""
_Entry = tuple[str, np.dtype | str, tuple[int, ...]]


class _Layout:
    def __init__(self, entries: Iterable[_Entry]) -> None:
        typed = ((name, np.dtype(dtype), shape) for name, dtype, shape in entries)
        self._places, described, end = [], {}, 0
        for name, dtype, shape in sorted(typed, key=lambda entry: (list(_CODES).index(entry[1].name), entry[0])):
            start, end = end, end + dtype.itemsize * math.prod(shape)
            described[name] = {"dtype": _CODES[dtype.name], "shape": shape, "data_offsets": (start, end)}
            self._places.append((name, dtype, shape, start))
        text = json.dumps(described, ensure_ascii=False, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        self.header = len(text).to_bytes(8, "little") + text
        self.size = len(self.header) + end

    def views(self, data: Data) -> Tensors:
        return {name: np.ndarray(shape, dtype, data, len(self.header) + at) for name, dtype, shape, at in self._places}


_layout_of = lru_cache(maxsize=16)(_Layout)


def lay_out(tensors: Tensors) -> memoryview:
    layout = _layout_of(tuple((name, tensor.dtype, tensor.shape) for name, tensor in tensors.items()))
    buffer = new_buffer(layout.size)
    buffer[: len(layout.header)] = layout.header
    for name, view in layout.views(buffer).items():
        np.copyto(view, tensors[name])
    return buffer.toreadonly()


def views_of(manifest: Manifest, data: Data) -> Tensors | None:
    """None unless `data` holds exactly the manifest's moving tensors."""
    layout = _layout_of(tuple((name, spec.dtype, spec.shape) for name, spec in manifest.moving.items()))
    return (
        layout.views(data) if len(data) == layout.size and bytes(data[: len(layout.header)]) == layout.header else None
    )
