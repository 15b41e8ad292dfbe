"""A model in safetensors' own canonical bytes, read and written in place. The library makes three copies."""

import json
import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from bgfl.local.buffers import Data, new_buffer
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


class _LaidOut(Tensors):
    """Tensors that are views of `data`, which is therefore their encoding."""

    def __init__(self, layout: _Layout, data: Data) -> None:
        self.data, self._views = data, layout.views(data)
        super().__init__(self._views)

    @property
    def is_intact(self) -> bool:
        return len(self) == len(self._views) and all(self.get(name) is view for name, view in self._views.items())


def blank(manifest: Manifest) -> Tensors:
    """Moving tensors to fill in, which `lay_out` then need not copy."""
    return _blank(_layout_for(manifest))


def lay_out(tensors: Tensors) -> memoryview:
    if not (isinstance(tensors, _LaidOut) and tensors.is_intact):
        given, tensors = tensors, _blank(_layout_of(tuple((name, t.dtype, t.shape) for name, t in tensors.items())))
        for name, view in tensors.items():
            np.copyto(view, given[name])
    return memoryview(tensors.data).toreadonly()


def views_of(manifest: Manifest, data: Data) -> Tensors | None:
    """None unless `data` holds exactly the manifest's moving tensors."""
    layout = _layout_for(manifest)
    fits = len(data) == layout.size and bytes(data[: len(layout.header)]) == layout.header
    return _LaidOut(layout, data) if fits else None


def _blank(layout: _Layout) -> _LaidOut:
    buffer = new_buffer(layout.size)
    buffer[: len(layout.header)] = layout.header
    return _LaidOut(layout, buffer)


def _layout_for(manifest: Manifest) -> _Layout:
    return _layout_of(manifest.moving_entries)
